"""Turning a job into tasks: one for each benchmark folder and each device model that can take it."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import insert
from sqlalchemy.orm import Session

from kernwatch.reports.backends import Backend
from kernwatch.reports.models import Device, Gap, clip
from kernwatch.service.context import Service
from kernwatch.service.jobs.availability import Provider, is_online, is_reliable, may_take
from kernwatch.service.jobs.compatibility import newer_option, protocol_for
from kernwatch.service.jobs.device_names import as_registered
from kernwatch.service.jobs.pools import awaits_a_pool, explain, former_devices, new_pools_for
from kernwatch.service.jobs.requests import JobRequest
from kernwatch.service.jobs.results import store_gaps
from kernwatch.service.jobs.sources import JobSources
from kernwatch.service.store.tables import Job, Pool, Task, now
from kernwatch.workers.protocol import FIRST_PROTOCOL

DeviceModel = tuple[Backend, str]

OFFLINE = "The device is offline."


def _novelty(job: Job, request: JobRequest) -> str | None:
    return newer_option(request.options) or job.sources.get("novelty")


def _upgrade(job: Job, request: JobRequest) -> str:
    return f"The job uses {_novelty(job, request)}, which needs a newer worker. Upgrade kernwatch on the device's host."


def _able(workers: Iterable[Provider], job: Job, request: JobRequest, protocol: int) -> list[Provider]:
    return [worker for worker in workers if may_take(worker, job.project_id, job.trusted, request.labels, protocol)]


def _models(workers: Iterable[Provider], request: JobRequest) -> list[DeviceModel]:
    return _wanted((device for worker in workers for device in worker.devices), request)


def _wanted(offered: Iterable[dict[str, Any]], request: JobRequest) -> list[DeviceModel]:
    """A request may call a device by its model's name, or by the one that its driver gives it today."""
    devices = {
        (device["backend"], device["name"], called["name"]): called
        for device in offered
        for called in (device, as_registered(device))
    }
    return sorted({key[:2] for key, device in devices.items() if request.wants(Device.model_validate(device))})


def queue_tasks(service: Service, session: Session, job: Job, workers: Sequence[Provider]) -> None:
    """Queues the job's tasks or says why it waits: for a device, or to learn a pool's. The caller holds its lock."""
    request = JobRequest.model_validate(job.request)
    protocol = protocol_for(_novelty(job, request))
    models = _models(filter(is_online, _able(workers, job, request, protocol)), request)
    awaited = awaits_a_pool(job, request, workers)
    if awaited or not models:
        # Time in a scheduler's queue does not count towards the limit on waiting.
        job.waiting_since = now() if awaited else job.waiting_since or now()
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


def _missing_devices(
    job: Job, request: JobRequest, served: list[DeviceModel], workers: Sequence[Provider]
) -> list[Gap]:
    of_any_age = _able(workers, job, request, FIRST_PROTOCOL)
    known, online = _models(of_any_age, request), _models(filter(is_online, of_any_age), request)
    new_pools = new_pools_for(job, request, workers)
    pools = [pool for pool in of_any_age if isinstance(pool, Pool) and pool.proven]
    return [
        *(Gap(reason=f"A pool's devices were left out. {explain([pool])}") for pool in new_pools),
        *(
            Gap(reason=f"The newest worker of pool {pool.name} lacked the device.", backend=model[0], device=model[1])
            for pool in pools
            for model in _wanted(former_devices(pool), request)
            if model not in known
        ),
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


def why_no_device(job: Job, workers: Sequence[Provider]) -> str:
    request = JobRequest.model_validate(job.request)
    new_pools = new_pools_for(job, request, workers)
    able = _able(workers, job, request, FIRST_PROTOCOL)
    offline = [pool for pool in able if isinstance(pool, Pool) and not is_online(pool) and _models([pool], request)]
    if pools := [*filter(is_reliable, new_pools)] or new_pools + offline:
        return explain(pools)
    online = [worker for worker in workers if is_online(worker) and worker.project_id in (None, job.project_id)]
    ruled_out = [pool for pool in online if isinstance(pool, Pool) and not pool.proven]
    notes = (f"Pool {pool.name} is for other devices, backends or labels." for pool in ruled_out[:10])
    return " ".join([_why_no_worker(job, request, [one for one in online if one not in ruled_out]), *notes])


def _why_no_worker(job: Job, request: JobRequest, online: list[Provider]) -> str:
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
