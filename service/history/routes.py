"""The REST routes of series, alerts, comparisons, bisections and followed branches."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Response
from pydantic import BaseModel, Field, create_model, model_validator
from pydantic_core import to_json
from sqlalchemy import select

from kernwatch.reports.models import Name
from kernwatch.service.dependencies import AdminDep, AdminProject, ReadProject, ServiceDep, SubmitProject
from kernwatch.service.errors import NotFoundError
from kernwatch.service.history import alerts, bisection, compare, following, points
from kernwatch.service.history.alerts import AlertView, Direction, Order, Triage
from kernwatch.service.history.bisection import BisectionView
from kernwatch.service.history.branches import BranchSettings
from kernwatch.service.history.commits import find_branch
from kernwatch.service.history.pruning import prune_samples
from kernwatch.service.history.renames import rename_benchmark
from kernwatch.service.history.series import find_series
from kernwatch.service.history.tables import LAST_POSITION, AlertState, AlertWebhook, Bisection
from kernwatch.service.history.webhook import NewWebhook, set_webhook
from kernwatch.service.job_requests import JobRequest, Ref
from kernwatch.service.paging import MAX_ID, Page, PagingDep, RowId
from kernwatch.service.projects import Request
from kernwatch.service.views import JobView, job_views

router = APIRouter(prefix="/projects/{name}", tags=["history"])

BranchName = Annotated[Name | None, Query(description="A followed branch; by default the repository's own default.")]
Id = Annotated[int, Field(ge=0, le=MAX_ID)]

_point_fields = {name: (kind, ...) for name, kind in points.Point.__annotations__.items()}
PointView = create_model("Point", **_point_fields)  # type: ignore[call-overload]


class Count(BaseModel):
    count: int


@router.get("/series")
def list_series(
    project: ReadProject,
    service: ServiceDep,
    paging: PagingDep,
    branch: BranchName = None,
    benchmark: Name | None = None,
    search: Name = "",
) -> Page[points.SeriesView]:
    with service.database.read() as session:
        followed = find_branch(session, project.id, branch)
        return points.list_series(session, followed, paging, benchmark=benchmark, search=search)


@router.get("/series/{id}")
def get_series(id: RowId, project: ReadProject, service: ServiceDep, branch: BranchName = None) -> points.SeriesView:
    with service.database.read() as session:
        return points.get_series(session, find_branch(session, project.id, branch), id)


@router.get("/series/{id}/points", response_model=Page[PointView])
def list_points(
    id: RowId,
    project: ReadProject,
    service: ServiceDep,
    branch: BranchName = None,
    limit: Annotated[int, Query(ge=1, le=points.MAX_POINTS)] = 2000,
    cursor: Annotated[int | None, Query(ge=1, le=LAST_POSITION)] = None,
) -> Response:
    """The latest commits, oldest first. `next` leads to the ones before them."""
    with service.database.read() as session:
        find_series(session, project.id, id)
        page = points.read_points(session, find_branch(session, project.id, branch), id, limit=limit, before=cursor)
    body = {"items": [point._asdict() for point in page.items], "next": page.next and str(page.next)}
    return Response(to_json(body), media_type="application/json")


@router.get("/alerts")
def list_alerts(
    project: ReadProject,
    service: ServiceDep,
    paging: PagingDep,
    state: Annotated[list[AlertState], Query(default_factory=list, max_length=4)],
    verdict: Direction | None = None,
    group: Name | None = None,
    benchmark: Name | None = None,
    series_id: Id | None = None,
    branch: Annotated[Name | None, Query(description="By default, all followed branches.")] = None,
    order: Order = "newest",
) -> Page[AlertView]:
    with service.database.read() as session:
        return alerts.list_alerts(
            session,
            project.id,
            paging,
            state=state,
            verdict=verdict,
            group=group,
            benchmark=benchmark,
            series_id=series_id,
            branch_id=find_branch(session, project.id, branch).id if branch else None,
            order=order,
        )


@router.patch("/alerts")
def triage_group(group: Name, triage: Triage, project: SubmitProject, service: ServiceDep) -> Count:
    """Triages every alert of a group."""
    return Count(count=alerts.triage_group(service, project.id, group, triage))


@router.get("/alerts/{id}")
def get_alert(id: RowId, project: ReadProject, service: ServiceDep) -> AlertView:
    with service.database.read() as session:
        return alerts.get_alert(session, project.id, id)


@router.patch("/alerts/{id}")
def triage_alert(id: RowId, triage: Triage, project: SubmitProject, service: ServiceDep) -> AlertView:
    return alerts.triage_alert(service, project.id, id, triage)


@router.get("/compare", response_model=compare.Comparison)
def compare_commits(
    base: Name, head: Name, project: ReadProject, service: ServiceDep, samples: bool = False, diffs: bool = False
) -> Response:
    """From a paired run where there is one, else from stored results."""
    comparison = compare.compare_commits(service, project, base.strip(), head.strip(), samples=samples, diffs=diffs)
    return Response(comparison.model_dump_json(), media_type="application/json")


class PairedRun(JobRequest):
    base: Ref


@router.post("/compare", status_code=201)
def order_paired_run(request: PairedRun, project: SubmitProject, service: ServiceDep) -> JobView:
    """Answers with the same run if it is queued or running already."""
    job = compare.order_paired_run(service, project, JobRequest(**dict(request)))
    with service.database.read() as session:
        return job_views(session, [job])[0]


class NewBisection(Request):
    alert_id: Id | None = None
    series_id: Id | None = None
    good: Ref | None = None
    bad: Ref | None = None

    @model_validator(mode="after")
    def _one_form(self) -> "NewBisection":
        given = [value is not None for value in (self.series_id, self.good, self.bad)]
        if not (all(given) if self.alert_id is None else not any(given)):
            raise ValueError("give either alert_id, or series_id, good and bad")
        return self


@router.post("/bisections", status_code=201)
def start_bisection(new: NewBisection, project: SubmitProject, service: ServiceDep) -> BisectionView:
    if new.alert_id is not None:
        return BisectionView.model_validate(bisection.bisect_alert(service, project, new.alert_id))
    started = bisection.start_bisection(service, project, new.series_id or 0, new.good or "", new.bad or "")
    return BisectionView.model_validate(started)


@router.get("/bisections")
def list_bisections(project: ReadProject, service: ServiceDep, paging: PagingDep) -> Page[BisectionView]:
    """Newest first."""
    statement = paging.narrow(select(Bisection).filter_by(project_id=project.id), Bisection.id, descending=True)
    with service.database.read() as session:
        return paging.page([BisectionView.model_validate(row) for row in session.scalars(statement)], lambda v: v.id)


@router.get("/bisections/{id}")
def get_bisection(id: RowId, project: ReadProject, service: ServiceDep) -> BisectionView:
    with service.database.read() as session:
        return BisectionView.model_validate(bisection.find_bisection(session, project.id, id))


@router.post("/bisections/{id}/cancel")
def cancel_bisection(id: RowId, project: SubmitProject, service: ServiceDep) -> BisectionView:
    return BisectionView.model_validate(bisection.cancel_bisection(service, project.id, id))


@router.get("/branches")
def list_branches(project: ReadProject, service: ServiceDep) -> Page[following.BranchView]:
    with service.database.read() as session:
        return Page(items=following.branch_views(session, project.id))


@router.put("/branches/{branch:path}")
def follow_branch(
    branch: Annotated[Name, Path()], project: AdminProject, service: ServiceDep, settings: BranchSettings | None = None
) -> following.BranchView:
    """Follows a branch, or replaces its settings."""
    following.follow(service, project, branch, settings or BranchSettings())
    return next(view for view in list_branches(project, service).items if view.name == branch)


@router.delete("/branches/{branch:path}", status_code=204)
def unfollow_branch(branch: Annotated[Name, Path(min_length=1)], project: AdminProject, service: ServiceDep) -> None:
    following.unfollow(service, project, branch)


@router.post("/backfills", status_code=202)
def backfill(request: following.Backfill, project: SubmitProject, service: ServiceDep) -> Count:
    """Answers with the number of jobs, counting any that were run before and are not run again."""
    return Count(count=len(following.backfill(service, project, request)))


class NewName(Request):
    old: Name
    new: Annotated[Name, Field(min_length=1)]


@router.post("/renames")
def rename(names: NewName, project: AdminProject, service: ServiceDep) -> Count:
    """Lets a renamed benchmark keep its history. Answers with the number of series."""
    return Count(count=rename_benchmark(service, project.id, names.old, names.new))


class WebhookView(BaseModel):
    url: str
    signed: bool
    error: str | None
    """Why the last delivery failed."""


@router.get("/alert-webhook")
def get_alert_webhook(project: AdminProject, service: ServiceDep) -> WebhookView:
    with service.database.read() as session:
        webhook = session.get(AlertWebhook, project.id)
    if webhook is None:
        raise NotFoundError("The project has no alert webhook.")
    return WebhookView(url=webhook.url, signed=bool(webhook.secret), error=webhook.error)


@router.put("/alert-webhook")
def set_alert_webhook(webhook: NewWebhook, project: ReadProject, _admin: AdminDep, service: ServiceDep) -> WebhookView:
    """Takes an admin of the whole service, since the service will call this address from inside its network."""
    set_webhook(service, project, webhook)
    return get_alert_webhook(project, service)


@router.delete("/alert-webhook", status_code=204)
def delete_alert_webhook(project: AdminProject, service: ServiceDep) -> None:
    set_webhook(service, project, None)


class Pruning(Request):
    older_than_days: Annotated[float, Field(ge=0, le=36_500)]


@router.post("/prune")
def prune(pruning: Pruning, project: AdminProject, service: ServiceDep) -> Count:
    """Deletes raw samples and keeps the summaries. Answers with the number of measurements."""
    return Count(count=prune_samples(service, pruning.older_than_days, project.id))
