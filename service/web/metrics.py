"""`GET /metrics` for Prometheus, and a log line for each request. No figure names a project."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from http import HTTPMethod
from typing import get_args

from fastapi import FastAPI
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.exposition import generate_latest
from prometheus_client.registry import Collector
from sqlalchemy import func, select
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kernwatch.reports.backends import BACKENDS
from kernwatch.service.context import Service
from kernwatch.service.store.tables import OPEN, Attempt, Call, Job, Replica, State, Task, Worker, now

logger = logging.getLogger("kernwatch.requests")

BUCKETS_S = (0.005, 0.025, 0.1, 0.25, 1, 5, 30)

WaitingByPool = Callable[[Session], Mapping[str, int]]


def add_metrics(app: FastAPI, service: Service, api: str, waiting: WaitingByPool) -> None:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_DatabaseCollector(service, waiting))
    app.add_middleware(
        _Observed,
        api=api,
        requests=Counter("kernwatch_requests", "Requests answered.", ["method", "route", "status"], registry=registry),
        seconds=Histogram(
            "kernwatch_request_seconds", "Time to answer.", ["method", "route"], buckets=BUCKETS_S, registry=registry
        ),
    )

    @app.get("/metrics", tags=["service"], response_class=PlainTextResponse)
    def get_metrics() -> PlainTextResponse:
        """In Prometheus's text format."""
        return PlainTextResponse(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)


class _Observed:
    def __init__(self, app: ASGIApp, api: str, requests: Counter, seconds: Histogram) -> None:
        self._app, self._api, self._requests, self._seconds = app, api, requests, seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, status = time.perf_counter(), 500

        async def watch(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, watch)
        finally:
            self._record(scope, status, time.perf_counter() - started)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        # Labels come from fixed sets, so that no caller can make the registry grow.
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
        route = getattr(scope.get("route"), "path", "/other")
        if scope["path"].startswith(f"{self._api}/"):
            route = self._api + route.removeprefix(self._api)  # an included route knows only its own part
        self._requests.labels(method, route, status).inc()
        self._seconds.labels(method, route).observe(seconds)
        routine = method == "GET" or route.endswith(("/claim", "/heartbeat", "/results", "/pools"))
        level = logging.WARNING if status >= 500 else logging.DEBUG if routine and status < 400 else logging.INFO
        fields = {"method": method, "path": scope["path"], "status": status, "ms": round(seconds * 1000, 1)}
        logger.log(level, "request", extra=fields | {"client": (scope.get("client") or [None])[0]})


class _DatabaseCollector(Collector):
    """The whole service's figures, so every replica gives the same."""

    def __init__(self, service: Service, waiting: WaitingByPool) -> None:
        self._service, self._waiting = service, waiting

    def collect(self) -> Iterator[Metric]:
        try:
            with self._service.database.read() as session:
                figures = [*_work(session), *_fleet(session, self._service.settings.lease_s)]
                figures.append(_pools(self._waiting(session)))
        except SQLAlchemyError:
            figures = []
        yield GaugeMetricFamily("kernwatch_database_up", "Whether the database answered.", value=bool(figures))
        yield from figures


def _counts(name: str, meaning: str, labels: list[str], counts: dict[tuple[str, ...], int]) -> Metric:
    family = GaugeMetricFamily(name, meaning, labels=labels)
    for values, count in counts.items():
        family.add_metric(values, count)
    return family


def _pools(waiting: Mapping[str, int]) -> Metric:
    counts: dict[tuple[str, ...], int] = {(name,): count for name, count in waiting.items()}
    return _counts("kernwatch_pool_waiting_tasks", "Tasks that wait for a pool's workers.", ["pool"], counts)


def _work(session: Session) -> Iterator[Metric]:
    jobs: dict[tuple[str, ...], int] = {(state,): 0 for state in get_args(State)}
    jobs |= {(state,): count for state, count in session.execute(select(Job.state, func.count()).group_by(Job.state))}
    yield _counts("kernwatch_jobs", "Jobs, by state.", ["state"], jobs)

    tasks: dict[tuple[str, ...], int] = {(state, backend): 0 for state in OPEN for backend in BACKENDS}
    waiting = select(Task.state, Task.backend, func.count()).where(Task.state.in_(OPEN))
    tasks |= {(state, backend): n for state, backend, n in session.execute(waiting.group_by(Task.state, Task.backend))}
    yield _counts("kernwatch_tasks", "Queued and running tasks.", ["state", "backend"], tasks)

    outcomes = session.execute(select(Attempt.outcome, func.count()).group_by(Attempt.outcome))
    attempts: dict[tuple[str, ...], int] = {("lost",): 0, ("failed",): 0}
    yield _counts("kernwatch_attempts", "Attempts, by outcome.", ["outcome"], attempts | {(o,): n for o, n in outcomes})

    for name, meaning, oldest in (
        ("queued_job", "oldest queued job", select(func.min(Job.created_at)).where(Job.state == "queued")),
        ("due_call", "most overdue background work", select(func.min(Call.due_at))),
    ):
        age_s = max((now() - (session.scalar(oldest) or now())).total_seconds(), 0)
        yield GaugeMetricFamily(f"kernwatch_oldest_{name}_seconds", f"How long the {meaning} has waited.", value=age_s)


def _fleet(session: Session, lease_s: float) -> Iterator[Metric]:
    online = session.scalars(select(Worker.devices).where(Worker.online_until > now())).all()
    yield GaugeMetricFamily("kernwatch_workers_online", "Workers that are online.", value=len(online))
    backends = [device["backend"] for devices in online for device in devices]
    devices: dict[tuple[str, ...], int] = {(backend,): backends.count(backend) for backend in BACKENDS}
    yield _counts("kernwatch_devices_online", "Devices of online workers.", ["backend"], devices)
    live = select(func.count()).where(~Replica.stopped, Replica.seen_at > now(-lease_s))
    yield GaugeMetricFamily("kernwatch_replicas", "Replicas heard from within a lease.", value=session.scalar(live))
