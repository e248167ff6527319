"""A benchmark's variants, from the jobs that best compared them with each other."""

from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

from fastapi import Query, Response
from pydantic import Field
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from kernwatch.dashboard.pages.visit import VisitDep, page_router
from kernwatch.dashboard.views.comparison import device_label, result_id
from kernwatch.dashboard.views.variants import arrange_variants
from kernwatch.reports.models import Device, Report, Result, label
from kernwatch.service.errors import NotFoundError
from kernwatch.service.history.commits import find_branch, on_branch
from kernwatch.service.history.tables import CommitRow
from kernwatch.service.jobs.requests import JobRequest
from kernwatch.service.jobs.results import read_report
from kernwatch.service.store.tables import Job, ResultRow
from kernwatch.service.web.paging import MAX_ID

router = page_router()

RECENT_JOBS = 50
MAX_COMBINED = 6


class Run(NamedTuple):
    job: Job
    request: JobRequest
    aside: bool
    """Its commit is not on the default branch."""


def _runs(session: Session, project_id: int, jobs: Sequence[Job]) -> list[Run]:
    """In the jobs' order."""
    commits = select(CommitRow.sha).where(
        CommitRow.project_id == project_id,
        CommitRow.sha.in_({job.head for job in jobs}),
        on_branch(find_branch(session, project_id, None).id, CommitRow.position),
    )
    on_default = set(session.scalars(commits))
    return [Run(job, JobRequest.model_validate(job.request), job.head not in on_default) for job in jobs]


def _combine(session: Session, runs: Sequence[Run], benchmark: str) -> tuple[Report, dict[str, Job], list[Run]]:
    """The results, the job of each, and the runs that were used. A case on a device comes whole from one run.

    Times from two runs cannot be ranked against each other, and a run of some variants cannot name the winner.
    """
    taken: dict[tuple[str, ...], int] = {}
    results: list[Result] = []
    devices: list[Device] = []
    origins: dict[str, Job] = {}
    used: list[Run] = []
    for run in sorted(runs, key=lambda run: (run.aside, bool(run.request.options.variants)))[:MAX_COMBINED]:
        report = read_report(session, run.job, benchmark=benchmark)
        fresh = [
            result
            for result in report.results
            if taken.setdefault((label(result.case), result.cache, device_label(result)), run.job.id) == run.job.id
        ]
        if used and run.aside != used[0].aside:
            break
        results, devices = results + fresh, report.devices + devices
        origins |= dict.fromkeys(map(result_id, fresh), run.job)
        used += [run] if fresh else []
        if not run.request.filters().keys() - {"benchmarks"}:
            break
    return Report(results=results, devices=devices), origins, used


@router.get("/projects/{name}/variants")
def variants_page(
    name: str,
    visit: VisitDep,
    benchmark: str = "",
    job: Annotated[Annotated[int, Field(ge=0, le=MAX_ID)] | Literal[""], Query()] = "",
) -> Response:
    project = visit.project(name)
    unpaired = select(Job).where(Job.project_id == project.id, Job.base.is_(None))
    recent = unpaired.where(Job.state == "done", Job.purpose != "pull_request").order_by(Job.id.desc())
    with visit.service.database.read() as session:
        jobs = {each.id: each for each in session.scalars(recent.limit(RECENT_JOBS))}
        if job:
            if (chosen := session.scalar(unpaired.where(Job.id == job))) is None:
                raise NotFoundError(f"Project {name!r} has no job {job} that compares variants.")
            jobs[job] = chosen
        counts = select(ResultRow.benchmark, ResultRow.job_id, func.count()).where(ResultRow.job_id.in_(jobs))
        rows = session.execute(counts.group_by(ResultRow.job_id, ResultRow.benchmark)).all()
        offered = sorted(row for row in rows if job in ("", 0, row.job_id))
        # The one with the most results, since the first by name may have a single variant.
        benchmark = benchmark or (max(offered, key=lambda row: row[2]).benchmark if offered else "")
        measured = {row.job_id for row in rows if row.benchmark == benchmark}
        runs = _runs(session, project.id, [each for each in jobs.values() if each.id in measured or each.id == job])
        report, origins, used = _combine(session, [run for run in runs if job in ("", 0, run.job.id)], benchmark)
    return visit.page(
        "variants.html",
        project,
        benchmarks=dict.fromkeys(row.benchmark for row in offered),
        benchmark=benchmark,
        job=job,
        runs=runs,
        used=used,
        origins=origins,
        variants=arrange_variants(report, benchmark),
    )
