"""The REST routes of series."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from pydantic import Field
from pydantic_core import to_json

from kernwatch.reports.models import Name
from kernwatch.service.api.dependencies import AdminProject, ReadProject, ServiceDep
from kernwatch.service.history.bodies import Affected, Id
from kernwatch.service.history.commits import find_branch
from kernwatch.service.history.series import views
from kernwatch.service.history.series.identity import find_series
from kernwatch.service.history.series.joining import join_series
from kernwatch.service.history.series.pruning import prune_samples
from kernwatch.service.history.series.renames import rename_benchmark, rename_device
from kernwatch.service.history.tables import LAST_POSITION
from kernwatch.service.web.bodies import StrictBody
from kernwatch.service.web.paging import Page, PagingDep, RowId

router = APIRouter(prefix="/projects/{name}", tags=["history"])

BranchName = Annotated[Name | None, Query(description="A followed branch; by default the repository's own default.")]


@router.get("/series")
def list_series(
    project: ReadProject,
    service: ServiceDep,
    paging: PagingDep,
    branch: BranchName = None,
    benchmark: Name | None = None,
    search: Name = "",
) -> Page[views.SeriesView]:
    with service.database.read() as session:
        followed = find_branch(session, project.id, branch)
        return views.list_series(session, followed, paging, benchmark=benchmark, search=search)


@router.get("/series/{id}")
def get_series(id: RowId, project: ReadProject, service: ServiceDep, branch: BranchName = None) -> views.SeriesView:
    with service.database.read() as session:
        return views.get_series(session, find_branch(session, project.id, branch), id)


@router.get("/series/{id}/points", response_model=Page[views.Point])
def list_points(
    id: RowId,
    project: ReadProject,
    service: ServiceDep,
    branch: BranchName = None,
    limit: Annotated[int, Query(ge=1, le=views.MAX_POINTS)] = 2000,
    cursor: Annotated[int | None, Query(ge=1, le=LAST_POSITION)] = None,
) -> Response:
    """The latest commits, oldest first. `next` leads to the ones before them."""
    with service.database.read() as session:
        find_series(session, project.id, id)
        page = views.read_points(session, find_branch(session, project.id, branch), id, limit=limit, before=cursor)
    return Response(to_json(dict(page)), media_type="application/json")


class NewName(StrictBody):
    old: Name
    new: Annotated[Name, Field(min_length=1)]
    of: Literal["benchmark", "device"] = "benchmark"


@router.post("/renames")
def rename(names: NewName, project: AdminProject, service: ServiceDep) -> Affected:
    """Lets a renamed benchmark or device keep its history. Answers with the number of series."""
    renaming = rename_device if names.of == "device" else rename_benchmark
    return Affected(count=renaming(service, project.id, names.old, names.new))


class Joining(StrictBody):
    series: Annotated[list[Id], Field(min_length=1, max_length=1000)]


@router.post("/series/{id}/join")
def join(id: RowId, others: Joining, project: AdminProject, service: ServiceDep) -> Affected:
    """Moves other series into this one, for good. Answers with their number."""
    return Affected(count=join_series(service, project.id, id, others.series))


class Pruning(StrictBody):
    older_than_days: Annotated[float, Field(ge=0, le=36_500)]


@router.post("/prune")
def prune(pruning: Pruning, project: AdminProject, service: ServiceDep) -> Affected:
    """Deletes raw samples and keeps the summaries. Answers with the number of measurements."""
    return Affected(count=prune_samples(service, pruning.older_than_days, project.id))
