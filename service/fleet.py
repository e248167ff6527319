"""Workers: who is there, and with which devices."""

from datetime import datetime

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from kernwatch.service.context import Service
from kernwatch.service.errors import ConflictError, NotFoundError
from kernwatch.service.jobs import lock_job
from kernwatch.service.planning import known_workers, plan_job
from kernwatch.service.results import fill_ceilings
from kernwatch.service.tables import Job, Worker, now
from kernwatch.service.tokens import Caller
from kernwatch.workers.protocol import MAX_WAIT_S, Registration


def online_until(service: Service) -> datetime:
    """An idle worker is heard from once in each long poll."""
    return now(MAX_WAIT_S + service.settings.lease_s)


def register_worker(service: Service, caller: Caller, worker_id: str, registration: Registration) -> None:
    facts = registration.model_dump(mode="json", exclude={"protocol"})
    with service.database.write() as session:
        earlier = session.get(Worker, worker_id, with_for_update=True)
        if earlier is not None and earlier.token_id != caller.token_id:
            raise ConflictError(f"Worker {worker_id} registered with another token. Choose a new id.")
        # What a restarted worker left behind.
        gone = Worker.name == registration.name, Worker.online_until <= now(), Worker.id != worker_id
        session.execute(delete(Worker).where(*gone, Worker.project_id == caller.project_id))
        times = {"seen_at": now(), "online_until": online_until(service), "stopped": False}
        session.merge(Worker(id=worker_id, token_id=caller.token_id, project_id=caller.project_id, **facts, **times))
        fill_ceilings(session, worker_id, facts["devices"])
    plan_waiting_jobs(service)


def plan_waiting_jobs(service: Service) -> None:
    with service.database.read() as session:
        waiting = select(Job.id).where(Job.state == "queued", Job.waiting_since.is_not(None)).order_by(Job.id)
        job_ids = session.scalars(waiting).all()
        workers = known_workers(session) if job_ids else []
    for job_id in job_ids:
        with service.database.write() as session:
            job = lock_job(session, job_id)
            if job.waiting_since is not None:
                plan_job(service, session, job, workers)


def lock_worker(session: Session, caller: Caller, worker_id: str) -> Worker:
    worker = session.get(Worker, worker_id, with_for_update=True)
    if worker is None or worker.token_id != caller.token_id or worker.stopped:
        raise NotFoundError(f"Worker {worker_id} is not registered with this token. Register again.")
    return worker
