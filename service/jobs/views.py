"""Jobs, tasks, logs and workers as the API and the dashboard show them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session

from kernwatch.reports.backends import Backend
from kernwatch.reports.models import Device
from kernwatch.service.access.tokens import Caller
from kernwatch.service.errors import NotFoundError
from kernwatch.service.jobs.availability import is_online, known_pools, still_counts
from kernwatch.service.jobs.pools import NEEDS, Needs, explain, serves
from kernwatch.service.store.tables import Attempt, Job, Project, Purpose, State, Task, Worker
from kernwatch.service.web.bodies import View
from kernwatch.workers.protocol import TaskProgress
from kernwatch.workers.task import Options


class JobProgress(View):
    """Counts of tasks."""

    total: int
    queued: int = 0
    running: int = 0
    done: int = 0
    failed: int = 0
    cancelled: int = 0


class JobView(View):
    id: int
    project: str
    state: State
    message: str | None
    """Why it waits, failed or was cancelled."""
    purpose: Purpose
    head: str
    head_subject: str
    base: str | None
    base_subject: str
    backends: Sequence[Backend] = ()
    devices: Sequence[str] = ()
    labels: Sequence[str] = ()
    options: Options = Options()
    priority: int
    trusted: bool
    progress: JobProgress
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None


class TaskView(View):
    id: int
    folder: str
    backend: Backend
    device: str
    state: State
    message: str | None
    progress: TaskProgress | None
    attempts: int = 0
    worker: str | None = None
    """The name of the last one that had it."""


class LogView(View):
    id: int
    task_id: int | None
    at: datetime
    text: str


class WorkerView(View):
    id: str
    name: str
    version: str
    protocol: int
    """A worker of protocol 1 gets only the jobs that its release can do right."""
    labels: list[str]
    sandboxed: bool
    devices: list[Device]
    seen_at: datetime
    online: bool = False
    draining: bool = False
    """It finishes its tasks, and gets no new ones."""
    busy: Sequence[str] = ()
    """The pieces of hardware that have a task."""
    pool: str | None = None
    """The one that it was started for. It is listed only while it is online."""


def job_views(session: Session, jobs: Sequence[Job]) -> list[JobView]:
    names = select(Project.id, Project.name).where(Project.id.in_({job.project_id for job in jobs}))
    projects = dict(session.execute(names).all())
    groups = Task.job_id, Task.state, Task.device
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    offline: dict[int, set[str]] = defaultdict(set)
    for job_id, state, device, count, stranded in session.execute(
        select(*groups, func.count(), func.count(Task.stranded_since))
        .where(Task.job_id.in_([job.id for job in jobs]))
        .group_by(*groups)
    ):
        counts[job_id][state] += count
        if stranded:
            offline[job_id].add(device)
    stalled = [id for id, count in counts.items() if count["queued"] and (offline[id] or not count["running"])]
    reasons = _pools_reasons(session, stalled)

    def view(job: Job) -> JobView:
        if job.project_id not in projects:
            raise NotFoundError(f"The project of job {job.id} has just been removed.")
        fields = {name: getattr(job, name) for name in JobView.model_fields if hasattr(job, name)}
        fields |= {"project": projects[job.project_id], "progress": {"total": job.task_count, **counts[job.id]}}
        if offline[job.id]:
            devices = "; ".join(sorted(offline[job.id]))
            waiting = f"Waiting for a device that went offline, or was drained: {devices}."
            fields["message"] = f"{waiting} {reasons.get(job.id, '')}".strip()
        elif job.id in reasons:
            fields["message"] = f"Waiting for a worker. {reasons[job.id]}"
        return JobView.model_validate(job.request | fields)

    return [view(job) for job in jobs]


def _pools_reasons(session: Session, job_ids: list[int]) -> dict[int, str]:
    """By job, what the pools that could take its queued tasks have to say."""
    pools = [pool for pool in known_pools(session) if pool.message or not is_online(pool)] if job_ids else []
    if not pools:
        return {}
    kinds: dict[int, list[Needs]] = defaultdict(list)
    queued = select(Task.job_id, *NEEDS).where(Task.job_id.in_(job_ids), Task.state == "queued").distinct()
    for job_id, *needs in session.execute(queued):
        kinds[job_id].append(Needs._make(needs))
    reasons = {id: explain(pool for pool in pools if any(serves(pool, one) for one in kinds[id])) for id in kinds}
    return {id: reason for id, reason in reasons.items() if reason}


def task_views(session: Session, tasks: Sequence[Task]) -> list[TaskView]:
    views = {task.id: TaskView.model_validate(task) for task in tasks}
    attempts = select(Attempt.task_id, Attempt.worker_name).where(Attempt.task_id.in_(views))
    for task_id, worker in session.execute(attempts.order_by(Attempt.started_at)):
        views[task_id].attempts += 1
        views[task_id].worker = worker
    return list(views.values())


def visible_workers(caller: Caller) -> Select[Worker]:
    """A worker that is limited to a private project is as private as that."""
    readable = select(Project.id).where(caller.readable())
    return select(Worker).where(Worker.project_id.is_(None) | Worker.project_id.in_(readable), still_counts())


def worker_views(session: Session, workers: Sequence[Worker]) -> list[WorkerView]:
    busy = defaultdict(list)
    for worker_id, hardware in session.execute(
        select(Attempt.worker_id, Attempt.hardware).where(Attempt.outcome == "running")
    ):
        busy[worker_id].append(hardware)
    return [
        WorkerView.model_validate(worker).model_copy(update={"online": is_online(worker), "busy": busy[worker.id]})
        for worker in workers
    ]
