"""The queue, a job with its comparison, and one result of it."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from fastapi import Response
from sqlalchemy import JSON, case, cast, func, select, type_coerce

from kernwatch.dashboard.pages.results import SelectionDep
from kernwatch.dashboard.pages.scope import ScopeForm, scope_fields
from kernwatch.dashboard.pages.visit import ActionDep, Visit, VisitDep, address, page_router, redirect
from kernwatch.dashboard.views.comparison import result_id
from kernwatch.reports.models import FAILURES, Commit
from kernwatch.service.errors import NotFoundError
from kernwatch.service.jobs import lifecycle
from kernwatch.service.jobs.requests import JobRequest
from kernwatch.service.jobs.results import read_gaps, read_report, read_results
from kernwatch.service.jobs.views import JobView, job_views, task_views
from kernwatch.service.jobs.waiting import why_waiting
from kernwatch.service.store.database import Database
from kernwatch.service.store.tables import Job, LogRow, Project, ResultRow, Role, State, Task
from kernwatch.service.web.paging import Page, Paging, RowId

router = page_router()

MAX_TASKS = 100
MAX_LOG_LINES = 200


def list_jobs(visit: Visit, project: Project | None, paging: Paging, state: str = "") -> Page[JobView]:
    """Newest first."""
    projects = [project.id] if project else select(Project.id).where(visit.caller.readable())
    statement = select(Job).where(Job.project_id.in_(projects), *([Job.state == state] if state else []))
    with visit.service.database.read() as session:
        rows = session.scalars(paging.narrow(statement, Job.id, descending=True)).all()
        return paging.page(job_views(session, rows), lambda view: view.id)


class Tally(NamedTuple):
    results: Counter[str]
    """How many failed or have each verdict."""
    broken: int
    """Benchmarks that could not be read."""


@lru_cache(maxsize=4096)
def _tally(database: Database, job_id: int) -> Tally:
    """Of a job that is done, and so never changes. The database counts, as parsing large reports would be slow."""
    summary = (type_coerce if database.is_sqlite else cast)(ResultRow.summary, JSON)
    kinds = summary["status"].as_string().label("status"), summary["verdict"].as_string().label("verdict")
    tally: Counter[str] = Counter()
    with database.read() as session:
        counts = select(*kinds, func.count()).where(ResultRow.job_id == job_id).group_by("status", "verdict")
        for status, verdict, count in session.execute(counts):
            tally["failed" if status in FAILURES else verdict] += count
        return Tally(tally, len({gap.benchmark for gap in read_gaps(session, job_id) if gap.error}))


def tallies(visit: Visit, views: Sequence[JobView]) -> dict[int, Tally]:
    """For each job that is done."""
    return {view.id: _tally(visit.service.database, view.id) for view in views if view.state == "done"}


def find_job(visit: Visit, job_id: int, role: Role = "read") -> tuple[Job, Project]:
    with visit.service.database.read() as session:
        job = lifecycle.find_job(session, job_id, visit.caller, role)
        return job, session.get_one(Project, job.project_id)


@router.get("/jobs")
def queue(visit: VisitDep, project: str = "", state: State | Literal[""] = "", cursor: str | None = None) -> Response:
    chosen = visit.chosen_project(project)
    page = list_jobs(visit, chosen, Paging(cursor, 25), state)
    return visit.page("jobs.html", chosen, jobs=page, tallies=tallies(visit, page.items), state=state)


def _form_for(project: Project, job: Job, request: JobRequest) -> str | None:
    """The address of the form that submits this job again, if the form can say all that the job did."""
    fields = {name: value for name, value in scope_fields(request).items() if value}
    same = ScopeForm(**fields).same_options(request)
    if not (same and job.trusted and project.repository):
        return None
    return address(f"/projects/{project.name}/jobs/new", head=job.head, base=job.base, **fields)


@router.get("/jobs/{id}")
def job_page(id: RowId, visit: VisitDep, selection: SelectionDep) -> Response:
    job, project = find_job(visit, id)
    urgency = case({"failed": 0, "running": 1, "queued": 2}, value=Task.state, else_=3)
    tasks = select(Task).where(Task.job_id == id).order_by(urgency, Task.id).limit(MAX_TASKS)
    lines = select(LogRow).where(LogRow.job_id == id).order_by(LogRow.id.desc()).limit(MAX_LOG_LINES)
    with visit.service.database.read() as session:
        view, request = job_views(session, [job])[0], JobRequest.model_validate(job.request)
        values = {
            "job": view,
            "message": view.message or why_waiting(visit.service, session, job),
            "filters": request.filters(),
            "again": _form_for(project, job, request),
            "pull": job.context.get("pull") or job.context.get("queued"),
            "tasks": task_views(session, session.scalars(tasks).all()),
            "log": session.scalars(lines).all()[::-1],
            **selection.of(read_report(session, job), f"/jobs/{id}/results/"),
        }
    return visit.page("job.html", project, **values)


@router.get("/jobs/{id}/results/{key}")
def result_page(id: RowId, key: str, visit: VisitDep) -> Response:
    job, project = find_job(visit, id)
    with visit.service.database.read() as session:
        row = next((row for row, result in read_results(session, id).items() if result_id(result) == key), None)
        if row is None:
            raise NotFoundError(f"Job {id} has no such result.")
        result = read_results(session, id, samples=True, diffs=True, result_id=row)[row]
    sides = {
        "head": Commit(sha=job.head, subject=job.head_subject),
        "base": job.base and Commit(sha=job.base, subject=job.base_subject),
    }
    data = address(f"/jobs/{id}/report", benchmark=result.benchmark)
    return visit.page("result.html", project, result=result, sides=sides, parent=f"/jobs/{id}", data=data)


@router.post("/jobs/{id}/cancel")
def cancel(id: RowId, visit: ActionDep) -> Response:
    lifecycle.cancel_job(visit.service, find_job(visit, id, "submit")[0].id)
    return redirect(f"/jobs/{id}")


@router.post("/jobs/{id}/retry")
def retry(id: RowId, visit: ActionDep) -> Response:
    lifecycle.retry_job(visit.service, find_job(visit, id, "submit")[0].id)
    return redirect(f"/jobs/{id}")
