"""Letting a renamed benchmark keep its history."""

from sqlalchemy import delete, literal, select, update
from sqlalchemy.orm import Session

from kernwatch.service.context import Service
from kernwatch.service.errors import InvalidError, NotFoundError
from kernwatch.service.history.alerts.updating import update_alerts
from kernwatch.service.history.commits import lock_history
from kernwatch.service.history.series.identity import Identity, mark_stale, renames_of
from kernwatch.service.history.tables import (
    LAST_POSITION,
    Alert,
    Bisection,
    Failure,
    ImportedSamples,
    MeasurementRow,
    Rename,
    Series,
)
from kernwatch.service.store.database import insert


def rename_benchmark(service: Service, project_id: int, old: str, new: str) -> int:
    """Joins the two names' series, and files later results under the old name with them. Gives how many there are."""
    if old == new:
        raise InvalidError("The old and the new name are the same.")
    mine = Series.project_id == project_id
    with service.database.write() as session:
        lock_history(session, project_id)
        series_ids = session.scalars(select(Series.id).where(mine, Series.benchmark == old)).all()
        if not series_ids and renames_of(session, project_id).get(old) != new:
            raise NotFoundError(f"The project has no series of a benchmark named {old!r}.")
        renames = Rename.project_id == project_id
        session.execute(delete(Rename).where(renames, Rename.old.in_([old, new])))
        session.execute(update(Rename).where(renames, Rename.new == old).values(new=new))
        session.add(Rename(project_id=project_id, old=old, new=new))
    for series_id in series_ids:
        with service.database.write() as session:
            lock_history(session, project_id)
            if (series := session.get(Series, series_id)) is None or series.benchmark != old:
                continue
            key = Identity.of(series).renamed({old: new}).key
            if successor := session.scalar(select(Series.id).where(mine, Series.key == key)):
                _absorb(session, series_id, successor)
                mark_stale(session, [series_id], 0, LAST_POSITION)
            series.benchmark, series.key = new, key
    update_alerts(service, project_id, series_ids)
    return len(series_ids)


def _absorb(session: Session, series_id: int, successor: int) -> None:
    for table in (MeasurementRow.__table__, ImportedSamples.__table__):
        names = [name for name in table.columns.keys() if name != "series_id"]  # noqa: SIM118
        rows = select(literal(series_id), *(table.c[name] for name in names)).where(table.c.series_id == successor)
        session.execute(insert(session, table).from_select(["series_id", *names], rows).on_conflict_do_nothing())
    for owned in (Alert, Failure, Bisection):
        session.execute(update(owned).where(owned.series_id == successor).values(series_id=series_id))
    session.execute(delete(Series).where(Series.id == successor))
