"""One running copy of the service: its heartbeat, and taking over the work of copies whose heartbeat stopped."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from uuid import uuid4

from sqlalchemy import delete, func, or_, select, update
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from kernwatch.service.calls import workflows
from kernwatch.service.calls.durable import Periodic
from kernwatch.service.context import Service
from kernwatch.service.jobs.availability import online_until
from kernwatch.service.store.locks import lock_rows
from kernwatch.service.store.tables import Attempt, Pool, Replica, Task, Worker, now

logger = logging.getLogger(__name__)


@contextmanager
def run_replica(service: Service, periodic: Sequence[Periodic]) -> Iterator[None]:
    # SQLite has one replica, which under the same name resumes its own work at once.
    replica_id = "only" if service.database.is_sqlite else uuid4().hex
    _beat(service, replica_id)
    workflows.launch(service, replica_id, periodic)
    stop = threading.Event()
    pulse = threading.Thread(target=_pulse, args=(service, replica_id, stop), name="pulse", daemon=True)
    pulse.start()
    if not service.database.is_sqlite:
        threading.Thread(target=service.wakeups.listen, args=(service.database, stop), daemon=True).start()
    try:
        yield
    finally:
        stop.set()
        service.calls_waiting.set()
        service.wakeups.close()
        pulse.join(10)
        workflows.shut_down()
        with suppress(SQLAlchemyError), service.database.write() as session:
            session.execute(update(Replica).where(Replica.id == replica_id).values(stopped=True))
        service.database.engine.dispose()


def _pulse(service: Service, replica_id: str, stop: threading.Event) -> None:
    interval_s = service.settings.lease_s / 10
    next_beat = 0.0
    while not stop.is_set():
        service.calls_waiting.clear()
        try:
            if time.monotonic() >= next_beat:
                next_beat = time.monotonic() + interval_s
                _beat(service, replica_id)
                _take_over(service, replica_id)
                workflows.revive(service)
            workflows.dispatch(service)
        except Exception as error:
            logger.warning("Background work is held up: %s", error)
        service.calls_waiting.wait(min(interval_s, 1))


def _beat(service: Service, replica_id: str) -> None:
    with service.database.write() as session:
        if was_down(service, session):
            _forgive_silence(service, session)
        session.merge(Replica(id=replica_id, seen_at=now(), stopped=False))


def was_down(service: Service, session: Session) -> bool:
    """Whether no replica has had a heartbeat lately, so that workers could not reach the service."""
    last = session.scalar(select(func.max(Replica.seen_at)))
    return last is not None and last < now(-service.settings.lease_s / 3)


def _forgive_silence(service: Service, session: Session) -> None:
    """An outage of the service or its database must not use up attempts, or make the fleet look offline."""
    last = select(func.max(Replica.seen_at)).scalar_subquery()
    were_online = Worker.online_until > last, ~Worker.stopped
    lock_rows(session, Worker, *were_online)
    session.execute(update(Worker).where(*were_online).values(online_until=online_until(service)))
    running = Attempt.outcome == "running", Attempt.task_id.in_(lock_rows(session, Task, Task.state == "running"))
    session.execute(update(Attempt).where(*running).values(expires_at=now(service.settings.lease_s)))
    pools = lock_rows(session, Pool, Pool.online_until > last)
    session.execute(update(Pool).where(Pool.id.in_(pools)).values(online_until=online_until(service)))


def _take_over(service: Service, replica_id: str) -> None:
    """A replica that was only frozen may wake and finish a call that has moved. Calls are safe to repeat."""
    dead = Replica.id != replica_id, or_(Replica.stopped, Replica.seen_at < now(-service.settings.lease_s / 2))
    with service.database.read() as session:
        replica_ids = list(session.scalars(select(Replica.id).where(*dead)))
    if replica_ids:
        workflows.recover(replica_ids)
        # Kept for a while, in case one wakes, starts something and dies before its next beat.
        with service.database.write() as session:
            long_dead = Replica.seen_at < now(-10 * service.settings.lease_s)
            session.execute(delete(Replica).where(Replica.id.in_(replica_ids), long_dead))
