"""A worker asks for a task, and gets an attempt at the most urgent one that it may take."""

import json
from collections.abc import Hashable
from dataclasses import dataclass
from uuid import uuid4

from sqlalchemy import and_, or_, select
from sqlalchemy.orm import Session

from kernwatch.service.access.tokens import Caller
from kernwatch.service.context import Service
from kernwatch.service.errors import InvalidError
from kernwatch.service.fleet.attempts import end_attempt
from kernwatch.service.jobs.availability import lock_worker, online_until
from kernwatch.service.jobs.device_names import as_registered
from kernwatch.service.jobs.lifecycle import log, start_job
from kernwatch.service.store.locks import lock_job, lock_task
from kernwatch.service.store.tables import Attempt, Job, Project, Task, Worker, now
from kernwatch.workers.protocol import Assignment


@dataclass(frozen=True)
class Claimed:
    assignment: Assignment | None = None
    abilities: Hashable | None = None
    """With no assignment: equal for all claims that could take the same tasks, or null if waiting is pointless."""


def claim_task(service: Service, caller: Caller, worker_id: str, hardware: str, *, first_look: bool) -> Claimed:
    with service.database.write() as session:
        worker = lock_worker(session, caller, worker_id)
        devices = {(each["backend"], each["name"]): each for each in worker.devices if each["hardware"] == hardware}
        if not devices:
            raise InvalidError(f"Worker {worker_id} registered no device on the hardware {hardware!r}.")
        if first_look:
            worker.seen_at, worker.online_until = now(), online_until(service)

        busy = Attempt.outcome == "running", Attempt.worker_id == worker_id, Attempt.hardware == hardware
        if attempt := session.scalar(select(Attempt).where(*busy)):
            if attempt.heard and not first_look:
                return Claimed()  # The worker gave up on this poll and was served by a later one.
            task = lock_task(session, attempt)
            if task and attempt.outcome == "running" and not attempt.heard:
                attempt.expires_at = now(service.settings.lease_s)
                return Claimed(_assignment(session, session.get_one(Job, task.job_id), task, attempt))
            if task and attempt.outcome == "running":
                end_attempt(service, session, task, attempt, "lost", "The worker dropped the task.")
                return Claimed()

        if worker.draining:
            return Claimed(None, (worker_id, hardware))
        conditions = [Task.state == "queued", Task.protocol <= worker.protocol]
        conditions.append(Task.labels.in_(_label_sets(session, worker)))
        conditions.append(or_(*(and_(Task.backend == backend, Task.device == name) for backend, name in devices)))
        if not worker.sandboxed:
            conditions.append(Task.trusted.is_(True))
        if worker.project_id is not None:
            conditions.append(Task.project_id == worker.project_id)
        first = select(Task).where(*conditions).order_by(Task.rank, Task.id).limit(1)
        found = session.scalar(first.with_for_update(skip_locked=True, key_share=True))
        if found is None:
            limits = frozenset(worker.labels), worker.sandboxed, worker.project_id, worker.protocol
            return Claimed(None, (frozenset(devices), limits))

        job = lock_job(session, found.job_id)
        if job.state == "queued":
            start_job(service, session, job)
        found.state, found.stranded_since, found.message = "running", None, None
        attempt = Attempt(
            id=uuid4().hex,
            task_id=found.id,
            token_id=worker.token_id,
            worker_id=worker_id,
            worker_name=worker.name,
            hardware=hardware,
            device=devices[found.backend, found.device],
            expires_at=now(service.settings.lease_s),
        )
        session.add(attempt)
        log(session, job, f"{found.title}: started on {worker.name}.", found.id)
        return Claimed(_assignment(session, job, found, attempt))


def _label_sets(session: Session, worker: Worker) -> list[str]:
    """The sets of labels, among those that queued tasks ask for, that the worker has."""
    asked = select(Task.labels).where(Task.state == "queued", Task.labels != "[]").distinct()
    candidates = session.scalars(asked) if worker.labels else ()
    return ["[]", *(labels for labels in candidates if set(json.loads(labels)) <= set(worker.labels))]


def _assignment(session: Session, job: Job, task: Task, attempt: Attempt) -> Assignment:
    assert job.deadline is not None
    return Assignment.model_validate(
        {
            "attempt": attempt.id,
            "job": job.id,
            "project": session.get_one(Project, job.project_id).name,
            "device": as_registered(attempt.device),
            "folders": task.folders,
            "head": job.sources["head"],
            "base": job.sources["base"],
            "options": job.request["options"],
            "share": 1 / job.task_count,
            "trusted": job.trusted,
            "time_limit_s": max((job.deadline - now()).total_seconds(), 0),
        }
    )
