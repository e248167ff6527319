"""A job's life: submitted, started, and ended as done, failed or cancelled. `store.locks` has the order of locks."""

from collections.abc import Callable, Mapping
from typing import Any

from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Session

from kernwatch.reports.models import Gap, clip
from kernwatch.service.access.projects import permitted
from kernwatch.service.access.tokens import Caller
from kernwatch.service.calls.durable import RetryLaterError, defer, durable
from kernwatch.service.context import Service
from kernwatch.service.errors import ConflictError, TooManyError
from kernwatch.service.jobs.availability import known_providers
from kernwatch.service.jobs.queueing import queue_tasks
from kernwatch.service.jobs.requests import DEFAULT_PRIORITY, JobRequest
from kernwatch.service.jobs.results import store_gaps
from kernwatch.service.jobs.sources import describe_sources
from kernwatch.service.store.database import insert
from kernwatch.service.store.locks import lock_job, lock_tasks_and_jobs
from kernwatch.service.store.tables import OPEN, Attempt, GapRow, Job, LogRow, Project, Purpose, Role, State, Task, now
from kernwatch.workers.task import Folders


def submit_job(
    service: Service,
    project: Project,
    request: JobRequest,
    *,
    purpose: Purpose = "manual",
    context: Mapping[str, Any] | None = None,
    alongside: Callable[[Session, Job], None] | None = None,
) -> Job:
    """Runs git and then its own transaction. `context` is JSON that is kept on the job for the caller.

    `alongside` is called inside that transaction, so that its rows commit with the job. It is not called for a job that
    the idempotency key found.
    """
    if earlier := _submitted_before(service, project, request):
        return earlier
    if purpose == "manual":
        service.submissions.check(project.name)
        service.submissions.count(project.name)
    _check_backlog(service, project)
    mirror = service.mirror(project)
    head, *base = mirror.resolve_all(*filter(None, [request.head, request.base]))
    sources = describe_sources(service, project, head, next(iter(base), None), request.options)
    if request.options.suite:
        at_the_root = Folders(head=".", base=sources.base and ".")
        sources = sources.model_copy(update={"benchmarks": [at_the_root]})
    values = {
        "project_id": project.id,
        "purpose": purpose,
        "head": sources.head.commit,
        "head_subject": mirror.commit(sources.head.commit).subject,
        "base": sources.base and sources.base.commit,
        "base_subject": mirror.commit(sources.base.commit).subject if sources.base else "",
        "priority": DEFAULT_PRIORITY[purpose] if request.priority is None else request.priority,
        "trusted": request.trusted,
        "idempotency_key": request.idempotency_key,
        "request": request.model_dump(mode="json"),
        "sources": sources.model_dump(mode="json"),
        "context": dict(context or {}),
    }
    with service.database.write() as session:
        job: Job | None = session.scalar(insert(session, Job).values(values).on_conflict_do_nothing().returning(Job))
        if job is not None:
            _queue_or_fail(service, session, job)
            if alongside is not None:
                alongside(session, job)
            return job
    return submit_job(service, project, request)  # The same key arrived meanwhile.


def _submitted_before(service: Service, project: Project, request: JobRequest) -> Job | None:
    if request.idempotency_key is None:
        return None
    with service.database.read() as session:
        job = session.scalar(
            select(Job).where(Job.project_id == project.id, Job.idempotency_key == request.idempotency_key)
        )
    # The service's own keys already say what they stand for, while their settings may change between two tries.
    if job is not None and job.purpose == "manual" and JobRequest.model_validate(job.request) != request:
        raise ConflictError(
            f"The idempotency key {request.idempotency_key!r} was used for job {job.id}, which differs."
        )
    return job


def _check_backlog(service: Service, project: Project) -> None:
    with service.database.read() as session:
        count = session.execute(
            select(func.count()).where(Job.state.in_(OPEN), Job.project_id == project.id)
        ).scalar_one()
    if count >= service.settings.max_open_jobs:
        raise TooManyError(f"Project {project.name!r} has {count:,} unfinished jobs. Wait for some, or cancel them.")


def _queue_or_fail(service: Service, session: Session, job: Job) -> None:
    if job.sources["benchmarks"]:
        queue_tasks(service, session, job, known_providers(session))
    else:
        where = f" under {', '.join(job.sources['paths'])}" if job.sources["paths"] else ""
        stop_job(service, session, job.id, "failed", clip(f"Commit {job.head[:10]} has no bench.py{where}."))


def queue_waiting_jobs(service: Service) -> None:
    with service.database.read() as session:
        waiting = select(Job.id).where(Job.state == "queued", Job.waiting_since.is_not(None)).order_by(Job.id)
        job_ids = session.scalars(waiting).all()
        workers = known_providers(session) if job_ids else []
    for job_id in job_ids:
        with service.database.write() as session:
            job = lock_job(session, job_id)
            if job.waiting_since is not None:
                queue_tasks(service, session, job, workers)


