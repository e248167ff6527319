"""Deleting the logs of jobs that ended long ago. Their results, gaps and messages stay."""

from datetime import datetime

from sqlalchemy import delete, select

from kernwatch.service.calls.durable import durable
from kernwatch.service.context import Service
from kernwatch.service.jobs.lifecycle import log
from kernwatch.service.store.locks import lock_rows
from kernwatch.service.store.tables import Job, LogRow, now

DELETED = "The log up to here was deleted because of its age."
BATCH = 5000


@durable("jobs.prune_logs")
def prune_logs(service: Service) -> None:
    if (days := service.settings.keep_logs_days) is None:
        return
    cutoff = now(-days * 86_400)
    has_lines = select(LogRow.id).where(LogRow.job_id == Job.id, LogRow.text != DELETED).exists()
    with service.database.read() as session:
        job_ids = session.scalars(select(Job.id).where(Job.ended_at < cutoff, has_lines)).all()
    for job_id in job_ids:
        while _delete_some(service, job_id, cutoff):
            pass


def _delete_some(service: Service, job_id: int, cutoff: datetime) -> bool:
    """Whether there may be more."""
    with service.database.write() as session:
        if not lock_rows(session, Job, Job.id == job_id, Job.ended_at < cutoff):
            return False  # It was retried or removed meanwhile.
        oldest = select(LogRow.id).where(LogRow.job_id == job_id).order_by(LogRow.id).limit(BATCH)
        if session.connection().execute(delete(LogRow).where(LogRow.id.in_(oldest))).rowcount == BATCH:
            return True
        log(session, session.get_one(Job, job_id), DELETED)
    return False
