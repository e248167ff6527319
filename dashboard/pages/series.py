"""The list of series, and one series."""

from typing import Annotated, Literal

from fastapi import Query, Response
from pydantic import Field

from kernwatch.dashboard.charts.series import MAX_OVERLAYS, series_figure
from kernwatch.dashboard.pages.visit import VisitDep, page_router
from kernwatch.reports.models import label
from kernwatch.service.history.alerts.views import AlertFilter, list_alerts
from kernwatch.service.history.commits import branches_of, find_branch
from kernwatch.service.history.series.views import MAX_POINTS, SeriesView, get_series, list_series, read_points
from kernwatch.service.web.paging import MAX_ID, MAX_PAGE, Paging, RowId

router = page_router()

DEFAULT_SPAN = 500
SPANS = [(50, "Last 50"), (DEFAULT_SPAN, "Last 500"), (MAX_POINTS, "All")]


@router.get("/projects/{name}/series")
def series_list(
    name: str,
    visit: VisitDep,
    branch: str = "",
    benchmark: str = "",
    q: Annotated[str, Query(max_length=200)] = "",
    cursor: str | None = None,
) -> Response:
    project = visit.project(name)
    with visit.service.database.read() as session:
        followed = find_branch(session, project.id, branch)
        page = list_series(session, followed, Paging(cursor), benchmark=benchmark or None, search=q)
        branches = branches_of(session, project.id)
    return visit.page(
        "series_list.html", project, series=page, branch=followed, branches=branches, benchmark=benchmark, q=q
    )


def _distinct_names(related: list[SeriesView]) -> dict[int, str]:
    """By only the parts in which they differ."""
    parts = {each.id: (label(each.variant), each.backend or "", each.device, f"{each.cache} cache") for each in related}
    differ = [len(set(column)) > 1 for column in zip(*parts.values(), strict=True)]
    return {
        id: " · ".join(part for part, shown in zip(own, differ, strict=True) if shown and part)
        for id, own in parts.items()
    }


@router.get("/projects/{name}/series/{id}")
def series_page(
    name: str,
    id: RowId,
    visit: VisitDep,
    overlay: Annotated[list[Annotated[int, Field(ge=0, le=MAX_ID)]], Query(default_factory=list)],
    branch: str = "",
    scale: Literal["index", "value", ""] = "",
    last: Annotated[int, Query(ge=1, le=MAX_POINTS)] = DEFAULT_SPAN,
) -> Response:
    project = visit.project(name)
    with visit.service.database.read() as session:
        followed = find_branch(session, project.id, branch)
        series = get_series(session, followed, id)
        kind = series.case, series.metric, series.unit
        of_benchmark = list_series(session, followed, Paging(limit=MAX_PAGE), benchmark=series.benchmark).items
        related = [each for each in of_benchmark if (each.case, each.metric, each.unit) == kind and each.id != id]
        names = _distinct_names([series, *related])
        ticked = [each.id for each in related if each.id in overlay]
        overlay = ticked[:MAX_OVERLAYS]
        points, *others = (read_points(session, followed, each, limit=last) for each in (id, *overlay))
        alerts = list_alerts(
            session, project.id, Paging(limit=200), AlertFilter(series_id=id, branch=followed.name)
        ).items
    has_index = any(point.index is not None for point in points.items)
    index = has_index and (scale == "index" or (not scale and series.paired))
    overlays = [(names[each], other.items) for each, other in zip(overlay, others, strict=True)]
    commits = {point.commit for point in points.items}
    undrawn = [
        name
        for name, line in overlays
        if all((point.index if index else point.value) is None for point in line if point.commit in commits)
    ]
    return visit.page(
        "series.html",
        project,
        series=series,
        branch=followed,
        points=points,
        alerts=alerts,
        figure=series_figure(points.items, series.unit, alerts, index=index, name=names[id], overlays=overlays),
        index=index,
        has_index=has_index,
        last=last,
        spans=SPANS,
        related={each.id: names[each.id] for each in related},
        overlay=ticked,
        undrawn=undrawn,
        max_overlays=MAX_OVERLAYS,
    )
