from typing import Annotated

from fastapi import APIRouter, Header, Query, Response
from sqlalchemy import select

from kernwatch.reports.models import MAX_NAME, Report
from kernwatch.service.api.dependencies import CallerDep, ReadJob, ReadProject, ServiceDep, SubmitJob, SubmitProject
from kernwatch.service.context import Service
from kernwatch.service.errors import ForbiddenError
from kernwatch.service.jobs import lifecycle
from kernwatch.service.jobs.requests import JobRequest
from kernwatch.service.jobs.results import read_report
from kernwatch.service.jobs.views import JobView, LogView, TaskView, job_views, task_views
from kernwatch.service.store.tables import Job, LogRow, Purpose, State, Task
from kernwatch.service.web.paging import Page, PagingDep

router = APIRouter(tags=["jobs"])


def _view(service: Service, job: Job) -> JobView:
    with service.database.read() as session:
        return job_views(session, [job])[0]


@router.post("/projects/{name}/jobs", status_code=201)
def submit_job(
    request: JobRequest,
    project: SubmitProject,
    service: ServiceDep,
    caller: CallerDep,
    idempotency_key: Annotated[str | None, Header(max_length=MAX_NAME)] = None,
) -> JobView:
    if request.options.suite and request.trusted and not caller.may("admin", project):
        # Whoever may only submit can run what the repository holds, but no command of their own outside a sandbox.
        raise ForbiddenError(
            "Only an admin can give a trusted job its own commands. Commit a bench.py, or use --untrusted."
        )
    request.idempotency_key = request.idempotency_key or idempotency_key or None
    return _view(service, lifecycle.submit_job(service, project, request))


@router.get("/projects/{name}/jobs")
def list_jobs(
    project: ReadProject,
    service: ServiceDep,
    paging: PagingDep,
    state: State | None = None,
    purpose: Purpose | None = None,
    head: Annotated[str | None, Query(description="A full hash.")] = None,
) -> Page[JobView]:
    """Newest first."""
    given = {name: value for name, value in {"state": state, "purpose": purpose, "head": head}.items() if value}
    statement = paging.narrow(select(Job).filter_by(project_id=project.id, **given), Job.id, descending=True)
    with service.database.read() as session:
        return paging.page(job_views(session, session.scalars(statement).all()), lambda view: view.id)


@router.get("/jobs/{id}")
def get_job(job: ReadJob, service: ServiceDep) -> JobView:
    return _view(service, job)


@router.get("/jobs/{id}/report", response_model=Report)
def get_report(
    job: ReadJob, service: ServiceDep, samples: bool = True, diffs: bool = True, benchmark: str | None = None
) -> Response:
    """While the job runs, the results so far. A large report comes much faster without `samples` and `diffs`."""
    with service.database.read() as session:
        report = read_report(session, job, samples=samples, diffs=diffs, benchmark=benchmark)
    return Response(report.model_dump_json(), media_type="application/json")


@router.get("/jobs/{id}/tasks")
def list_tasks(job: ReadJob, service: ServiceDep, paging: PagingDep) -> Page[TaskView]:
    with service.database.read() as session:
        tasks = session.scalars(paging.narrow(select(Task).where(Task.job_id == job.id), Task.id)).all()
        return paging.page(task_views(session, tasks), lambda view: view.id)


@router.get("/jobs/{id}/logs")
def list_log_lines(job: ReadJob, service: ServiceDep, paging: PagingDep) -> Page[LogView]:
    """Oldest first. To follow a running job, pass the last line's `id` as the cursor."""
    with service.database.read() as session:
        lines = session.scalars(paging.narrow(select(LogRow).where(LogRow.job_id == job.id), LogRow.id))
        return paging.page([LogView.model_validate(line) for line in lines], lambda view: view.id)


@router.post("/jobs/{id}/cancel")
def cancel_job(job: SubmitJob, service: ServiceDep) -> JobView:
    """Results so far are kept. A job that has ended stays as it is."""
    return _view(service, lifecycle.cancel_job(service, job.id))


@router.post("/jobs/{id}/retry")
def retry_job(job: SubmitJob, service: ServiceDep) -> JobView:
    """Runs the tasks of a failed or cancelled job that were not done."""
    return _view(service, lifecycle.retry_job(service, job.id))
