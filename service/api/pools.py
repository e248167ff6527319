"""Pools of workers that a scheduler starts on demand."""

from fastapi import APIRouter

from kernwatch.service.api.dependencies import AdminDep, CallerDep, ServiceDep
from kernwatch.service.api.workers import WorkerCaller
from kernwatch.service.fleet import demand, pools
from kernwatch.service.store.tables import Pool
from kernwatch.service.web.paging import Page, PagingDep, RowId
from kernwatch.workers.protocol import Demands, Pools

router = APIRouter(tags=["workers"])


@router.get("/pools")
def list_pools(service: ServiceDep, caller: CallerDep, paging: PagingDep) -> Page[demand.PoolView]:
    with service.database.read() as session:
        rows = session.scalars(paging.narrow(demand.visible_pools(caller), Pool.id)).all()
        return paging.page(demand.pool_views(session, rows), lambda view: view.id)


@router.put("/pools")
def describe_pools(body: Pools, service: ServiceDep, caller: WorkerCaller) -> Demands:
    """Replaces the token's pools, and answers with what waits for each."""
    rows = pools.describe_pools(service, caller, body.pools)
    with service.database.read() as session:
        return Demands(pools=demand.demands(session, caller, rows))


@router.delete("/pools/{id}", status_code=204)
def forget_pool(id: RowId, service: ServiceDep, _admin: AdminDep) -> None:
    pools.forget_pool(service, id)
