"""The worker's life: register, keep one claim open for each free piece of hardware, and leave in good order."""

import logging
import math
import threading
import time
from contextlib import suppress
from uuid import uuid4

from kernwatch.workers.agent.attempt import Attempt, Host
from kernwatch.workers.agent.connection import Connection, Refused, Unanswered
from kernwatch.workers.agent.disk import lack_of_room
from kernwatch.workers.agent.inventory import Inventory
from kernwatch.workers.agent.settings import WorkerSettings
from kernwatch.workers.host.sandbox import Sandbox
from kernwatch.workers.protocol import Ack, Assignment, Claim, Finish, Offer, Registration, Welcome

log = logging.getLogger(__name__)

CLAIM_S = 20
REST_S = 5  # after a failure of its own, so that a sick worker does not use up the attempts that another could have
IDLE_S = 3  # with nothing offered for this long, there is time for ceilings or for a look at a lost device
LEAST_IDLE_S = 1  # so that each piece of hardware has asked for a task before the worker leaves
GRACE_S = 60  # how long past its idle time a worker waits for the service to answer


class Worker:
    def __init__(
        self,
        connection: Connection,
        identity: Registration,
        settings: WorkerSettings,
        sandbox: Sandbox | None,
        idle_s: float | None = None,
    ) -> None:
        """With `idle_s`, it leaves once it has had no task for that long."""
        self._idle_s = None if idle_s is None else max(idle_s, LEAST_IDLE_S)
        self._idle_since = time.monotonic()
        self._connection, self._identity, self._path = connection, identity, f"/workers/{uuid4().hex}"
        self._host = Host(connection, settings, sandbox, Inventory(identity.devices, settings.measure_ceilings))
        self._arrived = False
        self._registering = threading.Lock()
        self._registered: tuple[Registration, Welcome] | None = None
        self._draining = threading.Event()
        self._changed = threading.Condition()
        self._attempts: set[Attempt] = set()
        self._error: Exception | None = None

    def run(self) -> None:
        """Returns once drained. Raises `Refused` if the service will not have it, or `Unanswered` if it never came."""
        for hardware in self._host.inventory.hardware:
            # Daemons, so that leaving need not wait for an open claim.
            threading.Thread(target=self._serve, args=[hardware], name=hardware, daemon=True).start()
        with self._changed:
            patience_s = None if self._idle_s is None else 1
            while not self._changed.wait_for(lambda: self._draining.is_set() and not self._attempts, patience_s):
                if self._time_left_s() < -GRACE_S:
                    if not self._arrived:
                        self._error = Unanswered(f"{self._connection.server} does not answer from this host")
                    self.drain()
        if self._registered:
            with suppress(Refused, Unanswered):
                self._connection.delete(self._path, self._draining)
        if self._error:
            raise self._error
        log.info("worker stopped")

    def drain(self) -> None:
        """Takes no more tasks, and finishes those that are running."""
        with self._changed:
            self._draining.set()
            log.info("draining", extra={"running": len(self._attempts)})
            self._changed.notify_all()

    def stop(self) -> None:
        """Hands the running tasks back."""
        with self._changed:
            self.drain()
            for attempt in self._attempts:
                attempt.abort("released")

    def _time_left_s(self) -> float:
        """Until it has been idle for long enough, if no task comes."""
        with self._changed:
            if self._idle_s is None or self._attempts:
                return math.inf
            return self._idle_since + self._idle_s - time.monotonic()

    def _serve(self, hardware: str) -> None:
        try:
            while not self._draining.is_set():
                self._take_turn(hardware)
        except Unanswered:
            pass
        except Exception as error:
            if not self._draining.is_set():
                self._error = error
                self.stop()

    def _take_turn(self, hardware: str) -> None:
        inventory = self._host.inventory
        registration, welcome = self._register()
        chores = inventory.down(hardware) or inventory.lacking_ceilings(hardware)
        assignment = None
        if any(device.hardware == hardware for device in registration.devices):
            wait_s = min(IDLE_S if chores else CLAIM_S, max(self._time_left_s(), 0))
            assignment = self._claim(Claim(hardware=hardware, wait_s=wait_s))
        else:
            self._draining.wait(IDLE_S)
            self._registered = None  # with no claim open, registering is the only sign of life
        if assignment:
            self._work(assignment, welcome)
        elif self._time_left_s() <= 0:
            self.drain()
        if self._draining.is_set():
            return
        for device in inventory.down(hardware):
            inventory.answers(device)
        # One device a turn, and after its first task, so that ceilings never hold up a new worker's first result.
        for device in inventory.lacking_ceilings(hardware):
            if not assignment or assignment.device.backend == device.backend:
                inventory.add_ceilings(device)
                break

    def _register(self) -> tuple[Registration, Welcome]:
        """Tells the service of any change. A worker with a full disk offers no device, as it would fail every task."""
        with self._registering:
            trouble = lack_of_room(self._host.settings)
            registration = self._identity.model_copy(update={"devices": [] if trouble else self._host.inventory.up()})
            known = self._registered
            if not known or known[0] != registration:
                known = registration, self._connection.send("PUT", self._path, registration, Welcome, self._draining)
                self._registered = known
                if not self._arrived:
                    self._idle_since, self._arrived = time.monotonic(), True
                devices = [f"{device.backend}: {device.name}" for device in registration.devices]
                log.info("registered", extra={"server": self._connection.server, "devices": devices, "reason": trouble})
            return known

    def _claim(self, claim: Claim) -> Assignment | None:
        try:
            return self._connection.send(
                "POST", f"{self._path}/claim", claim, Offer, self._draining, claim.wait_s
            ).assignment
        except Refused as refusal:
            if refusal.status != 404:
                raise
            self._registered = None
            return None

    def _work(self, assignment: Assignment, welcome: Welcome) -> None:
        attempt = Attempt(assignment, self._host)
        with self._changed:
            if not self._draining.is_set():
                self._attempts.add(attempt)
        if attempt not in self._attempts:
            path = f"/attempts/{assignment.attempt}/finish"
            self._connection.send("POST", path, Finish(outcome="released"), Ack, self._draining)
            return
        try:
            outcome = attempt.run(welcome.heartbeat_s)
        finally:
            with self._changed:
                self._attempts.remove(attempt)
                self._idle_since = time.monotonic()
                self._changed.notify_all()
        if outcome == "failed":
            self._register()
            self._draining.wait(REST_S)
