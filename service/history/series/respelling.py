"""Recognising an imported series under another name: in another unit, or from a file that has gained a suite."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import func, select, tuple_
from sqlalchemy.orm import Session

from kernwatch.formats.quantities import quantity_of
from kernwatch.service.history.commits import batches
from kernwatch.service.history.series.identity import (
    IDENTITY_COLUMNS,
    Identity,
    add_alias,
    ensure_series,
    known_series,
    renames_of,
)
from kernwatch.service.history.tables import MeasurementRow, Series, SeriesAlias

# What a metric is called when the file gives it no name. That follows from the unit's spelling.
_UNNAMED = "time", "throughput", "value"
# Of a series' measurements in an import, how many are looked for under the device's former name.
_COMPARED = 200


class Former(NamedTuple):
    """What an earlier copy of a file may have called a series, and the positions and runs that it has now."""

    identity: Identity
    rows: Sequence[tuple[int, int]]


def _family(identity: Identity) -> str:
    """Equal for identities that differ only in how the unit is written."""
    metric = "" if identity.metric in _UNNAMED else identity.metric
    return identity.model_copy(update={"metric": metric, "unit": "/".join(quantity_of(identity.unit).parts)}).key


def _families(session: Session, project_id: int, benchmarks: Collection[str]) -> dict[str, int]:
    """The oldest series of each family."""
    found: dict[str, int] = {}
    for batch in batches(benchmarks, 2000):
        named = select(Series.id, *IDENTITY_COLUMNS).where(Series.project_id == project_id, Series.benchmark.in_(batch))
        for row in session.execute(named.order_by(Series.id)):
            found.setdefault(_family(Identity.of(row)), row.id)
    return found


def ensure_imported_series(session: Session, project_id: int, identities: Sequence[Identity]) -> list[int]:
    """As `ensure_series`, but a new spelling of a unit leads to the series that has the old one."""
    ids = known_series(session, project_id, identities)
    renames = renames_of(session, project_id)
    new = {at: identity.renamed(renames) for at, identity in enumerate(identities) if ids[at] is None}
    families = _families(session, project_id, {identity.benchmark for identity in new.values()})
    family_of = {at: _family(identity) for at, identity in new.items()}
    founders: dict[str, Identity] = {}
    for at, family in family_of.items():
        if family not in families:
            founders.setdefault(family, new[at])
    families.update(zip(founders, ensure_series(session, project_id, list(founders.values())), strict=True))
    return [families[family_of[at]] if id is None else id for at, id in enumerate(ids)]


def adopt_former_series(session: Session, project_id: int, renamed: Iterable[tuple[Identity, Former]]) -> None:
    """Aliases each new identity to its former series, if that holds the same measurements.

    Two suites can share a measurement, such as a count of allocations, so a series goes to the one that shares most.
    """
    pairs = list(renamed)
    known = known_series(session, project_id, [identity for identity, _ in pairs])
    pairs = [pair for pair, id in zip(pairs, known, strict=True) if id is None]
    former_ids = known_series(session, project_id, [former.identity for _, former in pairs])
    claims = []
    for (identity, former), series_id in zip(pairs, former_ids, strict=True):
        taken = select(SeriesAlias.key).where(SeriesAlias.series_id == series_id).limit(1)
        if series_id is not None and not session.scalar(taken):
            same = tuple_(MeasurementRow.position, MeasurementRow.run).in_(former.rows[:_COMPARED])
            if shared := session.scalar(select(func.count()).where(MeasurementRow.series_id == series_id, same)):
                claims.append((shared, series_id, identity.key))
    winners: dict[int, str] = {}
    for _, series_id, key in sorted(claims, key=lambda claim: -claim[0]):
        winners.setdefault(series_id, key)
    for series_id, key in winners.items():
        add_alias(session, project_id, key, series_id)
