"""How much work waits for each pool, as its autoscaler, the metrics and people see it."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session

from kernwatch.reports.models import Device
from kernwatch.service.access.tokens import Caller
from kernwatch.service.jobs.availability import is_online, known_pools
from kernwatch.service.jobs.pools import NEEDS, Needs, has_device, new_pools_for, serves
from kernwatch.service.jobs.requests import JobRequest
from kernwatch.service.store.tables import Attempt, Job, Pool, Project, Task, Worker, now
from kernwatch.service.web.bodies import View
from kernwatch.workers.protocol import Demand, PoolWorker

# An autoscaler must learn that a job's worker did arrive, even if it left again at once.
DEPARTED_KEPT_S = 600


class PoolView(View):
    id: int
    name: str
    state: Literal["online", "failing", "offline"]
    labels: list[str]
    devices: list[Device]
    """Those of its newest worker. Empty until it has had one."""
    waiting: int
    """Tasks."""
    pending: int
    running: int
    """Workers, as its autoscaler last counted them."""
    message: str
    """Why its tasks wait, in the scheduler's words."""
    seen_at: datetime


def _waiting(session: Session, pools: Sequence[Pool]) -> tuple[Counter[int], dict[int, set[str]]]:
    """By pool: how many tasks wait, and the devices among them that its newest worker lacked."""
    counts: Counter[int] = Counter()
    lacking: dict[int, set[str]] = {pool.id: set() for pool in pools}
    kinds = select(func.count(), *NEEDS).where(Task.state == "queued").group_by(*NEEDS)
    for count, *columns in session.execute(kinds) if pools else ():
        needs = Needs._make(columns)
        for pool in pools:
            if serves(pool, needs):
                counts[pool.id] += count
                if pool.proven and not has_device(pool.devices, needs.backend, needs.device):
                    lacking[pool.id].add(needs.device)
    if not all(pool.proven for pool in pools):
        # Such a job has no tasks yet, and will have at least one for each benchmark.
        for job in session.scalars(select(Job).where(Job.state == "queued", Job.waiting_since.is_not(None))):
            for pool in new_pools_for(job, JobRequest.model_validate(job.request), pools):
                counts[pool.id] += len(job.sources["benchmarks"])
    return counts, lacking


def demands(session: Session, caller: Caller, pools: Sequence[Pool]) -> dict[str, Demand]:
    """For the caller's own pools. A worker that never offered a device counts as one that never came."""
    counts, lacking = _waiting(session, pools)
    busy = set(session.scalars(select(Attempt.worker_id).where(Attempt.outcome == "running")))
    lately = Worker.token_id == caller.token_id, Worker.online_until > now(-DEPARTED_KEPT_S)
    workers = session.scalars(select(Worker).where(*lately).order_by(Worker.id)).all()
    return {
        pool.name: Demand(
            waiting=counts[pool.id],
            proven=pool.proven,
            lacking=sorted(lacking[pool.id]),
            workers=[
                PoolWorker(name=worker.name, online=is_online(worker), busy=worker.id in busy or worker.draining)
                for worker in workers
                if worker.pool == pool.name and worker.devices
            ],
        )
        for pool in pools
    }


def waiting_by_name(session: Session) -> Counter[str]:
    """Pools of different tokens may share a name, and are then added up."""
    pools = known_pools(session)
    counts, _ = _waiting(session, pools)
    totals: Counter[str] = Counter()
    for pool in pools:
        totals[pool.name] += counts[pool.id]
    return totals


def visible_pools(caller: Caller) -> Select[Pool]:
    """A pool that is limited to a private project is as private as that."""
    readable = select(Project.id).where(caller.readable())
    return select(Pool).where(Pool.project_id.is_(None) | Pool.project_id.in_(readable))


def pool_views(session: Session, pools: Sequence[Pool]) -> list[PoolView]:
    counts, _ = _waiting(session, pools)

    def view(pool: Pool) -> PoolView:
        fields = {name: getattr(pool, name) for name in PoolView.model_fields if hasattr(pool, name)}
        fields |= {"state": "failing" if pool.failing else "online", "waiting": counts[pool.id]}
        if not is_online(pool):
            fields |= {"state": "offline", "message": "Its autoscaler is offline."}
        return PoolView.model_validate(fields)

    return [view(pool) for pool in pools]
