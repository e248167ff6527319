"""Two commits' stored results, which were not measured together, as the rows of a report."""

import math
from itertools import groupby
from operator import attrgetter
from statistics import NormalDist
from typing import Any, NamedTuple

from sqlalchemy import select, tuple_
from sqlalchemy.orm import Session

from kernwatch.reports.models import FAILURES, Result, Verdict, result_key
from kernwatch.service.history.alerts.detection import DEFAULT_THRESHOLD
from kernwatch.service.history.commits import find_branch
from kernwatch.service.history.series.identity import IDENTITY_COLUMNS, Identity
from kernwatch.service.history.series.index import interval_of, shift_of
from kernwatch.service.history.series.windows import READINGS, Reading, merge, read_rows
from kernwatch.service.history.tables import BASE_RUN, CommitRow, MeasurementRow, Series, SeriesHead
from kernwatch.service.store.tables import ResultRow

STORED_NOTE = "From stored results, not measured together: the machine may have changed between them."
MAX_MESSAGES = 500
FALSE_ALARMS = 0.05


def _readings(session: Session, commit: CommitRow, series_ids: Any) -> dict[int, Reading]:
    at_commit = MeasurementRow.series_id.in_(series_ids), MeasurementRow.position == commit.position
    rows = read_rows(session, READINGS.where(*at_commit).order_by(MeasurementRow.series_id))
    readings = (merge(list(runs)) for _, runs in groupby(rows, attrgetter("series_id")))
    return {reading.series_id: reading for reading in readings}


class Stored(NamedTuple):
    results: list[Result]
    failure_job_ids: list[int]
    one_sided: int
    """Series that only one of the commits has."""


def stored_results(
    session: Session, base: CommitRow, head: CommitRow, covered: set[tuple[Any, ...]], *, imported_only: bool
) -> Stored:
    mine = [Series.project_id == head.project_id, *([Series.backend.is_(None)] if imported_only else [])]
    before, after = (_readings(session, commit, select(Series.id).where(*mine)) for commit in (base, head))
    if not before or not after:
        return Stored([], [], 0)
    branch = find_branch(session, head.project_id, None)
    noise = select(SeriesHead.noise).where(SeriesHead.branch_id == branch.id, SeriesHead.series_id == Series.id)
    rows = select(Series.id, noise.scalar_subquery().label("noise"), *IDENTITY_COLUMNS).where(*mine).order_by(Series.id)
    fields = tuple(Identity.model_fields)  # Several times quicker than `Identity.of`, which looks each one up by name.
    shared = [
        (series, scatter, before[id], after[id])
        for id, scatter, *values in session.connection().execute(rows).all()
        if id in before and id in after
        for series in [Identity.model_validate(dict(zip(fields, values, strict=True)))]
        if not (covered and result_key(series) in covered)
    ]
    z = NormalDist().inv_cdf(1 - FALSE_ALARMS / 2 / max(len(shared), 1))
    failed = [reading for each in shared for reading in each[2:] if reading.status in FAILURES]
    messages = _messages(session, failed)
    return Stored(
        [_stored_result(*each, z, messages) for each in shared],
        sorted({reading.job_id for reading in failed if reading.job_id}, reverse=True),
        len(before.keys() ^ after.keys()),
    )


def _messages(session: Session, failed: list[Reading]) -> dict[Reading, str | None]:
    """What each failure's job said, such as the first wrong element."""
    keys = {(each.series_id, each.position, each.run): each for each in failed[:MAX_MESSAGES]}
    if not keys:
        return {}
    key = MeasurementRow.series_id, MeasurementRow.position, MeasurementRow.run
    summaries = select(ResultRow.summary, *key).join(ResultRow, ResultRow.id == MeasurementRow.result_id)
    messages = {}
    for summary, series_id, position, run in session.execute(summaries.where(tuple_(*key).in_(keys))):
        result = Result.model_validate_json(summary)
        messages[keys[series_id, position, run]] = result.base_message if run == BASE_RUN else result.message
    return messages


def _stored_result(
    series: Identity, noise: float | None, base: Reading, head: Reading, z: float, messages: dict[Reading, str | None]
) -> Result:
    """Judges the change against the series' scatter between commits, the only guide to how much the machine varies."""
    timed = series.unit == "ns" and not series.higher_is_better
    notes = [STORED_NOTE]
    if not timed and base.value is not None and head.value is not None:
        inverted = " Higher is better, so the change is that of its inverse." if series.higher_is_better else ""
        notes.append(f"{head.value:g} {series.unit}, from {base.value:g}.{inverted}")
    verdict: Verdict | None = None
    change = interval = None
    if base.value and head.value and base.value > 0 < head.value:
        shift = shift_of(head.value / base.value - 1) * (-1 if series.higher_is_better else 1)
        change, verdict = math.expm1(shift), "inconclusive"
        if base.workload != head.workload:
            verdict = "workload_changed"
        elif (base.driver, base.compiler) != (head.driver, head.compiler):
            notes.append("The driver or compiler differs.")
        elif noise is None:
            notes.append("The series is too short to know its noise.")
        else:
            interval = interval_of(shift, noise**2)
            if abs(change) > DEFAULT_THRESHOLD and abs(shift) > z * noise:
                verdict = "slower" if shift > 0 else "faster"
            elif max(map(abs, interval)) <= DEFAULT_THRESHOLD:
                verdict = "same"
    elif base.value is not None and head.value is not None:
        verdict = "same" if base.value == head.value else "inconclusive"
    return Result(
        benchmark=series.benchmark,
        case=series.case if series.metric == "time" else series.case | {"metric": series.metric},
        variant=series.variant,
        backend=series.backend,
        device=series.device,
        cache=series.cache,
        status=None if head.status == "removed" else head.status,
        base_status=None if base.status == "removed" else base.status,
        message=messages.get(head) if messages else None,
        base_message=messages.get(base) if messages else None,
        time_ns=head.value if timed and (head.value or 0) > 0 else None,
        base_time_ns=base.value if timed and (base.value or 0) > 0 else None,
        verdict=verdict,
        change=change,
        interval=interval,
        threshold=DEFAULT_THRESHOLD,
        notes=notes,
        # Given, because pydantic is slow to copy their defaults.
        samples_ns=[],
        base_samples_ns=[],
        block_sizes=[],
    )
