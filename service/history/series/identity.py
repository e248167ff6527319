"""Which series a measurement belongs to."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sqlalchemy import case, func, select, update
from sqlalchemy.orm import Session

from kernwatch.reports.backends import Backend
from kernwatch.reports.models import Cache, Model, Value
from kernwatch.service.errors import NotFoundError, TooLargeError
from kernwatch.service.history.commits import batches
from kernwatch.service.history.tables import LAST_POSITION, Rename, Series
from kernwatch.service.store.database import insert
from kernwatch.service.store.tables import now

MAX_SERIES = 200_000
_A_TIME = {"metric": "time", "unit": "ns", "higher_is_better": False}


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

    def renamed(self, renames: Mapping[str, str]) -> "Identity":
        return self.model_copy(update={"benchmark": renames[self.benchmark]}) if self.benchmark in renames else self

    @property
    def key(self) -> str:
        """The direction is left out, so that a later import can correct it."""
        values = [False if field == "higher_is_better" else getattr(self, field) for field in _FIELDS]
        return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]


_FIELDS = tuple(Identity.model_fields)
IDENTITY_COLUMNS = [getattr(Series, field) for field in _FIELDS]


def renames_of(session: Session, project_id: int) -> dict[str, str]:
    return dict(session.execute(select(Rename.old, Rename.new).where(Rename.project_id == project_id)).all())


def find_series(session: Session, project_id: int, series_id: int) -> Series:
    series = session.get(Series, series_id)
    if series is None or series.project_id != project_id:
        raise NotFoundError(f"The project has no series {series_id}.")
    return series


def ensure_series(session: Session, project_id: int, identities: Sequence[Identity]) -> list[int]:
    """The id of each one's series, made if need be. The caller holds the history's lock."""
    renames = renames_of(session, project_id)
    keys = [identity.renamed(renames).key for identity in identities]
    wanted = dict(zip(keys, identities, strict=True))
    mine = Series.project_id == project_id
    ids: dict[str, int] = {}
    for batch in batches(wanted, 2000):
        known = select(Series.key, Series.id, Series.higher_is_better).where(mine, Series.key.in_(batch))
        for key, series_id, higher_is_better in session.execute(known).all():
            ids[key] = series_id
            if higher_is_better != wanted[key].higher_is_better:
                turn = update(Series).where(Series.id == series_id).values(higher_is_better=not higher_is_better)
                session.execute(turn)
                mark_stale(session, [series_id], 0, LAST_POSITION)
    if new := [
        dict(identity.renamed(renames)) | {"project_id": project_id, "key": key}
        for key, identity in wanted.items()
        if key not in ids
    ]:
        if len(new) + session.execute(select(func.count()).where(mine)).scalar_one() > MAX_SERIES:
            raise TooLargeError(f"A project holds at most {MAX_SERIES:,} series. Split it into several.")
        statement = insert(session, Series.__table__).returning(Series.key, Series.id)
        ids.update(session.execute(statement, new).all())
    return [ids[key] for key in keys]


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
