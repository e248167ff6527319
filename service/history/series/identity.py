"""Which series a measurement belongs to."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import case, func, select, update
from sqlalchemy.orm import Session

from kernwatch.reports.backends import Backend
from kernwatch.reports.models import Cache, Model, Value
from kernwatch.service.errors import NotFoundError, TooLargeError
from kernwatch.service.history.commits import batches
from kernwatch.service.history.tables import DeviceRename, Rename, Series, SeriesAlias
from kernwatch.service.store.database import insert
from kernwatch.service.store.tables import now

MAX_SERIES = 200_000
_A_TIME: dict[str, Any] = {"metric": "time", "unit": "ns", "higher_is_better": False}


class Renames(NamedTuple):
    """New names by old ones."""

    benchmarks: Mapping[str, str]
    devices: Mapping[str, str]


class Identity(Model):
    """What is measured. Its fields are also the columns of a series, and their order is part of the stored key."""

    benchmark: str
    case: dict[str, Value]
    variant: dict[str, Value]
    backend: Backend | None
    """Null where an import named none."""
    device: str
    cache: Cache
    metric: str
    unit: str
    higher_is_better: bool

    @staticmethod
    def of(source: Any) -> "Identity":
        """From a series, a measurement or a result, which is always a time."""
        given = {field: getattr(source, field) for field in _FIELDS if hasattr(source, field)}
        return Identity.model_construct(**_A_TIME | given)

    def renamed(self, renames: Renames) -> "Identity":
        benchmark, device = renames.benchmarks.get(self.benchmark), renames.devices.get(self.device)
        if benchmark is None and device is None:
            return self
        return self.model_copy(update={"benchmark": benchmark or self.benchmark, "device": device or self.device})

    @property
    def key(self) -> str:
        """The direction is left out, so that a later import can correct it."""
        values = [False if field == "higher_is_better" else getattr(self, field) for field in _FIELDS]
        return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]


_FIELDS = tuple(Identity.model_fields)
IDENTITY_COLUMNS = [getattr(Series, field) for field in _FIELDS]


def renames_of(session: Session, project_id: int) -> Renames:
    pairs = (select(table.old, table.new).where(table.project_id == project_id) for table in (Rename, DeviceRename))
    return Renames(*(dict(session.execute(statement).all()) for statement in pairs))


def find_series(session: Session, project_id: int, series_id: int) -> Series:
    series = session.get(Series, series_id)
    if series is None or series.project_id != project_id:
        raise NotFoundError(f"The project has no series {series_id}.")
    return series


def known_series(session: Session, project_id: int, identities: Sequence[Identity]) -> list[int | None]:
    """The id of each one's series, through any rename or join."""
    renames = renames_of(session, project_id)
    keys = [identity.renamed(renames).key for identity in identities]
    ids: dict[str, int] = {}
    for batch in batches(set(keys), 2000):
        known = select(Series.key, Series.id).where(Series.project_id == project_id, Series.key.in_(batch))
        ids.update(session.execute(known).all())
    # A join may be older than a rename, and so know the identity by its first name.
    missing = {identity.key: key for identity, key in zip(identities, keys, strict=True) if key not in ids}
    for batch in batches({*missing, *missing.values()}, 2000):
        aliases = select(SeriesAlias.key, SeriesAlias.series_id).where(SeriesAlias.project_id == project_id)
        for key, series_id in session.execute(aliases.where(SeriesAlias.key.in_(batch))):
            ids[missing.get(key, key)] = series_id
    return [ids.get(key) for key in keys]


def ensure_series(session: Session, project_id: int, identities: Sequence[Identity]) -> list[int]:
    """The id of each one's series, made if need be. The caller holds the history's lock."""
    known = known_series(session, project_id, identities)
    renames = renames_of(session, project_id)
    missing = {at: identity.renamed(renames) for at, identity in enumerate(identities) if known[at] is None}
    keys = {at: identity.key for at, identity in missing.items()}
    made: dict[str, int] = {}
    if new := {
        keys[at]: dict(identity) | {"project_id": project_id, "key": keys[at]} for at, identity in missing.items()
    }:
        if (
            len(new) + session.execute(select(func.count()).where(Series.project_id == project_id)).scalar_one()
            > MAX_SERIES
        ):
            raise TooLargeError(f"A project holds at most {MAX_SERIES:,} series. Split it into several.")
        statement = insert(session, Series.__table__).returning(Series.key, Series.id)
        made.update(session.execute(statement, list(new.values())).all())
    return [made[keys[at]] if id is None else id for at, id in enumerate(known)]


def add_alias(session: Session, project_id: int, key: str, series_id: int) -> None:
    session.merge(SeriesAlias(project_id=project_id, key=key, series_id=series_id))
    session.flush()


def mark_stale(session: Session, series_ids: Iterable[int], since: int, until: int) -> None:
    """Goes in the transaction that changes their points, so that no crash can leave their alerts behind."""
    values = {
        "stale_since": case((Series.stale_since < since, Series.stale_since), else_=since),
        "stale_until": case((Series.stale_until > until, Series.stale_until), else_=until),
        "stale_at": now(),
        "version": Series.version + 1,
    }
    for batch in batches(series_ids, 2000):
        statement = update(Series).where(Series.id.in_(batch)).values(values)
        session.execute(statement.execution_options(synchronize_session=False))
