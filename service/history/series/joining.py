"""Making one series of several that measure the same thing."""

import re
from collections.abc import Collection

import numpy as np
from sqlalchemy import delete, exists, literal, select, update
from sqlalchemy.orm import Session, aliased

from kernwatch.formats.quantities import conversion
from kernwatch.formats.units import normalise
from kernwatch.service.context import Service
from kernwatch.service.errors import InvalidError
from kernwatch.service.history.alerts.updating import update_alerts
from kernwatch.service.history.commits import lock_history
from kernwatch.service.history.series.identity import add_alias, find_series, mark_stale
from kernwatch.service.history.tables import (
    BASE_RUN,
    LAST_POSITION,
    SAMPLE_TYPE,
    Alert,
    Bisection,
    Failure,
    ImportedSamples,
    MeasurementRow,
    Series,
    SeriesAlias,
)
from kernwatch.service.store.database import insert

# A stored unit may hold the rest of a Go result line: "ns/op   4096 B/op".
_FURTHER_FIGURES = re.compile(r"\s+\d.*", re.DOTALL)


def join_series(service: Service, project_id: int, into_id: int, other_ids: Collection[int]) -> int:
    """Moves the others' history into one, which keeps its name and unit and gets their later results too."""
    if into_id in other_ids:
        raise InvalidError(f"Series {into_id} cannot be joined with itself.")
    with service.database.write() as session:
        lock_history(session, project_id)
        into = find_series(session, project_id, into_id)
        for other_id in sorted(set(other_ids)):
            other = find_series(session, project_id, other_id)
            refuse_side_by_side(session, into_id, other_id)
            if other.direction_stated and not into.direction_stated:
                into.higher_is_better, into.direction_stated = other.higher_is_better, True
            absorb(session, into_id, other_id, _scale(other, into))
            add_alias(session, project_id, other.key, into_id)
    update_alerts(service, project_id, [into_id])
    return len(set(other_ids))


def _scale(other: Series, into: Series) -> float:
    source, target = (normalise(_FURTHER_FIGURES.sub("", series.unit)) for series in (other, into))
    if (scale := conversion(source.name, target.name)) is None:
        raise InvalidError(
            f"Series {other.id} is in {other.unit!r} and series {into.id} in {into.unit!r}, which measure different "
            "things. Nothing was joined."
        )
    return scale * source.scale / target.scale


def refuse_side_by_side(session: Session, into_id: int, other_id: int) -> None:
    """A series holds one result of a job, so the other would be lost."""
    one, twin = MeasurementRow, aliased(MeasurementRow)
    both = select(one.run).join(twin, (twin.position == one.position) & (twin.run == one.run))
    both = both.where(one.series_id == into_id, twin.series_id == other_id, one.run > BASE_RUN)
    if job_id := session.scalar(both.where(one.value.is_not(None), twin.value.is_not(None)).limit(1)):
        raise InvalidError(
            f"Job {job_id} measured both series {into_id} and series {other_id}, so they are not one kernel. "
            "Nothing was joined."
        )


def absorb(session: Session, series_id: int, other_id: int, scale: float = 1) -> None:
    """Deletes the other series, after moving all that it has. The caller holds the history's lock."""
    if scale != 1:
        _rescale(session, other_id, scale)
    # The job that meets a new name also reports the old one as removed, and only one of its two rows can stay.
    row, twin = MeasurementRow, aliased(MeasurementRow)
    replaced = exists().where(twin.series_id == other_id, twin.position == row.position, twin.run == row.run)
    session.execute(delete(row).where(row.series_id == series_id, row.status == "removed", replaced))
    for table in (MeasurementRow.__table__, ImportedSamples.__table__):
        names = [name for name in table.columns.keys() if name != "series_id"]  # noqa: SIM118
        rows = select(literal(series_id), *(table.c[name] for name in names)).where(table.c.series_id == other_id)
        session.execute(insert(session, table).from_select(["series_id", *names], rows).on_conflict_do_nothing())
    for owned in (Alert, Failure, Bisection, SeriesAlias):
        session.execute(update(owned).where(owned.series_id == other_id).values(series_id=series_id))
    session.execute(delete(Series).where(Series.id == other_id))
    mark_stale(session, [series_id], 0, LAST_POSITION)


def _rescale(session: Session, series_id: int, scale: float) -> None:
    scaled = {column: column * scale for column in (MeasurementRow.value, MeasurementRow.low, MeasurementRow.high)}
    session.execute(update(MeasurementRow).where(MeasurementRow.series_id == series_id).values(scaled))
    for samples in session.scalars(select(ImportedSamples).where(ImportedSamples.series_id == series_id)):
        samples.data = (np.frombuffer(samples.data, SAMPLE_TYPE) * scale).astype(SAMPLE_TYPE).tobytes()
    session.flush()
