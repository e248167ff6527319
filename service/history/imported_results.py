"""Storing measurements that were each taken alone, as other tools take them."""

import hashlib
import re
import struct
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import JSON, func, literal, literal_column, select
from sqlalchemy.orm import Session

from kernwatch.formats.entries import Entry
from kernwatch.formats.quantities import conversion
from kernwatch.reports.backends import Backend
from kernwatch.reports.models import Cache, Value
from kernwatch.service.context import Service
from kernwatch.service.errors import InvalidError, RepositoryError, UnavailableError
from kernwatch.service.history.alerts.updating import update_alerts
from kernwatch.service.history.branches.syncing import sync_branches
from kernwatch.service.history.commits import (
    NewCommit,
    add_commits,
    batches,
    default_branch,
    lock_history,
    positions_of,
)
from kernwatch.service.history.series.identity import Identity, mark_stale
from kernwatch.service.history.series.respelling import Former, adopt_former_series, ensure_imported_series
from kernwatch.service.history.tables import LAST_POSITION, SAMPLE_TYPE, ImportedSamples, MeasurementRow, Series
from kernwatch.service.repositories.git import check_ref
from kernwatch.service.store.database import insert
from kernwatch.service.store.tables import Project, now

# One transaction's worth: about a tenth of a second of other writers' time.
BATCH = 4000
MAX_OFF_BRANCH = 100

# A measurement's series, position and run.
Key = tuple[int, int, int]

_COLUMNS = (
    "series_id",
    "position",
    "run",
    "low",
    "high",
    "timestamp",
    "value",
    "driver",
    "compiler",
    "workload",
    "status",
)
# A build number such as 4711 would often be the start of some hash.
_TOO_SHORT = re.compile(r"[0-9a-fA-F]{1,6}")
_NO_VALUES: Mapping[str, Value] = {}


class Measurement(NamedTuple):
    benchmark: str
    commit: str
    """A hash, a ref, or any name for a commit that git does not know."""
    value: float
    unit: str
    metric: str = "time"
    case: Mapping[str, Value] = _NO_VALUES
    variant: Mapping[str, Value] = _NO_VALUES
    device: str = ""
    higher_is_better: bool = False
    timestamp: float | None = None
    """Seconds since 1970."""
    samples: Sequence[float] = ()
    driver: str = ""
    compiler: str = ""
    backend: Backend | None = None
    cache: Cache = "warm"
    subject: str = ""
    workload: str = ""
    guessed: bool = False
    """With the rest, as in an `Entry`."""
    former_device: str | None = None
    repeat: int = 0


@dataclass
class Stored:
    new: int = 0
    duplicates: int = 0
    off_branch: list[str] = field(default_factory=list)
    """Commits that git has on no followed branch's first-parent line. Their measurements are in no series for now."""


def series_of(each: Measurement | Entry) -> tuple[Any, ...]:
    """Stands for its `Identity`, and is much quicker to make."""
    values = repr(each.case) if each.case else "", repr(each.variant) if each.variant else ""
    return each.benchmark, values, each.backend, each.device, each.cache, each.metric, each.unit


def quartiles(samples: Sequence[float]) -> tuple[float | None, float | None]:
    if len(samples) < 2:
        return None, None
    ordered, quarter = sorted(samples), (len(samples) - 1) // 4
    return ordered[quarter], ordered[-1 - quarter]


def store_unpaired(service: Service, project: Project, measurements: Iterable[Measurement]) -> Stored:
    """Stores those that are new, in short transactions, and then updates the alerts."""
    if project.repository is not None:
        # Without the repository the commits are placed by their timestamps, and git moves them once it is back.
        with suppress(RepositoryError, UnavailableError):
            sync_branches(service, project)
    stored = Stored()
    touched: set[int] = set()
    for batch in batches(measurements, BATCH):
        touched |= _store_batch(service, project, batch, stored)
    update_alerts(service, project.id, touched)
    return stored


def _in_git(service: Service, project: Project, names: Iterable[str]) -> dict[str, str]:
    """The hash of each name that the mirror knows."""
    refs = []
    for name in names if project.repository is not None else ():
        with suppress(InvalidError):
            if not _TOO_SHORT.fullmatch(name):
                refs.append(check_ref(name))
    if not refs:
        return {}
    asked = "".join(f"{ref}^{{commit}}\n" for ref in refs).encode()
    answers = service.mirror(project).git("cat-file", "--batch-check", stdin=asked).decode().splitlines()
    words = (answer.split() for answer in answers)
    return {ref: answer[0] for ref, answer in zip(refs, words, strict=True) if answer[1] == "commit"}


