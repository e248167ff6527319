"""Why a job that has its tasks is not getting on, while its workers still count as online."""

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from kernwatch.reports.models import clip
from kernwatch.service.context import Service
from kernwatch.service.jobs.availability import is_online, known_workers, may_take
from kernwatch.service.store.tables import OPEN, Attempt, Job, LogRow, Task, now

# A busy worker is heard from every 2 s, and an idle one takes a new task as soon.
QUIET_S = 6


def why_waiting(service: Service, session: Session, job: Job) -> str | None:
    if job.state not in OPEN:
        return None
    lease_s = service.settings.lease_s
    running = select(Attempt).where(Attempt.outcome == "running")
    if own := session.scalars(running.join(Task).where(Task.job_id == job.id)).all():
        silent = {each.worker_name for each in own if each.expires_at < now(lease_s - QUIET_S)}
        return _about(silent, f"fell silent. A task is handed out again after {lease_s:g} s of silence.")

    queued = select(Task.backend, Task.device, Task.protocol).filter_by(job_id=job.id, state="queued").distinct()
    models = {(backend, name): protocol for backend, name, protocol in session.execute(queued)}
    busy = {(each.worker_id, each.hardware) for each in session.scalars(running)}
    able = [
        (worker.name, (worker.id, device["hardware"]) in busy)
        for worker in known_workers(session)
        for device in worker.devices
        if (protocol := models.get((device["backend"], device["name"])))
        and is_online(worker)
        and may_take(worker, job.project_id, job.trusted, job.request["labels"], protocol)
    ]
    if occupied := {name for name, is_busy in able if is_busy}:
        return _about(occupied, "must first finish other jobs' tasks.")
    latest = session.scalar(select(func.max(LogRow.at)).where(LogRow.job_id == job.id)) or job.created_at
    lost = session.scalar(select(func.count()).where(Task.job_id == job.id, Task.state == "queued", Task.losses > 0))
    if lost or latest < now(-QUIET_S):
        return _about({name for name, _ in able}, "did not ask for the next task, and may have been stopped.")
    return None


def _about(workers: set[str], what: str) -> str | None:
    names = clip(", ".join(sorted(workers)), 300)
    return f"Waiting: the worker{'s' * (len(workers) > 1)} {names} {what}" if workers else None
