"""Workers and pools: who is there, and what each may take."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from kernwatch.service.access.tokens import Caller
from kernwatch.service.context import Service
from kernwatch.service.errors import NotFoundError
from kernwatch.service.store.tables import Pool, Worker, now
from kernwatch.workers.protocol import MAX_WAIT_S

# A device that was online this lately is expected, so its absence is a gap in the report.
EXPECTED_FOR_S = 24 * 3600

Provider = Worker | Pool
"""Whatever offers devices to jobs."""


def online_until(service: Service) -> datetime:
    """An idle worker is heard from once in each long poll."""
    return now(MAX_WAIT_S + service.settings.lease_s)


def still_counts() -> ColumnElement[bool]:
    """A condition on `Worker`. Nobody misses one that has left its pool, since the pool stands for it."""
    return Worker.pool.is_(None) | (Worker.online_until > now())


def known_workers(session: Session) -> Sequence[Worker]:
    return session.scalars(select(Worker).where(Worker.seen_at > now(-EXPECTED_FOR_S), still_counts())).all()


def known_pools(session: Session) -> Sequence[Pool]:
    return session.scalars(select(Pool).where(Pool.seen_at > now(-EXPECTED_FOR_S)).order_by(Pool.id)).all()


def known_providers(session: Session) -> list[Provider]:
    return [*known_workers(session), *known_pools(session)]


def is_online(worker: Provider) -> bool:
    return worker.online_until > now()


def is_reliable(provider: Provider) -> bool:
    """Work waits for it without a limit."""
    return is_online(provider) and not (isinstance(provider, Pool) and provider.failing)


def may_take(worker: Provider, project_id: int, trusted: bool, labels: Iterable[str], protocol: int) -> bool:
    return (
        worker.project_id in (None, project_id)
        and (trusted or worker.sandboxed)
        and set(labels) <= set(worker.labels)
        and worker.protocol >= protocol
        and not worker.draining
    )


def lock_worker(session: Session, caller: Caller, worker_id: str) -> Worker:
    worker = session.get(Worker, worker_id, with_for_update=True)
    if worker is None or worker.token_id != caller.token_id or worker.stopped:
        raise NotFoundError(f"Worker {worker_id} is not registered with this token. Register again.")
    return worker
