"""The list of projects, and a project's overview."""

from fastapi import Response
from sqlalchemy import func, select

from kernwatch.dashboard.pages.alerts import points_around
from kernwatch.dashboard.pages.jobs import list_jobs, tallies
from kernwatch.dashboard.pages.visit import VisitDep, page_router, redirect
from kernwatch.dashboard.views.history import excerpts, heat_map, sparkline
from kernwatch.reports.models import FAILURES
from kernwatch.service.history.alerts.views import AlertFilter, Filter, list_alerts, list_failures
from kernwatch.service.history.commits import branches_of, find_branch
from kernwatch.service.history.tables import Alert, AlertState, Failure, Series, SeriesHead
from kernwatch.service.web.paging import Paging

router = page_router()

SPARKLINE_POINTS = 30

_FAILING: tuple[AlertState, ...] = "open", "acknowledged"
_REGRESSED = Alert.state == "open", Alert.slowdown > 0


@router.get("/")
@router.get("/projects")
def projects_page(visit: VisitDep) -> Response:
    projects = visit.projects()
    if len(projects) == 1 and visit.request.url.path == "/":
        return redirect(f"/projects/{projects[0].name}")
    counts = select(Alert.project_id, func.count()).where(*_REGRESSED).group_by(Alert.project_id)
    with visit.service.database.read() as session:
        regressions = dict(session.execute(counts).all())
        failures = select(Failure.project_id, func.count()).where(Failure.state.in_(_FAILING))
        failing = dict(session.execute(failures.group_by(Failure.project_id)).all())
    return visit.page("projects.html", None, projects=projects, regressions=regressions, failing=failing)


@router.get("/projects/{name}")
def overview(name: str, visit: VisitDep, branch: str = "") -> Response:
    project = visit.project(name)
    with visit.service.database.read() as session:
        followed = find_branch(session, project.id, branch)
        # A project with no history has no branch to name.
        wanted = AlertFilter(("open",), branch=followed.name if followed.id else None, verdict="slower", order="worst")
        worst = list_alerts(session, project.id, Paging(limit=200), wanted)
        unfixed = Filter(_FAILING, branch=wanted.branch)
        failures = list_failures(session, project.id, Paging(), unfixed).items
        failing = session.scalar(unfixed.select(session, Failure, project.id).with_only_columns(func.count()))
        counts = select(func.count(), func.count(Alert.position.distinct())).where(Alert.project_id == project.id)
        total, commits = session.execute(counts.where(Alert.branch_id == followed.id, *_REGRESSED)).one()
        groups = excerpts(worst.items)
        sparklines = {
            alert.id: sparkline(points_around(session, project, alert, SPARKLINE_POINTS), alert)
            for shown, _ in groups
            for alert in shown
        }
        names = Series.id, Series.benchmark, Series.backend, Series.device
        heads = select(*names, SeriesHead.status, SeriesHead.recent_change, SeriesHead.recent_verdict)
        series = session.execute(
            heads.join_from(SeriesHead, Series).where(
                SeriesHead.branch_id == followed.id, SeriesHead.status.in_(["ok", *FAILURES])
            )
        ).all()
        branches = branches_of(session, project.id)
    jobs = list_jobs(visit, project, Paging(limit=5)).items
    return visit.page(
        "overview.html",
        project,
        branch=followed,
        branches=branches,
        groups=groups,
        failures=excerpts(failures),
        failing=failing,
        total=total,
        commits=commits,
        sparklines=sparklines,
        heat=heat_map(series),
        jobs=jobs,
        tallies=tallies(visit, jobs),
    )
