"""Joining series that are one benchmark, and names that are one benchmark or one device."""

from typing import Annotated, Literal

from fastapi import Form, Query, Response
from pydantic import Field
from sqlalchemy import func, select

from kernwatch.dashboard.pages.forms import FieldError, checked
from kernwatch.dashboard.pages.visit import ActionDep, Confirmed, VisitDep, page_router, redirect
from kernwatch.service.api import series as api
from kernwatch.service.history.commits import find_branch
from kernwatch.service.history.series.identity import find_series
from kernwatch.service.history.series.views import list_series
from kernwatch.service.history.tables import Series
from kernwatch.service.web.paging import MAX_ID, Paging

router = page_router()

MAX_OFFERED = 500

Id = Annotated[int, Field(ge=0, le=MAX_ID)]


@router.get("/projects/{name}/settings/series")
def joining_page(name: str, visit: VisitDep, q: Annotated[str, Query(max_length=200)] = "") -> Response:
    project = visit.project(name, "admin")
    with visit.service.database.read() as session:
        found = list_series(session, find_branch(session, project.id, None), Paging(limit=50), search=q) if q else None
        names = {
            column.key: session.scalars(
                select(column).where(Series.project_id == project.id).distinct().order_by(column).limit(MAX_OFFERED)
            ).all()
            for column in (Series.benchmark, Series.device)
        }
    return visit.page("admin/joining.html", project, q=q, found=found, names=names)


@router.post("/projects/{name}/settings/join")
def join(
    name: str,
    visit: ActionDep,
    series: Annotated[list[Id], Form(default_factory=list, max_length=50)],
    into: Annotated[Id | None, Form()] = None,
    confirmed: Confirmed = False,
) -> Response:
    project, others = visit.project(name, "admin"), sorted(set(series) - {into})
    if into is None or not others:
        raise FieldError("series", "Choose the series to keep, and tick at least one other to move into it.")
    if not confirmed:
        with visit.service.database.read() as session:
            kept, *moved = (f"{find_series(session, project.id, id).benchmark} (#{id})" for id in (into, *others))
        lost = f"The history and later results of {', '.join(moved)} move into {kept}. This cannot be undone."
        return visit.confirm(project, "Join these series?", lost, "Join", into=into, series=others)
    api.join(into, api.Joining(series=others), project, visit.service)
    return redirect(f"/projects/{name}/series/{into}")


@router.post("/projects/{name}/settings/rename/{of}")
def rename(
    name: str,
    of: Literal["benchmark", "device"],
    visit: ActionDep,
    old: Annotated[str, Form()] = "",
    new: Annotated[str, Form()] = "",
    confirmed: Confirmed = False,
) -> Response:
    project = visit.project(name, "admin")
    names = checked(api.NewName, {"old": old, "new": new.strip(), "of": of})
    if not confirmed:
        with visit.service.database.read() as session:
            count = session.scalar(
                select(func.count()).where(Series.project_id == project.id, getattr(Series, of) == old)
            )
        lost = (
            f"{count:,} series, and later results under the old name, move to the new one. Where it has the same "
            "series, the two are joined, which cannot be undone."
        )
        return visit.confirm(
            project, f"File {old or 'the unnamed device'} under {names.new}?", lost, "Join", **dict(names)
        )
    api.rename(names, project, visit.service)
    return redirect(f"/projects/{name}/settings/series", saved=1)
