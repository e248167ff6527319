from datetime import datetime

from fastapi import APIRouter
from sqlalchemy import select

from kernwatch.service.access import projects
from kernwatch.service.api.dependencies import AdminDep, AdminProject, CallerDep, ReadProject, ServiceDep, SubmitProject
from kernwatch.service.jobs.catalogue import Catalogue, list_benchmarks
from kernwatch.service.jobs.requests import Ref
from kernwatch.service.repositories.addresses import redact
from kernwatch.service.store.tables import Project
from kernwatch.service.web.bodies import View
from kernwatch.service.web.paging import Page, PagingDep

router = APIRouter(tags=["projects"])


class ProjectView(View):
    name: str
    repository: str | None
    """Without any user or password."""
    public: bool
    paths: list[str]
    submodules_from: list[str]
    """Without any user or password."""
    created_at: datetime


def _view(project: Project) -> ProjectView:
    view = ProjectView.model_validate(project)
    view.repository = view.repository and redact(view.repository)
    view.submodules_from = [redact(address) for address in view.submodules_from]
    return view


@router.post("/projects", status_code=201)
def create_project(new: projects.NewProject, service: ServiceDep, _admin: AdminDep) -> ProjectView:
    return _view(projects.create_project(service, new))


@router.get("/projects")
def list_projects(service: ServiceDep, caller: CallerDep, paging: PagingDep) -> Page[ProjectView]:
    with service.database.read() as session:
        rows = session.scalars(paging.narrow(select(Project).where(caller.readable()), Project.name))
        return paging.page([_view(row) for row in rows], lambda view: view.name)


@router.get("/projects/{name}")
def get_project(project: ReadProject) -> ProjectView:
    return _view(project)


@router.get("/projects/{name}/benchmarks")
def get_benchmarks(project: SubmitProject, service: ServiceDep, ref: Ref = "HEAD") -> Catalogue:
    """Fetches the repository, and lists the benchmarks at a hash, branch or tag."""
    return list_benchmarks(service, project, ref)


@router.patch("/projects/{name}")
def change_project(
    change: projects.ProjectChange, project: AdminProject, service: ServiceDep, caller: CallerDep
) -> ProjectView:
    """Sets the fields that are given."""
    change.authorise(caller)
    return _view(projects.change_project(service, project, change))


@router.delete("/projects/{name}", status_code=204)
def delete_project(project: AdminProject, service: ServiceDep, _admin: AdminDep) -> None:
    """With its jobs, history and tokens. This cannot be undone."""
    projects.delete_project(service, project)
