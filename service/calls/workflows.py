"""Durable calls as DBOS workflows. DBOS keeps their queue, limits and timers, and recovers them after a crash.

`docs/architecture.md` says why the `calls` table, the growing pauses and the intervals are not DBOS's own.
"""

import logging
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from uuid import uuid4

from dbos import DBOS, DBOSConfig, DBOSPortableJSONSerializer, EnqueueOptions
from sqlalchemy import Update, delete, select, update
from sqlalchemy.exc import NoResultFound

from kernwatch.service.calls.durable import FUNCTIONS, Periodic, RetryLaterError, defer, durable
from kernwatch.service.context import Service
from kernwatch.service.store.database import idle_limit_s, sqlite_engine
from kernwatch.service.store.tables import Call, now

logger = logging.getLogger(__name__)

# Pending workflows resume only under the version that started them. Keep it, and `run_call`'s steps, as they are.
APPLICATION_VERSION = "1"
QUEUE = "calls"
# How late a timer may be, and how long a call may wait for a free turn when DBOS was not woken.
POLL_S = 0.5
MAX_RETRY_DELAY_S = 300
MAX_TRIES = 300
# For each function, so that a burst of one kind takes neither all database connections nor the others' turn.
MAX_AT_ONCE = 4
BATCH = 50
FINISHED_KEPT = timedelta(minutes=10)


@dataclass(frozen=True)
class _Host:
    service: Service
    replica_id: str
    periodic: dict[str, Periodic]
    running: set[str] = field(default_factory=set)
    changed: threading.Condition = field(default_factory=threading.Condition)


# DBOS is one per process, and finds workflows by name, so they cannot be handed the service.
_host: _Host | None = None


def launch(service: Service, replica_id: str, periodic: Sequence[Periodic]) -> None:
    global _host
    if _host is not None:
        raise RuntimeError("A kernwatch service is already running in this process.")
    database = service.database
    config: DBOSConfig = {
        "name": "kernwatch",
        "executor_id": replica_id,
        "application_version": APPLICATION_VERSION,
        "serializer": DBOSPortableJSONSerializer(),
        "log_level": "WARNING",
        "use_listen_notify": False,
    }
    if database.is_sqlite:
        # A file of its own, so that DBOS and our tables never wait for each other's write lock.
        url = database.url.set(database=str(service.settings.data_dir.resolve() / "workflows.sqlite"))
        config["system_database_engine"] = sqlite_engine(url)
    else:
        url = database.url
        config["sys_db_pool_size"] = 8
        config["sys_db_idle_transaction_timeout_sec"] = idle_limit_s(service.settings)
    config["system_database_url"] = url.render_as_string(hide_password=False)

    _host = _Host(service, replica_id, {each.name: each for each in periodic})
    try:
        DBOS(config=config)
        DBOS.launch()
        DBOS.register_queue(QUEUE, partition_worker_concurrency=MAX_AT_ONCE, polling_interval_sec=POLL_S)
        driven = _driven_calls()
        with database.write() as session:
            # As after a restore, when DBOS knows none of them.
            for call_id in set(session.scalars(select(Call.id).where(Call.dispatched))) - driven:
                session.execute(_start_afresh(call_id))
            # Intervals may have changed with the settings.
            for each in periodic:
                too_late = Call.due_at > now(each.interval_s(service.settings))
                session.execute(delete(Call).where(Call.periodic == each.name, too_late))
                defer(service, session, each.function, periodic=True)
    except BaseException:
        shut_down()
        raise


def shut_down(grace_s: float = 5) -> None:
    """Calls that are still running after the grace are recovered like those of a crash."""
    global _host
    if host := _host:
        with host.changed:
            host.changed.wait_for(lambda: not host.running, grace_s)
    DBOS.destroy()
    _host = None


def dispatch(service: Service) -> None:
    """Hands new calls to DBOS. Two replicas may both do so: the call's id makes them one workflow."""
    while True:
        with service.database.read() as session:
            calls = session.scalars(select(Call).where(~Call.dispatched).order_by(Call.due_at).limit(BATCH)).all()
        if not calls:
            return
        for call in calls:
            _enqueue(call.id, 0, call.name, (call.due_at - now()).total_seconds())
        DBOS.wake_queue(QUEUE)
        with service.database.write() as session:
            session.execute(update(Call).where(Call.id.in_([call.id for call in calls])).values(dispatched=True))


