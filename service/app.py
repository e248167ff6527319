"""The web app, and the registry of everything that it serves and runs."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import APIRouter, FastAPI
from fastapi.concurrency import contextmanager_in_threadpool
from sqlalchemy import select

from kernwatch.service.access.tokens import install_admin_token
from kernwatch.service.api import (
    alerts,
    bisections,
    branches,
    compare,
    export,
    imports,
    jobs,
    pools,
    projects,
    pulls,
    series,
    tokens,
    workers,
)
from kernwatch.service.api.dependencies import ServiceDep
from kernwatch.service.calls import workflows
from kernwatch.service.calls.durable import Periodic
from kernwatch.service.context import Service, open_service
from kernwatch.service.fleet import demand, sweeps
from kernwatch.service.fleet.replicas import run_replica
from kernwatch.service.forges.github.webhooks import MAX_DELIVERY_BYTES
from kernwatch.service.history import job_results, polling
from kernwatch.service.history.resealing import reseal_secrets
from kernwatch.service.history.series import pruning
from kernwatch.service.jobs.old_logs import prune_logs
from kernwatch.service.pulls import events, links, publishing
from kernwatch.service.settings import Settings
from kernwatch.service.store.tables import Project
from kernwatch.service.web.metrics import add_metrics
from kernwatch.service.web.refusals import Refusal, RequestLimits, add_refusals
from kernwatch.workers import protocol

API = "/api/v1"

ROUTERS: list[APIRouter] = [
    projects.router,
    tokens.router,
    jobs.router,
    workers.router,
    pools.router,
    branches.router,
    series.router,
    alerts.router,
    bisections.router,
    compare.router,
    imports.router,
    export.router,
    pulls.router,
]

# Durable functions of (service, job id), called each time a job becomes done, failed or cancelled.
ON_JOB_END: list[Callable[[Service, int], None]] = [job_results.job_finished, publishing.job_ended]

PERIODIC: list[Periodic] = [
    Periodic(sweeps.sweep, every_s=lambda settings: settings.lease_s / 6),
    Periodic(sweeps.forget_workers, every_s=86_400),
    Periodic(workflows.prune_workflows, every_s=600),
    Periodic(polling.poll, every_s=lambda settings: settings.branch_poll_s),
    Periodic(pruning.prune_regularly, every_s=3600),
    Periodic(prune_logs, every_s=3600),
    Periodic(events.poll, every_s=lambda settings: settings.pull_poll_s),
]

# Each gives git configuration, such as a short-lived header, for fetching a project's repository.
GIT_CREDENTIALS: list[Callable[[Service, Project], Mapping[str, str]]] = [links.git_config]

# Paths, as regular expressions, that take a larger body than the others.
BODY_LIMITS: dict[str, int] = {
    rf"^{API}/attempts/": protocol.MAX_BODY_BYTES,
    rf"^{API}/projects/[^/]+/imports(/preview)?$": imports.MAX_FILE_BYTES,
    rf"^{API}/webhooks/": MAX_DELIVERY_BYTES,
}


def health(service: ServiceDep) -> dict[str, str]:
    """Answers 503 while the database is unreachable."""
    with service.database.read() as session:
        session.execute(select(1))
    return {"status": "ok"}


def create_app(settings: Settings) -> FastAPI:
    """Migrates the database at once. Background work runs while the app is served, for one app in a process."""
    service = open_service(settings)
    reseal_secrets(service)
    service.on_job_end = ON_JOB_END
    service.git_credentials = GIT_CREDENTIALS

    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        async with contextmanager_in_threadpool(run_replica(service, PERIODIC)):
            yield

    # The interactive pages are left out because they load their scripts from other hosts.
    app = FastAPI(
        title="kernwatch",
        version=version("kernwatch"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        responses={"4XX": {"model": Refusal, "description": "Refused, with the reason"}},
    )
    app.state.service = service
    app.state.admin_token = install_admin_token(service)
    app.state.body_limits = dict(BODY_LIMITS)
    app.add_middleware(RequestLimits, larger=app.state.body_limits)
    add_refusals(app)
    add_metrics(app, service, API, demand.waiting_by_name)
    app.get("/healthz", tags=["service"])(health)
    for router in ROUTERS:
        app.include_router(router, prefix=API)
    return app
