"""What a pool means to a job: a worker that is always there, once one of its workers has shown its devices."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from kernwatch.reports.backends import Backend
from kernwatch.reports.models import clip
from kernwatch.service.jobs.availability import EXPECTED_FOR_S, Provider, is_online, is_reliable, may_take
from kernwatch.service.jobs.requests import JobRequest
from kernwatch.service.store.tables import Job, Pool, Task, now
from kernwatch.workers.protocol import FIRST_PROTOCOL
from kernwatch.workers.task import names_device


class Needs(NamedTuple):
    """What decides who can take a task."""

    project_id: int
    trusted: bool
    labels: str
    protocol: int
    backend: Backend
    device: str


NEEDS = Task.project_id, Task.trusted, Task.labels, Task.protocol, Task.backend, Task.device


def former_devices(pool: Pool) -> list[dict[str, Any]]:
    return [device for device in pool.former if device["lost_at"] > now(-EXPECTED_FOR_S).timestamp()]


def has_device(devices: Iterable[dict[str, Any]], backend: str, name: str) -> bool:
    return any((device["backend"], device["name"]) == (backend, name) for device in devices)


def serves(provider: Provider, needs: Needs) -> bool:
    """A pool keeps the tasks of a device that its latest worker lacked, since the next one may have it again."""
    devices = provider.devices + (former_devices(provider) if isinstance(provider, Pool) else [])
    return has_device(devices, needs.backend, needs.device) and may_take(
        provider, needs.project_id, needs.trusted, json.loads(needs.labels), needs.protocol
    )


def new_pools_for(job: Job, request: JobRequest, providers: Iterable[Provider]) -> list[Pool]:
    """The pools whose devices are not known yet, and whose own description does not rule the job out."""
    backends = {"command"} if request.options.suite else set(request.backends)
    return [
        pool
        for pool in providers
        if isinstance(pool, Pool) and not pool.proven
        if may_take(pool, job.project_id, job.trusted, request.labels, FIRST_PROTOCOL)
        if not (backends and pool.backends and backends.isdisjoint(pool.backends))
        if not (request.devices and pool.patterns)
        or any(_may_agree(asked, offered) for asked in request.devices for offered in pool.patterns)
    ]


def awaits_a_pool(job: Job, request: JobRequest, providers: Iterable[Provider]) -> bool:
    return any(map(is_reliable, new_pools_for(job, request, providers)))


def _may_agree(one: str, other: str) -> bool:
    """On some device's name. Of two globs, that cannot be told without the name."""
    return names_device(one, other) or names_device(other, one) or any(sign in one + other for sign in "*?[")


def explain(pools: Iterable[Pool]) -> str:
    """Why each has no worker for the task, in its scheduler's words where it gave any."""
    return clip(" ".join(f"Pool {pool.name}: {_reason(pool)}" for pool in pools), 2000)


def _reason(pool: Pool) -> str:
    if not is_online(pool):
        return "Its autoscaler is offline."
    return pool.message or ("It is failing." if pool.failing else "No worker has started yet.")
