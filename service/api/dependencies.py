"""What endpoints ask for by annotation. Rows that come from here are detached: open a session for anything more."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, TypeVar

from anyio import to_thread
from fastapi import Depends, Path, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from kernwatch.service.access.projects import find_project
from kernwatch.service.access.tokens import Caller, authenticate
from kernwatch.service.context import Service
from kernwatch.service.jobs.lifecycle import find_job
from kernwatch.service.store.tables import Job, Project, Role
from kernwatch.service.web.paging import RowId

T = TypeVar("T")


async def promptly(service: Service, work: Callable[[], T]) -> T:
    """Runs short database work on reserved threads.

    A git host that hangs can occupy all the ordinary ones, and heartbeats that waited behind those would lose leases.
    """
    return await to_thread.run_sync(work, limiter=service.reserved_threads)


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


ServiceDep = Annotated[Service, Depends(_service)]


async def _caller(
    request: Request,
    service: ServiceDep,
    bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
) -> Caller:
    if bearer is None:
        return Caller()
    return await promptly(service, partial(authenticate, service, bearer.credentials, request.client))


CallerDep = Annotated[Caller, Depends(_caller)]


async def _admin(caller: CallerDep) -> Caller:
    caller.require("admin")
    return caller


def _project(role: Role) -> Callable[..., Project]:
    def find(name: Annotated[str, Path()], service: ServiceDep, caller: CallerDep) -> Project:
        with service.database.read() as session:
            return find_project(session, name, caller, role)

    return find


def _job(role: Role) -> Callable[..., Job]:
    def find(id: RowId, service: ServiceDep, caller: CallerDep) -> Job:
        with service.database.read() as session:
            return find_job(session, id, caller, role)

    return find


AdminDep = Annotated[Caller, Depends(_admin)]
"""An admin of the whole service."""

# From `{name}` in the path.
ReadProject = Annotated[Project, Depends(_project("read"))]
SubmitProject = Annotated[Project, Depends(_project("submit"))]
AdminProject = Annotated[Project, Depends(_project("admin"))]

# From `{id}` in the path.
ReadJob = Annotated[Job, Depends(_job("read"))]
SubmitJob = Annotated[Job, Depends(_job("submit"))]
