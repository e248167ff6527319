"""Keeps as many workers submitted as there are tasks waiting. Slurm decides where and when they run."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from kernwatch.workers.agent.connection import Connection
from kernwatch.workers.autoscale.pools import Pool
from kernwatch.workers.autoscale.slurm import Cluster, SlurmError, SlurmJob
from kernwatch.workers.protocol import Demand, Demands, Pools, PoolState

log = logging.getLogger(__name__)

ASK_SERVICE_S = 1
# Slurm is asked at once after a change, and ever less often while nothing changes: its controller serves everyone.
ASK_SLURM_S = 30
FIRST_PAUSE_S = 5
LONGEST_PAUSE_S = 300
FAILING_AFTER = 3


@dataclass
class Trouble:
    """A pool's failures in a row."""

    count: int = 0
    message: str = ""
    refused: bool = False
    """The last was `sbatch`'s, not a worker's."""
    retry_at: float = 0


class Scaler:
    def __init__(
        self,
        connection: Connection,
        cluster: Cluster,
        pools: Mapping[str, Pool],
        max_workers: int,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._connection, self._cluster, self._pools, self._max_workers = connection, cluster, pools, max_workers
        self._clock = clock
        self.stop = threading.Event()
        self._jobs: dict[int, SlurmJob] = {}
        self._arrived: set[int] = set()
        """The jobs whose workers have registered."""
        self._demands: dict[str, Demand] = {}
        self._troubles = {name: Trouble() for name in pools}
        self._turns = list(pools)
        """The pool that was served longest ago comes first."""
        self._outage = ""
        self._said: dict[str, str] = {}
        self._changed_at, self._look_at = clock(), clock()

    def run(self) -> None:
        """Leaves its jobs as they are when stopped, for the next run to find."""
        while not self.stop.is_set():
            self.step()
            self.stop.wait(max(0, min(ASK_SERVICE_S, self._look_at - self._clock())))

    def step(self) -> None:
        # Slurm first: whatever a job that has ended told the service is then in the service's answer.
        ended = self._look() if self._clock() >= self._look_at else None
        states = Pools(pools=[self._state(name) for name in self._pools])
        demands = self._connection.send("PUT", "/pools", states, Demands, self.stop).pools
        if demands != self._demands:
            self._demands, self._changed_at = demands, self._clock()
            if ended is None and not self._outage:
                self._look_at = self._clock()
        if ended is not None:
            self._judge(ended)
            self._withdraw_surplus()
            self._submit_missing()
            pause_s = min(max((self._clock() - self._changed_at) / 4, ASK_SERVICE_S), ASK_SLURM_S)
            self._look_at = self._clock() + pause_s

    def _look(self) -> list[SlurmJob] | None:
        """Gives the jobs that ended since the last look, or None if Slurm does not answer."""
        try:
            listed = self._cluster.jobs()
        except SlurmError as error:
            self._outage, self._look_at = f"Slurm does not answer: {error}", self._clock() + ASK_SLURM_S
            return None
        live = {id: job for id, job in listed.items() if not job.ended}
        ended = [listed.get(id, replace(job, state="GONE")) for id, job in self._jobs.items() if id not in live]
        if live != self._jobs:
            self._changed_at = self._clock()
        self._jobs, self._outage = live, ""
        return ended

    def _judge(self, ended: list[SlurmJob]) -> None:
        for job in [*self._jobs.values(), *ended]:
            demand = self._demands.get(job.pool)
            if demand and job.id not in self._arrived and any(job.runs(one.name) for one in demand.workers):
                self._arrived.add(job.id)
                if not demand.lacking:
                    self._troubles[job.pool] = Trouble()
        for job in ended:
            log.info("job ended", extra={"pool": job.pool, "slurm_job": job.id, "state": job.state})
            if job.pool in self._pools and (complaint := self._complaint(job)):
                self._back_off(job.pool, complaint)
            self._arrived.discard(job.id)
        for name, trouble in self._troubles.items():
            if not self._demands[name].waiting and self._clock() >= trouble.retry_at:
                self._troubles[name] = Trouble()

    def _complaint(self, job: SlurmJob) -> str | None:
        arrived, lacking = job.id in self._arrived, self._demands[job.pool].lacking
        if job.state in ("CANCELLED", "PREEMPTED"):
            return None
        if not arrived or job.state in ("FAILED", "OUT_OF_MEMORY"):
            how = job.state + f", {job.reason}" * (job.reason != "None")
            what = "died" if arrived else "died at start"
            return f"The worker of Slurm job {job.id} {what} ({how}). {self._cluster.last_words(job)}".strip()
        if lacking:
            return (
                f"Slurm job {job.id} ran on a node without {', '.join(lacking[:3])}. "
                "Give the pool nodes of one kind, as with `--constraint`."
            )
        return None

    def _back_off(self, name: str, message: str, *, refused: bool = False) -> None:
        count = self._troubles[name].count + 1
        pause_s = min(FIRST_PAUSE_S * 2 ** min(count - 1, 16), LONGEST_PAUSE_S)
        self._troubles[name] = Trouble(count, message, refused, self._clock() + pause_s)
        log.warning("backing off", extra={"pool": name, "reason": message, "retry_s": pause_s})

    def _of(self, name: str) -> list[SlurmJob]:
        return [job for job in self._jobs.values() if job.pool == name]

    def _coming(self, name: str) -> int:
        """How many of the pool's jobs can take a task, now or once they have started."""
        taken = [one.name for one in self._demands[name].workers if one.busy or not one.online]
        open_jobs = (job for job in self._of(name) if job.state in ("PENDING", "CONFIGURING", "RUNNING"))
        return sum(not any(map(job.runs, taken)) for job in open_jobs)

    def _withdraw_surplus(self) -> None:
        """The newest first, since the others have waited longer. A running worker leaves by itself."""
        for job in sorted(self._jobs.values(), key=lambda job: -job.id):
            outdated = job.pool not in self._pools or self._pools[job.pool].digest != job.digest
            if job.state == "PENDING" and (outdated or self._can_spare(job.pool)):
                try:
                    self._cluster.withdraw(job)
                except SlurmError as error:
                    log.warning("could not withdraw a job", extra={"slurm_job": job.id, "reason": str(error)})
                    return
                # It may have started meanwhile, so it counts against the limit until the next look.
                self._jobs[job.id] = replace(job, state="COMPLETING")
                log.info("job withdrawn", extra={"pool": job.pool, "slurm_job": job.id})

    def _can_spare(self, name: str) -> bool:
        """Too few tasks wait, or its place in a long queue keeps out a pool that has far fewer workers."""
        if self._coming(name) > self._demands[name].waiting:
            return True
        staying = Counter(job.pool for job in self._jobs.values() if job.state != "COMPLETING")
        others = (other for other in self._pools if self._wants_another(other) and not self._troubles[other].count)
        return staying.total() >= self._max_workers and any(staying[other] + 1 < staying[name] for other in others)

    def _wants_another(self, name: str) -> bool:
        demand, trouble = self._demands[name], self._troubles[name]
        # One at a time until a worker is known to start.
        wanted = demand.waiting if demand.proven and not trouble.count else min(demand.waiting, 1)
        room = len(self._of(name)) < (self._pools[name].max_workers or self._max_workers)
        return room and self._coming(name) < wanted and self._clock() >= trouble.retry_at

    def _submit_missing(self) -> None:
        while len(self._jobs) < self._max_workers and (wanting := [*filter(self._wants_another, self._turns)]):
            name = min(wanting, key=lambda name: len(self._of(name)))
            self._turns.remove(name)
            self._turns.append(name)
            try:
                job = self._cluster.submit(name, self._pools[name])
            except SlurmError as error:
                self._back_off(name, f"Slurm refused a worker: {error}", refused=True)
                return  # After a timeout the job may exist all the same, which the next look shows.
            self._jobs[job.id], self._changed_at = job, self._clock()
            if self._troubles[name].refused:
                self._troubles[name] = Trouble()
            log.info("job submitted", extra={"pool": name, "slurm_job": job.id})

    def _state(self, name: str) -> PoolState:
        pool, trouble, jobs = self._pools[name], self._troubles[name], self._of(name)
        pending = [job for job in jobs if job.state == "PENDING"]
        message = " ".join(filter(None, [self._progress(name), self._outage, trouble.message]))
        if message and message != self._said.get(name):
            log.info("pool waits", extra={"pool": name, "reason": message})
        self._said[name] = message
        return PoolState(
            name=name,
            digest=pool.digest,
            backends=pool.backends,
            devices=pool.devices,
            labels=pool.labels,
            pending=len(pending),
            running=len(jobs) - len(pending),
            # A limit on submitted jobs refuses more, while those that it let through are on their way.
            failing=bool(self._outage) or (trouble.count >= FAILING_AFTER and not (trouble.refused and jobs)),
            message=message,
        )

    def _progress(self, name: str) -> str:
        for job in sorted(self._of(name), key=lambda job: job.id):
            if job.state not in ("RUNNING", "COMPLETING"):
                return f"Slurm job {job.id} is {job.state.lower()}{f' ({job.reason[:300]})' * (job.reason != 'None')}."
            if job.state == "RUNNING" and job.id not in self._arrived:
                return f"Slurm job {job.id} is starting its worker."
        if len(self._jobs) >= self._max_workers and name in self._demands and self._wants_another(name):
            return f"The autoscaler is at its limit of workers, {self._max_workers}."
        return ""