def _enqueue(call_id: str, tries: int, name: str, delay_s: float) -> None:
    options: EnqueueOptions = {
        "workflow_name": "run_call",
        "queue_name": QUEUE,
        "queue_partition_key": name,
        "workflow_id": f"{call_id}-{tries}",
        "app_version": APPLICATION_VERSION,
    }
    if delay_s > 0:
        options["delay_seconds"] = delay_s
    DBOS.enqueue_workflow_with_options(options, call_id, tries, name)


@DBOS.workflow(name="run_call", max_recovery_attempts=None)
def run_call(call_id: str, tries: int, name: str = "unnamed") -> None:
    """The first release's pending workflows have no `name`."""
    delay_s = _try_call(call_id, tries)
    if delay_s is not None:
        # A timer and not a sleep, so that calls waiting out an outage hold neither threads nor turns.
        _enqueue(call_id, tries + 1, name, delay_s)
    DBOS.wake_queue(QUEUE)


@DBOS.step(name="try_call")
def _try_call(call_id: str, tries: int) -> float | None:
    """Seconds until the next try, or null if there is to be none."""
    host = _host
    assert host is not None
    host.running.add(call_id)
    try:
        _call(host, call_id, last_try=tries >= MAX_TRIES)
    except RetryLaterError as later:
        return max(later.delay_s, 0.01)
    except Exception:
        logger.exception("Call %s failed on try %d, and will be tried again", call_id, tries + 1)
        return float(min(2 ** min(tries, 16), MAX_RETRY_DELAY_S))
    finally:
        with host.changed:
            host.running.discard(call_id)
            host.changed.notify_all()
    return None


def _call(host: _Host, call_id: str, *, last_try: bool) -> None:
    service = host.service
    with service.database.read() as session:
        call = session.get(Call, call_id)
    if call is None:
        return
    try:
        FUNCTIONS[call.name](service, *call.arguments)
    except Exception as error:
        # A row that is gone, as with a deleted project, does not come back.
        if not (call.periodic or last_try or isinstance(error, NoResultFound)):
            raise
        logger.exception("%s%s failed", call.name, tuple(call.arguments))
    with service.database.write() as session:
        session.execute(delete(Call).where(Call.id == call_id))
        if call.periodic and (periodic := host.periodic.get(call.name)):
            defer(service, session, periodic.function, delay_s=periodic.interval_s(service.settings), periodic=True)


def _driven_calls(unless_run_by: str | None = None) -> set[str]:
    """Those that have an unfinished workflow."""
    unfinished = DBOS.list_workflows(status=["DELAYED", "ENQUEUED", "PENDING"], load_input=False, load_output=False)
    return {
        workflow.workflow_id.partition("-")[0]
        for workflow in unfinished
        if (workflow.status, workflow.executor_id) != ("PENDING", unless_run_by)
    }


def revive(service: Service) -> None:
    """Starts calls again whose workflow died without a trace, as one does when DBOS's own disk is full."""
    assert _host is not None
    with service.database.read() as session:
        late = select(Call.id).where(Call.dispatched, Call.due_at < now(-service.settings.lease_s))
        call_ids = set(session.scalars(late)) - _host.running
    if not call_ids:
        return
    call_ids -= _driven_calls(unless_run_by=_host.replica_id)
    for call_id in call_ids - _host.running:
        with service.database.write() as session:
            session.execute(_start_afresh(call_id).values(due_at=now()))


def _start_afresh(call_id: str) -> Update:
    """Under a new id, since DBOS would not run a workflow twice."""
    return update(Call).where(Call.id == call_id).values(id=uuid4().hex, dispatched=False)


def recover(replica_ids: list[str]) -> None:
    DBOS.recover_workflows(replica_ids)


@durable("workflows.prune")
def prune_workflows(service: Service) -> None:
    while finished := DBOS.list_workflows(
        status=["SUCCESS", "ERROR"],
        end_time=(now() - FINISHED_KEPT).isoformat(),
        limit=500,
        load_input=False,
        load_output=False,
    ):
        DBOS.delete_workflows([workflow.workflow_id for workflow in finished])
