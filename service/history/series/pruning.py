"""Deleting old raw samples. Values, quartiles, changes and verdicts stay."""

from datetime import datetime

from sqlalchemy import Delete, delete, select, tuple_

from kernwatch.service.calls.durable import durable
from kernwatch.service.context import Service
from kernwatch.service.history.tables import ImportedSamples, Series
from kernwatch.service.store.tables import Job, ResultRow, SamplesRow, now

BATCH = 2000
DAY_S = 86_400


def prune_samples(service: Service, older_than_days: float, project_id: int | None = None) -> int:
    """Gives how many measurements lost their samples. Imported ones age from when they were stored."""
    cutoff = now(-older_than_days * DAY_S)
    pruned = 0
    for statement in _statements(cutoff, project_id):
        count = BATCH
        while count == BATCH:
            with service.database.write() as session:
                count = session.connection().execute(statement).rowcount
            pruned += count
    return pruned


def _statements(cutoff: datetime, project_id: int | None) -> tuple[Delete, Delete]:
    measured = select(SamplesRow.result_id).join(ResultRow).join(Job).where(Job.ended_at < cutoff)
    key = ImportedSamples.series_id, ImportedSamples.position, ImportedSamples.run
    imported = select(*key).where(ImportedSamples.stored_at < cutoff)
    if project_id is not None:
        measured = measured.where(Job.project_id == project_id)
        imported = imported.join(Series).where(Series.project_id == project_id)
    return (
        delete(SamplesRow).where(SamplesRow.result_id.in_(measured.limit(BATCH))),
        delete(ImportedSamples).where(tuple_(*key).in_(imported.limit(BATCH))),
    )


@durable("history.prune_samples")
def prune_regularly(service: Service) -> None:
    if service.settings.keep_samples_days is not None:
        prune_samples(service, service.settings.keep_samples_days)
