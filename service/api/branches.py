"""The REST routes of followed branches and backfills."""

from typing import Annotated

from fastapi import APIRouter, Path

from kernwatch.reports.models import Name
from kernwatch.service.api.dependencies import AdminProject, ReadProject, ServiceDep, SubmitProject
from kernwatch.service.history.bodies import Affected
from kernwatch.service.history.branches import following, scheduling
from kernwatch.service.history.branches.settings import BranchSettings
from kernwatch.service.web.paging import Page

router = APIRouter(prefix="/projects/{name}", tags=["history"])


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
def backfill(request: scheduling.Backfill, project: SubmitProject, service: ServiceDep) -> Affected:
    """Answers with the number of jobs, counting any that were run before and are not run again."""
    return Affected(count=len(scheduling.backfill(service, project, request)))
