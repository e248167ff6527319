"""Turning a job into tasks: one for each benchmark folder and each device model that can take it."""

import json
from collections.abc import Iterable, Sequence

from sqlalchemy import insert
from sqlalchemy.orm import Session

from kernwatch.reports.backends import Backend
from kernwatch.reports.models import Device, Gap, clip
from kernwatch.service.context import Service
from kernwatch.service.jobs.availability import is_online, may_take
from kernwatch.service.jobs.compatibility import newer_option, protocol_for
from kernwatch.service.jobs.device_names import as_registered
from kernwatch.service.jobs.requests import JobRequest
from kernwatch.service.jobs.results import store_gaps
from kernwatch.service.jobs.sources import JobSources
from kernwatch.service.store.tables import Job, Task, Worker, now
from kernwatch.workers.protocol import FIRST_PROTOCOL

DeviceModel = tuple[Backend, str]

OFFLINE = "The device is offline."


def _novelty(job: Job, request: JobRequest) -> str | None:
    return newer_option(request.options) or job.sources.get("novelty")


def _upgrade(job: Job, request: JobRequest) -> str:
    return f"The job uses {_novelty(job, request)}, which needs a newer worker. Upgrade kernwatch on the device's host."


def _able(workers: Iterable[Worker], job: Job, request: JobRequest, protocol: int) -> list[Worker]:
    return [worker for worker in workers if may_take(worker, job.project_id, job.trusted, request.labels, protocol)]


def _models(workers: Iterable[Worker], request: JobRequest) -> list[DeviceModel]:
    """A request may call a device by its pool's name, or by the one that its driver gives it today."""
    devices = {
        (device["backend"], device["name"], called["name"]): called
        for worker in workers
        for device in worker.devices
        for called in (device, as_registered(device))
    }
    return sorted({key[:2] for key, device in devices.items() if request.wants(Device.model_validate(device))})


def queue_tasks(service: Service, session: Session, job: Job, workers: Sequence[Worker]) -> None:
    """Queues the job's tasks or, if no online device matches, says why it waits. The caller holds the job's lock."""
    request = JobRequest.model_validate(job.request)
    protocol = protocol_for(_novelty(job, request))
    models = _models(filter(is_online, _able(workers, job, request, protocol)), request)
    if not models:
        job.waiting_since = job.waiting_since or now()
        job.message = f"Waiting for a device. {why_no_device(job, workers)}"
        return

    shared = {
        "job_id": job.id,
        "project_id": job.project_id,
        "rank": -job.priority,
        "trusted": job.trusted,
        "labels": json.dumps(sorted(set(request.labels))),
        "protocol": protocol,
    }
    tasks = [
        {"folder": folders.path, "folders": folders.model_dump(), "backend": backend, "device": name, **shared}
        for folders in JobSources.model_validate(job.sources).benchmarks
        for backend, name in models
    ]
    session.execute(insert(Task), tasks)
    job.task_count, job.waiting_since, job.message = len(tasks), None, None
    store_gaps(session, job.id, _missing_devices(job, request, models, workers))
    service.wakeups.announce(session)


def _missing_devices(job: Job, request: JobRequest, served: list[DeviceModel], workers: Sequence[Worker]) -> list[Gap]:
    of_any_age = _able(workers, job, request, FIRST_PROTOCOL)
    known, online = _models(of_any_age, request), _models(filter(is_online, of_any_age), request)
    return [
        *(
            Gap(reason=_upgrade(job, request) if model in online else OFFLINE, backend=model[0], device=model[1])
            for model in known
            if model not in served
        ),
        *(
            Gap(reason=f"No worker that can take this job has a {backend} device.", backend=backend)
            for backend in request.backends
            if all(backend != other for other, _ in known)
        ),
        *(
            Gap(reason=f"No worker that can take this job has a device matching {pattern!r}.")
            for pattern in request.devices
            if not _models(of_any_age, request.model_copy(update={"devices": [pattern]}))
        ),
    ]


def why_no_device(job: Job, workers: Sequence[Worker]) -> str:
    request = JobRequest.model_validate(job.request)
    online = [worker for worker in workers if is_online(worker) and worker.project_id in (None, job.project_id)]
    if not online:
        return "No worker is online: start one with `kernwatch worker --server URL`."
    if not (online := [worker for worker in online if not worker.draining]):
        return "Every online worker is drained. An admin can resume one."
    labelled = [worker for worker in online if set(request.labels) <= set(worker.labels)]
    if not labelled:
        return clip(f"No online worker has the labels {', '.join(request.labels)}.", 2000)
    if _novelty(job, request) and _models(_able(labelled, job, request, FIRST_PROTOCOL), request):
        return _upgrade(job, request)
    if _models(labelled, request):
        return "The job is untrusted, and no online worker with a matching device has a sandbox."
    wanted = " matching ".join(filter(None, [" or ".join(request.backends), " or ".join(request.devices)]))
    present = sorted({f"{device['backend']} on {device['name']}" for worker in labelled for device in worker.devices})
    return clip(f"No online device is {wanted or 'usable'}. Online: {'; '.join(present) or 'none'}.", 2000)
