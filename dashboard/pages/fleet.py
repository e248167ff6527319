"""Pools, workers, their devices, and how noisy each device's recent comparisons were."""

from collections import defaultdict
from statistics import median
from typing import NamedTuple

from fastapi import Response
from sqlalchemy import select
from sqlalchemy.orm import Session

from kernwatch.dashboard.pages.visit import VisitDep, page_router
from kernwatch.reports.models import Result
from kernwatch.service.access.tokens import Caller
from kernwatch.service.fleet.demand import pool_views, visible_pools
from kernwatch.service.jobs.views import visible_workers, worker_views
from kernwatch.service.store.tables import Pool, Project, ResultRow, Task, Worker
from kernwatch.service.web.paging import Paging

router = page_router()

RECENT_TASKS = 2000
RECENT_RESULTS = 100
MAX_POOLS = 200


class Noise(NamedTuple):
    """Medians over a device model's latest timed comparisons."""

    half_width: float
    """Of the interval, relative to its middle, so that a large change does not count as noise."""
    detectable: float
    comparisons: int


def _noise(session: Session, caller: Caller, models: set[tuple[str, str]]) -> dict[tuple[str, str], Noise]:
    readable = select(Project.id).where(caller.readable())
    recent = select(Task.id, Task.backend, Task.device).where(Task.state == "done", Task.project_id.in_(readable))
    tasks: dict[tuple[str, str], list[int]] = defaultdict(list)
    for task_id, backend, device in session.execute(recent.order_by(Task.id.desc()).limit(RECENT_TASKS)):
        tasks[backend, device].append(task_id)
    noise = {}
    for model in models & tasks.keys():
        summaries = session.scalars(
            select(ResultRow.summary)
            .where(ResultRow.task_id.in_(tasks[model]), ResultRow.summary.contains('"detectable":'))
            .order_by(ResultRow.task_id.desc())
            .limit(RECENT_RESULTS)
        )
        figures = [
            ((result.interval[1] - result.interval[0]) / (2 + sum(result.interval)), result.detectable)
            for result in map(Result.model_validate_json, summaries)
            if result.interval and result.detectable
        ]
        if figures:
            half_widths, detectable = zip(*figures, strict=True)
            noise[model] = Noise(median(half_widths), median(detectable), len(figures))
    return noise


@router.get("/fleet")
def fleet_page(visit: VisitDep, project: str = "", cursor: str | None = None) -> Response:
    paging = Paging(cursor, 200)
    with visit.service.database.read() as session:
        rows = session.scalars(paging.narrow(visible_workers(visit.caller), Worker.id)).all()
        workers = paging.page(worker_views(session, rows), lambda view: view.id)
        listed = visible_pools(visit.caller).order_by(Pool.name, Pool.id).limit(MAX_POOLS)
        pools = [] if cursor else pool_views(session, session.scalars(listed).all())
        devices = [device for one in (workers.items, pools) for owner in one for device in owner.devices]
        models = {(str(device.backend), device.name) for device in devices}
        noise = _noise(session, visit.caller, models)
    return visit.page("fleet.html", visit.chosen_project(project), workers=workers, pools=pools, noise=noise)
