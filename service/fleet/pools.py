"""Pools coming and going: what their autoscalers say of them, and what their workers show."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from kernwatch.service.access.tokens import Caller
from kernwatch.service.context import Service
from kernwatch.service.errors import InvalidError, NotFoundError
from kernwatch.service.jobs.availability import is_online, online_until
from kernwatch.service.jobs.lifecycle import queue_waiting_jobs
from kernwatch.service.jobs.pools import former_devices, has_device
from kernwatch.service.store.database import insert
from kernwatch.service.store.tables import Pool, Worker, now
from kernwatch.workers.protocol import PROTOCOL_VERSION, PoolState

MAX_FORMER_DEVICES = 64


def describe_pools(service: Service, caller: Caller, states: Sequence[PoolState]) -> Sequence[Pool]:
    """Replaces the token's pools."""
    described = {state.name: state for state in states}
    if len(described) < len(states):
        raise InvalidError("Two pools have the same name.")
    own = Pool.token_id == caller.token_id
    with service.database.write() as session:
        new = sorted(described.keys() - set(session.scalars(select(Pool.name).where(own))))
        for name in new:
            row = {"token_id": caller.token_id, "project_id": caller.project_id, "name": name}
            session.execute(insert(session, Pool).values(row).on_conflict_do_nothing())
        pools = session.scalars(select(Pool).where(own).order_by(Pool.id).with_for_update()).all()
        changed = False
        for pool in pools:
            if pool.name not in described:
                session.delete(pool)
                changed = True
                continue
            changed |= _update(pool, described[pool.name])
            pool.seen_at, pool.online_until = now(), online_until(service)
            if pool.name in new:
                at_work = Worker.token_id == pool.token_id, Worker.pool == pool.name, Worker.online_until > now()
                for worker in session.scalars(select(Worker).where(*at_work)):
                    _learn(pool, worker)
    if changed:
        queue_waiting_jobs(service)
    return [pool for pool in pools if pool.name in described]


def _update(pool: Pool, state: PoolState) -> bool:
    """Whether waiting jobs are affected."""
    entry = state.digest, state.backends, state.devices, state.labels
    redefined = (pool.digest, pool.backends, pool.patterns, pool.labels) != entry
    changed = redefined or not is_online(pool) or (pool.failing, pool.message) != (state.failing, state.message)
    if redefined:
        pool.digest, pool.backends, pool.patterns, pool.labels = state.digest, [*state.backends], *entry[2:]
        _replace_devices(pool, [])
        pool.sandboxed, pool.protocol = True, PROTOCOL_VERSION  # until a worker shows otherwise
    pool.pending, pool.running, pool.failing, pool.message = state.pending, state.running, state.failing, state.message
    return changed


def learn_from(session: Session, worker: Worker, *, newest: bool) -> None:
    """Gives a pool its newest worker's devices. Another can only add to what is known of those, such as ceilings."""
    its = Pool.token_id == worker.token_id, Pool.name == worker.pool
    pool = session.scalar(select(Pool).where(*its).with_for_update())
    if pool and (newest or _models(pool.devices) == _models(worker.devices)):
        _learn(pool, worker)


def _models(devices: list[dict[str, Any]]) -> set[tuple[str, str]]:
    return {(device["backend"], device["name"]) for device in devices}


def _learn(pool: Pool, worker: Worker) -> None:
    if not worker.devices:  # as on a full disk, which says nothing of the other nodes
        return
    if not pool.proven:
        pool.former = []
    _replace_devices(pool, worker.devices)
    pool.sandboxed, pool.protocol = worker.sandboxed, worker.protocol


def _replace_devices(pool: Pool, devices: list[dict[str, Any]]) -> None:
    earlier = [*(device | {"lost_at": now().timestamp()} for device in pool.devices), *former_devices(pool)]
    pool.former = [one for one in earlier if not has_device(devices, one["backend"], one["name"])][:MAX_FORMER_DEVICES]
    pool.devices = devices


def find_pool(session: Session, pool_id: int) -> Pool:
    pool = session.get(Pool, pool_id)
    if pool is None:
        raise NotFoundError(f"There is no pool {pool_id}.")
    return pool


def forget_pool(service: Service, pool_id: int) -> None:
    with service.database.write() as session:
        session.execute(delete(Pool).where(Pool.id == find_pool(session, pool_id).id))
    queue_waiting_jobs(service)
