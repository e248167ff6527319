"""What a job's end means for the history."""

import glob
from collections import defaultdict
from typing import Any

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from kernwatch.reports.models import Result
from kernwatch.service.calls.durable import defer, durable
from kernwatch.service.context import Service
from kernwatch.service.history.alerts.detection import DEFAULT_THRESHOLD
from kernwatch.service.history.alerts.updating import update_alerts
from kernwatch.service.history.bisections.control import bisect_alerts
from kernwatch.service.history.bisections.steps import advance
from kernwatch.service.history.branches.scheduling import submit_orders
from kernwatch.service.history.branches.settings import settings_of
from kernwatch.service.history.branches.syncing import sync_branches
from kernwatch.service.history.commits import batches, branches_of, commits_at, lock_history, on_branch
from kernwatch.service.history.imported_results import quartiles
from kernwatch.service.history.series.identity import Identity, ensure_series, known_series, mark_stale
from kernwatch.service.history.series.index import shift_of, variance_of
from kernwatch.service.history.tables import BASE_RUN, Branch, CommitRow, Failure, MeasurementRow
from kernwatch.service.jobs.results import read_results
from kernwatch.service.store.database import insert
from kernwatch.service.store.tables import OPEN, Attempt, Job, Project, ResultRow, Task, now

BATCH = 1000
MAX_REPAIRED_BENCHMARKS = 256
_COMPARED = ("slower", "faster", "same", "inconclusive")
_EMPTY: dict[str, Any] = dict.fromkeys(MeasurementRow.__table__.columns.keys())


@durable("history.job_finished")
def job_finished(service: Service, job_id: int) -> None:
    with service.database.read() as session:
        job = session.get(Job, job_id)
        if job is None or job.state in OPEN or job.purpose == "pull_request" or not job.trusted:
            return
        if job.purpose == "manual" and any(job.request["options"].get(name) for name in ("sanitize", "tune")):
            return  # it would open failures that ordinary jobs never reproduce
        project = session.get_one(Project, job.project_id)
    record(service, project, job)
    if job.purpose == "bisection":
        advance(service, job.context["bisection"])
    bisect_alerts(service, project)


def _place(service: Service, job: Job) -> tuple[int | None, int | None]:
    """The positions of head, if it is on a followed branch, and of base, if it is one of head's first parents."""
    with service.database.read() as session:
        for branch in branches_of(session, job.project_id):
            rows = select(CommitRow.sha, CommitRow.position).where(
                CommitRow.project_id == job.project_id,
                CommitRow.sha.in_([job.head, job.base or job.head]),
                CommitRow.in_git,
                on_branch(branch.id, CommitRow.position),
            )
            positions = {row.sha: row.position for row in session.execute(rows)}
            if head := positions.get(job.head):
                base = positions.get(job.base, head)
                return head, base if base < head else None
    return None, None


def _points(session: Session, project_id: int, results: dict[int, Result]) -> dict[int, Result]:
    """A kernel that is gone or unsupported has no point, unless that ends its failure."""
    absent = {id for id, result in results.items() if result.status in (None, "unsupported")}
    if absent:
        failing = set(
            session.scalars(select(Failure.series_id).where(Failure.project_id == project_id, ~Failure.ended))
        )
        series_ids = known_series(session, project_id, [Identity.of(results[id]) for id in absent])
        absent = {id for id, series_id in zip(absent, series_ids, strict=True) if series_id not in failing}
    return {id: result for id, result in results.items() if id not in absent}