def _store_batch(service: Service, project: Project, batch: list[Measurement], stored: Stored) -> set[int]:
    firsts: dict[str, Measurement] = {}
    by_series: defaultdict[tuple[Any, ...], list[Measurement]] = defaultdict(list)
    for each in batch:
        firsts.setdefault(each.commit, each)
        by_series[series_of(each)].append(each)
    groups = list(by_series.values())
    identities = [Identity.of(group[0]) for group in groups]
    shas = _in_git(service, project, firsts)

    with service.database.write() as session:
        lock_history(session, project.id)
        positions = _place(session, project, firsts, shas, stored)
        rows = [[(positions[each.commit], _run(each)) for each in group] for group in groups]
        renamed = (
            (identity, Former(identity.model_copy(update={"device": group[0].former_device}), own))
            for identity, group, own in zip(identities, groups, rows, strict=True)
            if group[0].former_device is not None
        )
        adopt_former_series(session, project.id, renamed)
        ids = ensure_imported_series(session, project.id, identities)
        series = {each.id: each for each in session.scalars(select(Series).where(Series.id.in_(ids)))}
        fresh: dict[Key, Measurement] = {}
        for series_id, group, own in zip(ids, groups, rows, strict=True):
            _set_direction(session, series[series_id], group)
            converted = _in_unit(series[series_id].unit, group)
            fresh.update(((series_id, *row), each) for row, each in zip(own, converted, strict=True))
        new = _insert(session, fresh)
        if new:
            mark_stale(session, {key[0] for key in new}, min(key[1] for key in new), max(key[1] for key in new))
    stored.new += len(new)
    stored.duplicates += len(batch) - len(new)
    return set(ids)


def _set_direction(session: Session, series: Series, group: list[Measurement]) -> None:
    """The latest statement stands. A guess only replaces a guess."""
    source = next((each for each in reversed(group) if not each.guessed), group[0])
    if source.guessed and series.direction_stated:
        return
    if series.higher_is_better != source.higher_is_better:
        mark_stale(session, [series.id], 0, LAST_POSITION)
    series.higher_is_better, series.direction_stated = source.higher_is_better, not source.guessed


def _in_unit(unit: str, group: list[Measurement]) -> list[Measurement]:
    scale = conversion(group[0].unit, unit) or 1
    if scale == 1:
        return group
    return [each._replace(value=each.value * scale, samples=[x * scale for x in each.samples]) for each in group]


def _place(
    session: Session, project: Project, firsts: dict[str, Measurement], shas: dict[str, str], stored: Stored
) -> dict[str, int]:
    """The position of each commit, by the name that the import gave it."""
    known = positions_of(session, project.id, {shas.get(name, name) for name in firsts})
    unknown: dict[str, NewCommit] = {}
    for name, first in firsts.items():
        if (sha := shas.get(name, name)) not in known:
            timestamp = time.time() if first.timestamp is None else first.timestamp
            unknown.setdefault(sha, NewCommit(sha, first.subject, timestamp))
    if unknown:
        aside = unknown.keys() & shas.values()
        known |= add_commits(session, default_branch(session, project.id), list(unknown.values()), aside=aside)
        stored.off_branch += sorted(aside)[: MAX_OFF_BRANCH - len(stored.off_branch)]
    return {name: known[shas.get(name, name)] for name in firsts}


def _run(measurement: Measurement) -> int:
    """The same for the same row of a file, and negative so that it is never a job's id."""
    content = struct.pack("<dd", measurement.timestamp or 0, measurement.value)
    if measurement.repeat:
        content += struct.pack("<q", measurement.repeat)
    return -1 - (int.from_bytes(hashlib.blake2b(content, digest_size=8).digest()) >> 2)


def _insert(session: Session, fresh: dict[Key, Measurement]) -> list[Key]:
    """Gives the keys that were not there before."""
    rows = []
    for key in sorted(fresh):
        each = fresh[key]
        values = (
            *key,
            *quartiles(each.samples),
            each.timestamp,
            each.value,
            each.driver,
            each.compiler,
            each.workload or None,
            "ok",
        )
        rows.append(dict(zip(_COLUMNS, values, strict=True)))
    table = MeasurementRow.__table__
    statement = insert(session, table).on_conflict_do_nothing()
    if session.get_bind().dialect.name == "postgresql":
        # One parameter instead of ten a row, which the driver would spend most of the import on.
        records = func.json_populate_recordset(literal_column("NULL::measurements"), literal(rows, JSON))
        statement = statement.from_select(_COLUMNS, select(records.table_valued(*_COLUMNS)))
        answer = session.execute(statement.returning(*table.primary_key))
    else:
        answer = session.execute(statement.returning(*table.primary_key), rows)
    new = [(row[0], row[1], row[2]) for row in answer]

    sampled = {key: np.array(fresh[key].samples, SAMPLE_TYPE) for key in new if len(fresh[key].samples)}
    if sampled:
        samples = [dict(zip(_COLUMNS, key, strict=False), data=data.tobytes()) for key, data in sampled.items()]
        session.execute(insert(session, ImportedSamples.__table__).values(stored_at=now()), samples)
    return new
