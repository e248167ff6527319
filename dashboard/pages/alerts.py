"""Alerts, their triage, and bisections."""

from typing import Annotated, Any, Literal

from fastapi import Depends, Form, Response
from sqlalchemy import select
from sqlalchemy.orm import Session

from kernwatch.dashboard.charts.series import series_figure
from kernwatch.dashboard.pages.visit import ActionDep, VisitDep, page_router, redirect
from kernwatch.dashboard.views.history import by_commit
from kernwatch.reports.models import Message, Name
from kernwatch.service.history.alerts import views as alerts
from kernwatch.service.history.alerts.triage import Triage, triage_alert, triage_group
from kernwatch.service.history.alerts.views import AlertFilter, AlertView, Filter
from kernwatch.service.history.bisections import control as bisection
from kernwatch.service.history.bisections.control import BisectionView
from kernwatch.service.history.commits import find_branch, on_branch
from kernwatch.service.history.series.identity import find_series
from kernwatch.service.history.series.views import Point, read_points
from kernwatch.service.history.tables import Alert, AlertState, Bisection, Failure, MeasurementRow
from kernwatch.service.store.tables import Project
from kernwatch.service.web.paging import Paging, RowId

router = page_router()


def points_around(session: Session, project: Project, alert: AlertView, count: int) -> list[Point]:
    """Up to a third of them follow the alert's commit."""
    branch = find_branch(session, project.id, alert.branch)
    position = MeasurementRow.position
    later = select(position).where(
        MeasurementRow.series_id == alert.series_id,
        position > alerts.find_alert(session, project.id, alert.id).position,
        on_branch(branch.id, position),
    )
    end = session.scalar(later.order_by(position).offset(count // 3).limit(1))
    return read_points(session, branch, alert.series_id, limit=count, before=end).items


@router.get("/projects/{name}/alerts")
def alert_list(
    name: str,
    visit: VisitDep,
    state: AlertState | Literal["all"] = "open",
    group: str = "",
    cursor: str | None = None,
) -> Response:
    project = visit.project(name)
    latest = select(Bisection).where(Bisection.project_id == project.id).order_by(Bisection.id.desc()).limit(10)
    states = () if state == "all" else (state,)
    order: alerts.AlertOrder = "worst" if state == "open" or group else "newest"
    with visit.service.database.read() as session:
        page = alerts.list_alerts(session, project.id, Paging(cursor), AlertFilter(states, group, order=order))
        failures = alerts.list_failures(session, project.id, Paging(), Filter(states, group))
        bisections = [(each, find_series(session, project.id, each.series_id)) for each in session.scalars(latest)]
    values: dict[str, Any] = {"state": state, "group": group, "order": order, "bisections": bisections}
    values |= {"failures": [] if cursor else by_commit(failures.items), "more_failures": failures.next}
    return visit.page("alerts.html", project, alerts=page, groups=by_commit(page.items), **values)


@router.get("/projects/{name}/alerts/{id}")
def alert_page(name: str, id: RowId, visit: VisitDep) -> Response:
    project = visit.project(name)
    with visit.service.database.read() as session:
        alert = alerts.get_alert(session, project.id, id)
        points = points_around(session, project, alert, 90)
        group = alerts.list_alerts(
            session, project.id, Paging(limit=11), AlertFilter(group=alert.group, order="worst")
        ).items
        search = session.get(Bisection, alert.bisection_id) if alert.bisection_id else None
    index = alert.kind != "unpaired"
    return visit.page(
        "alert.html",
        project,
        alert=alert,
        index=index,
        figure=series_figure(points, alert.unit, [alert], index=index) if points else None,
        others=[each for each in group if each.id != id],
        bisection=search and BisectionView.model_validate(search),
    )


def _triage(
    state: Annotated[Literal["open", "acknowledged", "dismissed"], Form()], note: Annotated[Message, Form()] = ""
) -> Triage:
    """An empty note leaves the earlier ones."""
    return Triage(state=state, note=note.strip()) if note.strip() else Triage(state=state)


TriageDep = Annotated[Triage, Depends(_triage)]


@router.post("/projects/{name}/alerts/{id}")
def triage(name: str, id: RowId, visit: ActionDep, change: TriageDep, group: Annotated[Name, Form()] = "") -> Response:
    """Of the whole group, if one is named."""
    project = visit.project(name, "submit")
    if group:
        triage_group(visit.service, project.id, Alert, group, change)
        return redirect(f"/projects/{name}/alerts", group=group, state="all")
    triage_alert(visit.service, project.id, id, change)
    return redirect(f"/projects/{name}/alerts/{id}")


@router.post("/projects/{name}/failures")
def triage_failures(name: str, visit: ActionDep, change: TriageDep, group: Annotated[Name, Form()]) -> Response:
    triage_group(visit.service, visit.project(name, "submit").id, Failure, group, change)
    return redirect(f"/projects/{name}/alerts", group=group, state="all")


@router.post("/projects/{name}/alerts/{id}/bisect")
def bisect_alert(name: str, id: RowId, visit: ActionDep) -> Response:
    started = bisection.bisect_alert(visit.service, visit.project(name, "submit"), id)
    return redirect(f"/projects/{name}/bisections/{started.id}")


@router.post("/projects/{name}/series/{id}/bisect")
def bisect_series(
    name: str, id: RowId, visit: ActionDep, base: Annotated[Name, Form()], head: Annotated[Name, Form()]
) -> Response:
    started = bisection.start_bisection(visit.service, visit.project(name, "submit"), id, base.strip(), head.strip())
    return redirect(f"/projects/{name}/bisections/{started.id}")


@router.get("/projects/{name}/bisections/{id}")
def bisection_page(name: str, id: RowId, visit: VisitDep) -> Response:
    project = visit.project(name)
    with visit.service.database.read() as session:
        search = BisectionView.model_validate(bisection.find_bisection(session, project.id, id))
        series = find_series(session, project.id, search.series_id)
    return visit.page("bisection.html", project, bisection=search, series=series)


@router.post("/projects/{name}/bisections/{id}/cancel")
def cancel_bisection(name: str, id: RowId, visit: ActionDep) -> Response:
    bisection.cancel_bisection(visit.service, visit.project(name, "submit").id, id)
    return redirect(f"/projects/{name}/bisections/{id}")