def record(service: Service, project: Project, job: Job) -> None:
    """Adds a job's results to their series, if its head is on a followed branch. Safe to repeat."""
    with service.database.read() as session:
        results = _points(session, project.id, read_results(session, job.id, samples=True))
        setups = _setups(session, job.id)
    if not results or project.repository is None:
        return
    head, base = _place(service, job)
    if head is None:
        sync_branches(service, project)
        head, base = _place(service, job)
    if head is None:
        return
    measured_at = (job.ended_at or now()).timestamp()
    series_ids: dict[int, int] = {}
    for batch in batches(results, BATCH):
        with service.database.write() as session:
            lock_history(session, project.id)
            ids = ensure_series(session, project.id, [Identity.of(results[id]) for id in batch])
            at_base = MeasurementRow.series_id.in_(ids), MeasurementRow.position == (base or -1)
            has_base = set(session.scalars(select(MeasurementRow.series_id).where(*at_base)))
            rows = []
            for id, series_id in zip(batch, ids, strict=True):
                shared = _EMPTY | setups.get(id, {})
                shared |= {"series_id": series_id, "job_id": job.id, "result_id": id, "timestamp": measured_at}
                rows.append(shared | {"position": head, "run": job.id} | _head_side(results[id], base))
                if base and series_id not in has_base and (side := _base_side(results[id])):
                    rows.append(shared | {"position": base, "run": BASE_RUN} | side)
            session.execute(insert(session, MeasurementRow.__table__).on_conflict_do_nothing(), rows)
            mark_stale(session, ids, base or head, head)
        series_ids.update(zip(batch, ids, strict=True))
    update_alerts(service, project.id, set(series_ids.values()))
    if job.purpose == "history":
        uncompared = {
            series_ids[id]: result.benchmark
            for id, result in results.items()
            if result.status == "ok" and result.verdict not in _COMPARED
        }
        broken = {series_ids[id] for id, result in results.items() if result.verdict in (None, "added")}
        if uncompared and base:
            _follow_up(service, job, head, base, {id: name for id, name in uncompared.items() if id in broken})


def _setups(session: Session, job_id: int) -> dict[int, dict[str, str]]:
    """By result, the driver and compiler of the device that last worked on its task."""
    attempts = select(Attempt.task_id, Attempt.device).join(Task).where(Task.job_id == job_id)
    by_task = {
        task_id: {name: device[name] for name in ("driver", "compiler")}
        for task_id, device in session.execute(attempts.order_by(Attempt.heard, Attempt.started_at))
    }
    results = session.execute(select(ResultRow.id, ResultRow.task_id).where(ResultRow.job_id == job_id))
    return {result_id: by_task[task_id] for result_id, task_id in results if task_id in by_task}


def _head_side(result: Result, base: int | None) -> dict[str, Any]:
    row: dict[str, Any] = {"status": result.status or "removed", "workload": result.workload}
    if result.status != "ok":
        return row
    row["value"], (row["low"], row["high"]) = result.time_ns, quartiles(result.samples_ns)
    if base is None:
        return row
    row["verdict"] = result.verdict
    interval = (0.0, 0.0) if result.identical and result.interval is None else result.interval
    if result.verdict in _COMPARED and interval is not None:
        shift = shift_of(result.change or 0)
        threshold = result.threshold or DEFAULT_THRESHOLD
        row |= {"base_position": base, "shift": shift, "variance": variance_of(*interval), "threshold": threshold}
    return row


def _base_side(result: Result) -> dict[str, Any] | None:
    """A point from a comparison's base side, so that the first commit of a range has one though it is never a head."""
    if result.base_status != "ok" or result.base_time_ns is None:
        return None
    low, high = quartiles(result.base_samples_ns)
    workload = None if result.verdict == "workload_changed" else result.workload
    return {"status": "ok", "value": result.base_time_ns, "low": low, "high": high, "workload": workload}


def _follow_up(service: Service, job: Job, head: int, base: int, broken: dict[int, str]) -> None:
    """Some kernels worked at head and could not be compared with base. `broken` has those that base could not run."""
    with service.database.write() as session:
        lock_history(session, job.project_id)
        branch = session.get(Branch, job.context["branch"])
        if branch is None:
            return
        if job.context["reason"] == "pin" and settings_of(branch).pinned is None:
            still_pinned = Branch.id == branch.id, Branch.pinned_position == base
            session.execute(update(Branch).where(*still_pinned).values(pinned_position=head))
        if job.context["reason"] != "chain":
            return
        # Otherwise a regression that arrives with a broken build, or with its fix, would never be compared.
        benchmarks: dict[int, set[str]] = defaultdict(set)
        for series_id, benchmark in broken.items():
            earlier = MeasurementRow.series_id == series_id, MeasurementRow.position < base
            worked = MeasurementRow.status == "ok", on_branch(branch.id, MeasurementRow.position)
            last = select(MeasurementRow.position).where(*earlier, *worked).order_by(MeasurementRow.position.desc())
            if position := session.scalar(last.limit(1)):
                benchmarks[position].add(glob.escape(benchmark))
        for position, commit in commits_at(session, job.project_id, benchmarks).items():
            names = sorted(benchmarks[position]) if len(benchmarks[position]) <= MAX_REPAIRED_BENCHMARKS else []
            defer(service, session, submit_orders, branch.id, [("repair", commit.sha, job.head)], job.priority, names)
