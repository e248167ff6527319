"""The service's side of `kernwatch.workers.protocol`."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Request
from fastapi.responses import FileResponse

from kernwatch.service.access.tokens import Caller
from kernwatch.service.api.dependencies import AdminDep, CallerDep, ServiceDep, promptly
from kernwatch.service.errors import ConflictError, NotFoundError, ProtocolError, UnavailableError
from kernwatch.service.fleet import attempts, claims, registration
from kernwatch.service.jobs.sources import JobSources, archive
from kernwatch.service.jobs.views import WorkerView, visible_workers, worker_views
from kernwatch.service.store.tables import Job, Project, Task, Worker
from kernwatch.service.web.bodies import StrictBody
from kernwatch.service.web.paging import Page, PagingDep
from kernwatch.workers.protocol import (
    FIRST_PROTOCOL,
    PROTOCOL_VERSION,
    WORKER_ID_PATTERN,
    Ack,
    Claim,
    Findings,
    Finish,
    Heartbeat,
    Offer,
    Registration,
    Welcome,
)

router = APIRouter(tags=["workers"])

# How long a lost wake-up can delay a task.
LOOK_EVERY_S = 2


async def _worker_caller(caller: CallerDep) -> Caller:
    if not caller.has("worker"):
        caller.require("worker")
    return caller


async def _known_protocol(request: Request) -> None:
    """Before the body is validated, since another version's body may look like anything."""
    with suppress(ValueError, AttributeError, RecursionError):
        version = (await request.json()).get("protocol")
        if isinstance(version, int) and not FIRST_PROTOCOL <= version <= PROTOCOL_VERSION:
            older = "worker" if version < PROTOCOL_VERSION else "service"
            raise ProtocolError(
                f"The worker speaks protocol {version} and the service {PROTOCOL_VERSION}. Upgrade the {older}."
            )


WorkerCaller = Annotated[Caller, Depends(_worker_caller)]
Id = Annotated[str, Path(pattern=WORKER_ID_PATTERN)]


@router.get("/workers")
def list_workers(service: ServiceDep, caller: CallerDep, paging: PagingDep) -> Page[WorkerView]:
    with service.database.read() as session:
        workers = session.scalars(paging.narrow(visible_workers(caller), Worker.id)).all()
        return paging.page(worker_views(session, workers), lambda view: view.id)


@router.put("/workers/{worker}", dependencies=[Depends(_worker_caller), Depends(_known_protocol)])
def register_worker(worker: Id, body: Registration, service: ServiceDep, caller: WorkerCaller) -> Welcome:
    registration.register_worker(service, caller, worker, body)
    lease_s = service.settings.lease_s
    return Welcome(heartbeat_s=min(lease_s / 5, 2), lease_s=lease_s)


class WorkerChange(StrictBody):
    draining: bool
    """A draining worker finishes its tasks, and gets no new ones."""


@router.patch("/workers/{worker}")
def change_worker(worker: Id, change: WorkerChange, service: ServiceDep, _admin: AdminDep) -> WorkerView:
    row = registration.drain_worker(service, worker, change.draining)
    with service.database.read() as session:
        return worker_views(session, [row])[0]


@router.delete("/workers/{worker}", status_code=204)
def retire_worker(worker: Id, service: ServiceDep, caller: WorkerCaller) -> None:
    """From the worker, takes it offline. From an admin, forgets it."""
    registration.retire_worker(service, caller, worker)


@router.post("/workers/{worker}/claim")
async def claim_task(worker: Id, claim: Claim, request: Request, service: ServiceDep, caller: WorkerCaller) -> Offer:
    wakeups = service.wakeups
    if wakeups.closed:
        raise UnavailableError("This replica is stopping. Try again.")
    deadline = asyncio.get_running_loop().time() + claim.wait_s
    look = partial(claims.claim_task, service, caller, worker, claim.hardware)
    woken = wakeups.next()
    claimed = await promptly(service, partial(look, first_look=True))
    if claimed.abilities is None:
        return Offer(assignment=claimed.assignment)

    line = wakeups.line(claimed.abilities)
    try:
        async with asyncio.timeout_at(deadline):
            await line.acquire()
    except TimeoutError:
        return Offer()
    try:
        # No timeout may interrupt a look: its transaction would commit an offer that nobody hears.
        while claimed.abilities is not None and (left_s := deadline - asyncio.get_running_loop().time()) > 0:
            with suppress(TimeoutError):
                await asyncio.wait_for(woken.wait(), min(left_s, LOOK_EVERY_S))
            if wakeups.closed or await request.is_disconnected():
                break
            woken = wakeups.next()
            claimed = await promptly(service, partial(look, first_look=False))
    finally:
        line.release()
    return Offer(assignment=claimed.assignment)


@router.get("/attempts/{attempt}/sources/{digest}", response_class=FileResponse)
def get_source(attempt: Id, digest: str, service: ServiceDep, caller: WorkerCaller) -> FileResponse:
    with service.database.read() as session:
        row = attempts.find_attempt(session, caller, attempt)
        job = session.get_one(Job, session.get_one(Task, row.task_id).job_id)
        project = session.get_one(Project, job.project_id)
    if row.outcome != "running":
        raise attempts.over(row)
    sources = JobSources.model_validate(job.sources)
    for source in (sources.head, sources.base):
        if source is not None and source.digest == digest:
            file = archive(service, project, sources, source)
            return FileResponse(file, media_type="application/gzip")
    raise NotFoundError("The attempt's task has no source with this digest.")


@router.post("/attempts/{attempt}/heartbeat")
async def send_heartbeat(attempt: Id, heartbeat: Heartbeat, service: ServiceDep, caller: WorkerCaller) -> Ack:
    try:
        await promptly(service, partial(attempts.hear, service, caller, attempt, heartbeat))
    except ConflictError:
        return Ack(cancel=True)
    return Ack()


@router.post("/attempts/{attempt}/results")
async def send_results(attempt: Id, findings: Findings, service: ServiceDep, caller: WorkerCaller) -> Ack:
    await promptly(service, partial(attempts.hear, service, caller, attempt, findings))
    return Ack()


@router.post("/attempts/{attempt}/finish")
async def finish_attempt(attempt: Id, finish: Finish, service: ServiceDep, caller: WorkerCaller) -> Ack:
    await promptly(service, partial(attempts.hear, service, caller, attempt, finish))
    return Ack()