def find_job(session: Session, job_id: int, caller: Caller, role: Role = "read") -> Job:
    job = session.get(Job, job_id)
    permitted(session.get(Project, job.project_id) if job else None, caller, role, f"There is no job {job_id}.")
    assert job is not None
    return job


def log(session: Session, job: Job, text: str, task_id: int | None = None) -> None:
    """The caller holds the job's lock, so ids are committed in order and a reader's cursor skips none."""
    session.add(LogRow(job_id=job.id, task_id=task_id, text=clip(text)))


def start_job(service: Service, session: Session, job: Job) -> None:
    limit_s = job.request.get("time_limit_s") or service.settings.job_time_limit_s
    job.state, job.started_at, job.deadline = "running", now(), now(limit_s)
    defer(service, session, enforce_time_limit, job.id, job.deadline.isoformat(), delay_s=limit_s)


@durable("jobs.enforce_time_limit")
def enforce_time_limit(service: Service, job_id: int, deadline: str) -> None:
    with service.database.write() as session:
        job = session.get(Job, job_id)
        # A retried job has a new deadline, with a timer of its own.
        if job is None or job.started_at is None or job.deadline is None or job.deadline.isoformat() != deadline:
            return
        if job.deadline > now():
            raise RetryLaterError((job.deadline - now()).total_seconds())
        limit_s = round((job.deadline - job.started_at).total_seconds(), 1)
        stop_job(service, session, job_id, "failed", f"The job ran past its time limit of {limit_s:g} s.")


def end_job_if_complete(service: Service, session: Session, job: Job) -> None:
    """The caller holds the job's lock, so of two tasks that end together the second sees the first."""
    tasks = select(Task.id).where(Task.job_id == job.id)
    if job.state not in OPEN or session.scalar(tasks.where(Task.state.in_(OPEN)).limit(1)):
        return
    failed = session.scalars(
        select(Task.message).where(Task.job_id == job.id, Task.state == "failed").order_by(Task.id)
    ).all()
    if failed:
        _end(service, session, job, "failed", clip(f"{len(failed)} of {job.task_count} tasks failed. {failed[0]}"))
    else:
        _end(service, session, job, "done", None)


def stop_job(service: Service, session: Session, job_id: int, state: State, message: str) -> Job:
    """Ends a job early, keeping its results so far. One that has ended stays as it is."""
    unfinished = Task.job_id == job_id, Task.state.in_(OPEN)
    lock_tasks_and_jobs(session, Job.id == job_id)
    job = lock_job(session, job_id)
    if job.state not in OPEN:
        return job
    running = Attempt.outcome == "running", Attempt.task_id.in_(select(Task.id).where(*unfinished))
    session.execute(update(Attempt).where(*running).values(outcome="stopped"))
    count = session.scalar(select(func.count()).where(*unfinished))
    session.execute(update(Task).where(*unfinished).values(state=state, message=message, stranded_since=None))
    reason = f"{message} {count} of {job.task_count} tasks did not finish." if count else message
    store_gaps(session, job_id, [Gap(reason=clip(reason))], transient=True)
    _end(service, session, job, state, message)
    return job


def _end(service: Service, session: Session, job: Job, state: State, message: str | None) -> None:
    job.state, job.message, job.ended_at, job.waiting_since = state, message, now(), None
    log(session, job, f"Job {state}. {message or ''}".strip())
    for function in service.on_job_end:
        defer(service, session, function, job.id)


def cancel_job(service: Service, job_id: int, reason: str = "Cancelled on request.") -> Job:
    """Runs its own transaction. A job that has ended stays as it is."""
    with service.database.write() as session:
        return stop_job(service, session, job_id, "cancelled", clip(reason))


def retry_job(service: Service, job_id: int) -> Job:
    """Reopens a failed or cancelled job and runs the tasks that were not done. Runs its own transaction."""
    with service.database.write() as session:
        lock_tasks_and_jobs(session, Job.id == job_id)
        job = lock_job(session, job_id)
        if job.state not in ("failed", "cancelled"):
            raise ConflictError(f"Job {job_id} is {job.state}. Only a failed or cancelled job can be retried.")
        job.state, job.message = "queued", None
        job.started_at = job.deadline = job.ended_at = None
        session.execute(delete(GapRow).where(GapRow.job_id == job_id, GapRow.transient))
        session.execute(
            update(Task)
            .where(Task.job_id == job_id, Task.state != "done")
            .values(state="queued", message=None, losses=0, progress=None)
        )
        log(session, job, "Retried.")
        if job.task_count:
            service.wakeups.announce(session)
        else:
            _queue_or_fail(service, session, job)
        return job
