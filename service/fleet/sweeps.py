"""Noticing what did not happen: attempts that fell silent, and work that no device came for."""

from sqlalchemy import delete, select, update

from kernwatch.service.calls.durable import durable
from kernwatch.service.context import Service
from kernwatch.service.fleet.attempts import end_attempt, fail_task
from kernwatch.service.fleet.replicas import was_down
from kernwatch.service.jobs.availability import is_reliable, known_pools, known_providers
from kernwatch.service.jobs.lifecycle import queue_waiting_jobs, stop_job
from kernwatch.service.jobs.pools import NEEDS, Needs, awaits_a_pool, explain, serves
from kernwatch.service.jobs.queueing import why_no_device
from kernwatch.service.jobs.requests import JobRequest
from kernwatch.service.store.locks import lock_job, lock_task
from kernwatch.service.store.tables import Attempt, Job, Pool, Task, Worker, now

WORKER_KEPT_S = 30 * 86_400


@durable("jobs.sweep")
def sweep(service: Service) -> None:
    with service.database.read() as session:
        if was_down(service, session):
            return
    _expire_attempts(service)
    queue_waiting_jobs(service)
    _fail_waiting_jobs(service)
    _mark_stranded_tasks(service)
    _fail_stranded_tasks(service)


@durable("fleet.forget_workers")
def forget_workers(service: Service) -> None:
    with service.database.write() as session:
        session.execute(delete(Worker).where(Worker.seen_at < now(-WORKER_KEPT_S)))
        session.execute(delete(Pool).where(Pool.seen_at < now(-WORKER_KEPT_S)))


def _expire_attempts(service: Service) -> None:
    with service.database.read() as session:
        silent = select(Attempt.id).where(Attempt.outcome == "running", Attempt.expires_at < now())
        attempt_ids = session.scalars(silent).all()
    for attempt_id in attempt_ids:
        with service.database.write() as session:
            if not (attempt := session.get(Attempt, attempt_id)) or not (task := lock_task(session, attempt)):
                continue
            if attempt.outcome == "running" and attempt.expires_at < now():
                reason = f"The worker was silent for {service.settings.lease_s:g} s."
                end_attempt(service, session, task, attempt, "lost", reason)


def _fail_waiting_jobs(service: Service) -> None:
    wait_s = service.settings.device_wait_s
    with service.database.read() as session:
        job_ids = session.scalars(select(Job.id).where(Job.state == "queued", Job.waiting_since < now(-wait_s))).all()
    for job_id in job_ids:
        with service.database.write() as session:
            job = lock_job(session, job_id)  # While it waits, it has no tasks to lock first.
            providers, request = known_providers(session), JobRequest.model_validate(job.request)
            if job.waiting_since is not None and not awaits_a_pool(job, request, providers):
                reason = why_no_device(job, providers)
                stop_job(service, session, job_id, "failed", f"No device took the job within {wait_s:g} s. {reason}")


def _mark_stranded_tasks(service: Service) -> None:
    """Looks at each kind of queued task once, however many of it there are."""
    columns = *NEEDS, Task.stranded_since.is_not(None)
    with service.database.read() as session:
        kinds = session.execute(select(*columns).where(Task.state == "queued").distinct()).all()
        reliable = list(filter(is_reliable, known_providers(session))) if kinds else []
    for kind in kinds:
        *needs, marked = kind
        stranded = not any(serves(provider, Needs._make(needs)) for provider in reliable)
        if stranded != marked:
            alike = (column == value for column, value in zip(columns, kind, strict=True))
            tasks = select(Task.id).where(Task.state == "queued", *alike).with_for_update(skip_locked=True)
            with service.database.write() as session:
                session.execute(
                    update(Task).where(Task.id.in_(tasks)).values(stranded_since=now() if stranded else None)
                )


def _fail_stranded_tasks(service: Service) -> None:
    wait_s = service.settings.device_wait_s
    overdue = select(Task).where(Task.state == "queued", Task.stranded_since < now(-wait_s)).limit(1)
    while True:
        with service.database.write() as session:
            task = session.scalar(overdue.with_for_update(skip_locked=True, key_share=True))
            if task is None:
                return
            needs = Needs(*(getattr(task, name) for name in Needs._fields))
            pools = explain(pool for pool in known_pools(session) if serves(pool, needs))
            reason = f"The device went offline, and was not back within {wait_s:g} s. {pools}"
            fail_task(service, session, task, reason.strip())
