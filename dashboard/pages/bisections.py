"""Starting, watching and cancelling bisections."""

from typing import Annotated

from fastapi import Form, Response
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from kernwatch.dashboard.pages.series import DEFAULT_SPAN
from kernwatch.dashboard.pages.visit import ActionDep, VisitDep, address, page_router, redirect
from kernwatch.reports.models import Name
from kernwatch.service.history.bisections import control
from kernwatch.service.history.bisections.control import BisectionView
from kernwatch.service.history.commits import branches_of, on_branch, positions_of
from kernwatch.service.history.series.identity import find_series
from kernwatch.service.history.series.views import MAX_POINTS
from kernwatch.service.history.tables import BranchCommit, MeasurementRow, SeriesHead
from kernwatch.service.store.tables import Project
from kernwatch.service.web.paging import RowId

router = page_router()

POINTS_BEFORE = 50


def view_reaching(
    session: Session, project: Project, series_id: int, base: str, head: str, branch_name: str = ""
) -> str | None:
    """The address of a series' page that shows two commits: on a branch that has them, and far enough back."""
    positions = positions_of(session, project.id, [base, head])
    drawn = [each for each in branches_of(session, project.id) if session.get(SeriesHead, (each.id, series_id))]
    if not drawn:
        return None
    branch = min(
        drawn,
        key=lambda each: (not session.get(BranchCommit, (each.id, positions.get(head, 0))), each.name != branch_name),
    )
    since = MeasurementRow.position >= positions.get(base, 0), on_branch(branch.id, MeasurementRow.position)
    later = select(MeasurementRow.position).where(MeasurementRow.series_id == series_id, *since).limit(MAX_POINTS)
    last = session.execute(select(func.count()).select_from(later.subquery())).scalar_one() + POINTS_BEFORE
    return address(
        f"/projects/{project.name}/series/{series_id}",
        branch=None if branch.is_default else branch.name,
        last=min(last, MAX_POINTS) if last > DEFAULT_SPAN else None,
    )


@router.post("/projects/{name}/alerts/{id}/bisect")
def bisect_alert(name: str, id: RowId, visit: ActionDep) -> Response:
    started = control.bisect_alert(visit.service, visit.project(name, "submit"), id)
    return redirect(f"/projects/{name}/bisections/{started.id}")


@router.post("/projects/{name}/failures/{id}/bisect")
def bisect_failure(name: str, id: RowId, visit: ActionDep) -> Response:
    started = control.bisect_failure(visit.service, visit.project(name, "submit"), id)
    return redirect(f"/projects/{name}/bisections/{started.id}")


@router.post("/projects/{name}/series/{id}/bisect")
def bisect_series(
    name: str, id: RowId, visit: ActionDep, base: Annotated[Name, Form()], head: Annotated[Name, Form()]
) -> Response:
    started = control.start_bisection(visit.service, visit.project(name, "submit"), id, base.strip(), head.strip())
    return redirect(f"/projects/{name}/bisections/{started.id}")


@router.get("/projects/{name}/bisections/{id}")
def bisection_page(name: str, id: RowId, visit: VisitDep) -> Response:
    project = visit.project(name)
    with visit.service.database.read() as session:
        search = BisectionView.model_validate(control.find_bisection(session, project.id, id))
        series = find_series(session, project.id, search.series_id)
        whole = view_reaching(session, project, series.id, search.good, search.bad)
    return visit.page("bisection.html", project, bisection=search, series=series, whole_series=whole)


@router.post("/projects/{name}/bisections/{id}/cancel")
def cancel_bisection(name: str, id: RowId, visit: ActionDep) -> Response:
    control.cancel_bisection(visit.service, visit.project(name, "submit").id, id)
    return redirect(f"/projects/{name}/bisections/{id}")
