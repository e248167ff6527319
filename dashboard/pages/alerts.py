"""Alerts and failures, and their triage."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from fastapi import Depends, Form, Query, Response
from sqlalchemy import select
from sqlalchemy.orm import Session

from kernwatch.dashboard.charts.series import series_figure
from kernwatch.dashboard.pages.bisections import view_reaching
from kernwatch.dashboard.pages.visit import ActionDep, Visit, VisitDep, page_router, redirect
from kernwatch.reports.models import Message, Name
from kernwatch.service.history.alerts import views as alerts
from kernwatch.service.history.alerts.groups import list_groups
from kernwatch.service.history.alerts.triage import Decision, TriageState, triage_alert, triage_failure, triage_listed
from kernwatch.service.history.alerts.views import AlertFilter, AlertView, Filter, Row
from kernwatch.service.history.bisections.control import BisectionView
from kernwatch.service.history.commits import branches_of, find_branch, on_branch
from kernwatch.service.history.series.identity import find_series
from kernwatch.service.history.series.views import Point, read_points
from kernwatch.service.history.tables import Alert, AlertState, Bisection, Failure, MeasurementRow
from kernwatch.service.store.tables import Project
from kernwatch.service.web.paging import MAX_ID, Paging, RowId

router = page_router()

GROUPS_SHOWN = 20
ROWS_SHOWN = 5
ROWS_OF_ONE_GROUP = 100

Shown = AlertState | Literal["all"]
Offset = Annotated[int, Query(ge=0, le=10**9)]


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


def _filter(state: Shown, group: str, branch: str) -> Filter:
    return Filter(() if state == "all" else (state,), group, branch=branch)


@router.get("/projects/{name}/alerts")
def alert_list(
    name: str, visit: VisitDep, state: Shown = "open", group: Name = "", branch: Name = "", cursor: Offset = 0
) -> Response:
    """`cursor` counts commits or, on one commit's page, its rows."""
    project = visit.project(name)
    latest = select(Bisection).where(Bisection.project_id == project.id).order_by(Bisection.id.desc()).limit(10)
    groups, rows = slice(cursor, cursor + GROUPS_SHOWN), slice(0, ROWS_SHOWN)
    if group:
        groups, rows = slice(0, GROUPS_SHOWN), slice(cursor, cursor + ROWS_OF_ONE_GROUP)
    wanted, worst = _filter(state, group, branch), state == "open" or bool(group)
    with visit.service.database.read() as session:
        failed, stepped = (
            list_groups(session, project.id, table, wanted, worst_first=worst, groups=groups, rows=rows)
            for table in (Failure, Alert)
        )
        bisections = [(each, find_series(session, project.id, each.series_id)) for each in session.scalars(latest)]
        branches = branches_of(session, project.id)
    more_rows = group and any(each.total > rows.stop for each in (*failed.items, *stepped.items))
    values: dict[str, Any] = {"state": state, "group": group, "order": "worst" if worst else "newest"}
    values |= {"following": {"next": rows.stop if more_rows else failed.next or stepped.next}}
    values |= {"bisections": bisections, "branch": branch, "branches": [each.name for each in branches]}
    return visit.page("alerts.html", project, failures=failed.items, groups=stepped.items, **values)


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
        whole = view_reaching(session, project, alert.series_id, alert.base, alert.commit, alert.branch)
    index = alert.kind != "unpaired"
    return visit.page(
        "alert.html",
        project,
        alert=alert,
        index=index,
        figure=series_figure(points, alert.unit, [alert], index=index) if points else None,
        others=[each for each in group if each.id != id],
        bisection=search and BisectionView.model_validate(search),
        whole_series=whole,
    )


def _decision(state: Annotated[TriageState | None, Form()] = None, note: Annotated[Message, Form()] = "") -> Decision:
    """The form shows the note as it is, so an empty one removes it."""
    return Decision(state=state, note=note.strip())


DecisionDep = Annotated[Decision, Depends(_decision)]


@router.post("/projects/{name}/alerts/{id}")
def triage_one_alert(name: str, id: RowId, visit: ActionDep, decision: DecisionDep) -> Response:
    triage_alert(visit.service, visit.project(name, "submit").id, id, decision)
    return redirect(f"/projects/{name}/alerts/{id}")


@router.post("/projects/{name}/failures/{id}")
def triage_one_failure(name: str, id: RowId, visit: ActionDep, decision: DecisionDep) -> Response:
    failure = triage_failure(visit.service, visit.project(name, "submit").id, id, decision)
    return redirect(f"/projects/{name}/alerts", group=failure.group, state="all")


@dataclass(frozen=True)
class Listed:
    """The rows of a group that its page stood for."""

    group: Annotated[Name, Form()]
    among: Annotated[Shown, Form()] = "all"
    branch: Annotated[Name, Form()] = ""
    last_id: Annotated[int, Form(ge=0, le=MAX_ID)] = MAX_ID

    def triage(self, visit: Visit, name: str, table: type[Row], decision: Decision) -> Response:
        wanted = _filter(self.among, self.group, self.branch)
        triage_listed(visit.service, visit.project(name, "submit").id, table, wanted, self.last_id, decision)
        return redirect(f"/projects/{name}/alerts", group=self.group, state="all")


ListedDep = Annotated[Listed, Depends()]


@router.post("/projects/{name}/alerts")
def triage_alerts(name: str, visit: ActionDep, decision: DecisionDep, listed: ListedDep) -> Response:
    return listed.triage(visit, name, Alert, decision)


@router.post("/projects/{name}/failures")
def triage_failures(name: str, visit: ActionDep, decision: DecisionDep, listed: ListedDep) -> Response:
    return listed.triage(visit, name, Failure, decision)
