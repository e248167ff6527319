"""Workers coming and going."""

from sqlalchemy import and_, delete, select
from sqlalchemy.orm import Session

from kernwatch.service.access.tokens import Caller
from kernwatch.service.context import Service
from kernwatch.service.errors import ConflictError, NotFoundError
from kernwatch.service.fleet.attempts import end_attempt
from kernwatch.service.fleet.demand import DEPARTED_KEPT_S
from kernwatch.service.fleet.pools import learn_from
from kernwatch.service.jobs.availability import online_until
from kernwatch.service.jobs.device_names import named
from kernwatch.service.jobs.lifecycle import queue_waiting_jobs
from kernwatch.service.jobs.results import fill_ceilings
from kernwatch.service.store.locks import lock_task
from kernwatch.service.store.tables import Attempt, Worker, now
from kernwatch.workers.protocol import Registration


def register_worker(service: Service, caller: Caller, worker_id: str, registration: Registration) -> None:
    facts = registration.model_dump(mode="json")
    with service.database.write() as session:
        earlier = session.get(Worker, worker_id, with_for_update=True)
        if earlier is not None and earlier.token_id != caller.token_id:
            raise ConflictError(f"Worker {worker_id} registered with another token. Choose a new id.")
        first_devices = earlier is None or not earlier.devices
        facts["devices"] = [named(session, caller.project_id, device) for device in registration.devices]
        times = {"seen_at": now(), "online_until": online_until(service), "stopped": False}
        owner = {"token_id": caller.token_id, "project_id": caller.project_id}
        worker = session.merge(Worker(id=worker_id, **owner, **facts, **times))
        # What a restarted worker left behind, and pools' workers, which never come back.
        gone = Worker.name == registration.name, Worker.online_until <= now(), Worker.project_id == caller.project_id
        departed = Worker.pool.is_not(None) & (Worker.online_until < now(-DEPARTED_KEPT_S))
        left = session.scalars(select(Worker.id).where(and_(*gone) | departed).with_for_update(skip_locked=True)).all()
        session.execute(delete(Worker).where(Worker.id.in_(left)))
        fill_ceilings(session, worker_id, facts["devices"])
        if worker.pool:
            learn_from(session, worker, newest=first_devices)
    queue_waiting_jobs(service)


def find_worker(session: Session, worker_id: str, *, lock: bool = False) -> Worker:
    worker = session.get(Worker, worker_id, with_for_update=lock)
    if worker is None:
        raise NotFoundError(f"There is no worker {worker_id[:100]}. It may have been removed, or started again.")
    return worker


def drain_worker(service: Service, worker_id: str, draining: bool) -> Worker:
    """Lets it finish its tasks and gives it no new ones, or ends that."""
    with service.database.write() as session:
        worker = find_worker(session, worker_id, lock=True)
        worker.draining = draining
        service.wakeups.announce(session)
    if not draining:
        queue_waiting_jobs(service)
    return worker


def forget_worker(service: Service, worker_id: str) -> None:
    """As an admin, even one whose own token the worker uses."""
    retire_worker(service, Caller(role="admin"), worker_id)


def retire_worker(service: Service, caller: Caller, worker_id: str) -> None:
    """A worker says goodbye; or an admin removes one, so that reports no longer miss its devices."""
    with service.database.write() as session:
        worker = session.get(Worker, worker_id, with_for_update=True)
        if worker is not None and worker.token_id == caller.token_id and not worker.stopped:
            worker.stopped, worker.online_until = True, now()
        elif worker is not None and caller.may("admin"):
            session.delete(worker)
        elif worker is None or worker.token_id != caller.token_id:
            raise NotFoundError(f"There is no worker {worker_id} with this token.")
        running = select(Attempt.id).where(Attempt.outcome == "running", Attempt.worker_id == worker_id)
        attempt_ids = session.scalars(running).all()
    for attempt_id in attempt_ids:
        with service.database.write() as session:
            if not (attempt := session.get(Attempt, attempt_id)) or not (task := lock_task(session, attempt)):
                continue
            if attempt.outcome == "running":
                end_attempt(service, session, task, attempt, "released", "")
