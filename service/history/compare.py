"""Comparing any two commits: from their paired runs, and from stored results for what those lack."""

import math
from collections.abc import Iterable
from contextlib import suppress
from itertools import groupby
from operator import attrgetter
from statistics import NormalDist
from typing import Any, Literal

from sqlalchemy import select
from sqlalchemy.orm import Session

from kernwatch.reports.models import Commit, Model, Report, Result, Verdict, result_key
from kernwatch.service.context import Service
from kernwatch.service.errors import InvalidError, NotFoundError, RepositoryError
from kernwatch.service.history.alerts.detection import DEFAULT_THRESHOLD
from kernwatch.service.history.commits import find_branch, find_commit
from kernwatch.service.history.series.identity import IDENTITY_COLUMNS, Identity, renames_of
from kernwatch.service.history.series.index import interval_of, shift_of
from kernwatch.service.history.series.windows import READINGS, Reading, merge, read_rows
from kernwatch.service.history.tables import CommitRow, MeasurementRow, Series, SeriesHead
from kernwatch.service.jobs.lifecycle import submit_job
from kernwatch.service.jobs.requests import JobRequest
from kernwatch.service.jobs.results import read_report
from kernwatch.service.store.tables import OPEN, Job, Project

Evidence = Literal["paired", "mixed", "stored", "none"]

STORED_NOTE = "From stored results, not measured together: the machine may have changed between them."
MAX_JOBS = 10
FALSE_ALARMS = 0.05


class CommitComparison(Model):
    evidence: Evidence
    """`stored` is the weaker kind. In a `mixed` report, the stored rows say so in their notes."""
    job_ids: list[int]
    """The paired runs that it draws on, newest first."""
    pending_job_id: int | None
    """A paired run that is queued or running."""
    report: Report


def _resolve(service: Service, project: Project, names: Iterable[str]) -> list[tuple[Commit, CommitRow | None]]:
    """A branch or tag is read as of the last fetch, so that reading never makes the service fetch."""
    found = []
    for name in names:
        with service.database.read() as session:
            row = find_commit(session, project.id, name)
        sha, subject = (row.sha, row.subject) if row else (None, "")
        if row is None and project.repository is not None:
            with suppress(InvalidError, RepositoryError):
                mirror = service.mirror(project)
                if sha := mirror.find(name):
                    subject = mirror.commit(sha).subject
        if row is None:
            with service.database.read() as session:
                row = find_commit(session, project.id, sha) if sha else None
                jobs = select(Job).where(Job.project_id == project.id, (Job.head == name) | (Job.base == name))
                # Another replica's mirror may be the only one that has it.
                if sha is None and (job := session.scalar(jobs.limit(1))):
                    sha, subject = name, job.head_subject if job.head == name else job.base_subject
        if sha is None:
            raise NotFoundError(f"The project knows no commit {name[:100]!r}. Ordering a paired run fetches it.")
        found.append((Commit(sha=sha, subject=subject), row))
    return found


def compare_commits(
    service: Service, project: Project, base: str, head: str, *, samples: bool = False, diffs: bool = False
) -> CommitComparison:
    (base_commit, base_row), (head_commit, head_row) = _resolve(service, project, [base, head])
    with service.database.read() as session:
        pair = Job.project_id == project.id, Job.head == head_commit.sha, Job.base == base_commit.sha
        jobs = session.scalars(select(Job).where(*pair).order_by(Job.id.desc()).limit(MAX_JOBS)).all()
        paired: list[Result] = []
        reports: dict[int, Report] = {}
        whole = False
        for job in jobs:
            if job.state in OPEN or whole:
                continue
            report = read_report(session, job, samples=samples, diffs=diffs)
            if report.results or job.state == "done":
                reports[job.id] = report
                newer = set(map(result_key, paired))
                paired += [result for result in report.results if not (newer and result_key(result) in newer)]
                whole = job.state == "done" and not _narrowed(JobRequest.model_validate(job.request))
        stored: list[Result] = []
        if base_row and head_row:
            renames = renames_of(session, project.id)
            covered = {result_key(Identity.of(result).renamed(renames)) for result in ([] if whole else paired)}
            stored = _stored_results(session, base_row, head_row, covered, imported_only=whole)
    devices = {device.model_dump_json(): device for report in reports.values() for device in report.devices}
    return CommitComparison(
        evidence=("mixed" if stored else "paired") if reports else "stored" if stored else "none",
        job_ids=list(reports),
        pending_job_id=next((job.id for job in jobs if job.state in OPEN), None),
        report=Report(
            head=head_commit,
            base=base_commit,
            results=[*paired, *stored],
            devices=list(devices.values()),
            gaps=next((report.gaps for report in reports.values()), []),
        ),
    )


def order_paired_run(service: Service, project: Project, request: JobRequest) -> Job:
    """The same run that is already queued or running, or else a new one."""
    assert request.base is not None
    head, base = service.mirror(project).resolve_all(request.head, request.base)
    request = request.model_copy(update={"head": head, "base": base})
    with service.database.lock(f"compare {project.id}"):
        with service.database.read() as session:
            pair = Job.project_id == project.id, Job.head == head, Job.base == base, Job.state.in_(OPEN)
            for job in session.scalars(select(Job).where(*pair)):
                if JobRequest.model_validate(job.request) == request:
                    return job
        return submit_job(service, project, request)


def _narrowed(request: JobRequest) -> bool:
    options = request.options
    return any((request.backends, request.devices, request.labels, options.benchmarks, options.cases, options.variants))


def _readings(session: Session, commit: CommitRow, series_ids: Any) -> dict[int, Reading]:
    at_commit = MeasurementRow.series_id.in_(series_ids), MeasurementRow.position == commit.position
    rows = read_rows(session, READINGS.where(*at_commit).order_by(MeasurementRow.series_id))
    readings = (merge(list(runs)) for _, runs in groupby(rows, attrgetter("series_id")))
    return {reading.series_id: reading for reading in readings}


def _stored_results(
    session: Session, base: CommitRow, head: CommitRow, covered: set[tuple[Any, ...]], *, imported_only: bool
) -> list[Result]:
    mine = [Series.project_id == head.project_id, *([Series.backend.is_(None)] if imported_only else [])]
    before, after = (_readings(session, commit, select(Series.id).where(*mine)) for commit in (base, head))
    if not before or not after:
        return []
    branch = find_branch(session, head.project_id, None)
    noise = select(SeriesHead.noise).where(SeriesHead.branch_id == branch.id, SeriesHead.series_id == Series.id)
    rows = select(Series.id, noise.scalar_subquery().label("noise"), *IDENTITY_COLUMNS).where(*mine).order_by(Series.id)
    shared = [
        (series, row.noise, before[row.id], after[row.id])
        for row in session.connection().execute(rows).all()
        if row.id in before and row.id in after
        for series in [Identity.of(row)]
        if not (covered and result_key(series) in covered)
    ]
    z = NormalDist().inv_cdf(1 - FALSE_ALARMS / 2 / max(len(shared), 1))
    return [_stored_result(*each, z) for each in shared]


def _stored_result(series: Identity, noise: float | None, base: Reading, head: Reading, z: float) -> Result:
    """Only the series' own scatter from commit to commit can tell a change from the machine's doing."""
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
