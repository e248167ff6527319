"""Letting a renamed benchmark or device keep its history."""

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from kernwatch.service.context import Service
from kernwatch.service.errors import InvalidError, NotFoundError
from kernwatch.service.history.alerts.updating import update_alerts
from kernwatch.service.history.commits import lock_history
from kernwatch.service.history.series.identity import Identity
from kernwatch.service.history.series.joining import absorb, refuse_side_by_side
from kernwatch.service.history.tables import DeviceRename, Rename, Series


def rename_benchmark(service: Service, project_id: int, old: str, new: str) -> int:
    """Joins the two names' series, and files later results under the old name with them. Gives how many there are."""
    return _rename(service, project_id, Rename, "benchmark", old, new)


def rename_device(service: Service, project_id: int, old: str, new: str) -> int:
    """As `rename_benchmark`, for two names of one device."""
    return _rename(service, project_id, DeviceRename, "device", old, new)


def _rename(
    service: Service, project_id: int, table: type[Rename | DeviceRename], field: str, old: str, new: str
) -> int:
    if old == new:
        raise InvalidError("The old and the new name are the same.")
    mine = Series.project_id == project_id
    with service.database.write() as session:
        lock_history(session, project_id)
        series_ids = session.scalars(select(Series.id).where(mine, getattr(Series, field) == old)).all()
        renames = table.project_id == project_id
        if not series_ids and session.scalar(select(table.new).where(renames, table.old == old)) != new:
            raise NotFoundError(f"The project has no series of a {field} named {old!r}.")
        if table is DeviceRename:  # a benchmark may well have both its names for a few commits
            for series_id in series_ids:
                if successor := _successor(session, session.get_one(Series, series_id), field, new):
                    refuse_side_by_side(session, series_id, successor)
        session.execute(delete(table).where(renames, table.old.in_([old, new])))
        session.execute(update(table).where(renames, table.new == old).values(new=new))
        session.add(table(project_id=project_id, old=old, new=new))
    for series_id in series_ids:
        with service.database.write() as session:
            lock_history(session, project_id)
            if (series := session.get(Series, series_id)) is None or getattr(series, field) != old:
                continue
            if successor := _successor(session, series, field, new):
                absorb(session, series_id, successor)
            setattr(series, field, new)
            series.key = Identity.of(series).key
    update_alerts(service, project_id, series_ids)
    return len(series_ids)


def _successor(session: Session, series: Series, field: str, new: str) -> int | None:
    """The same series under the new name, if there is one."""
    key = Identity.of(series).model_copy(update={field: new}).key
    return session.scalar(select(Series.id).where(Series.project_id == series.project_id, Series.key == key))
