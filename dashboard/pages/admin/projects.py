"""Adding, changing and removing a project."""

from typing import Annotated, Any

from fastapi import Form, Response
from pydantic import BaseModel
from sqlalchemy import func, select

from kernwatch.dashboard.pages.forms import blaming, checked, parts
from kernwatch.dashboard.pages.visit import ActionDep, Confirmed, VisitDep, page_router, redirect
from kernwatch.service.access import projects
from kernwatch.service.history.tables import Series
from kernwatch.service.repositories.addresses import redact
from kernwatch.service.repositories.passwords import lost_passwords, repository_address, submodule_addresses
from kernwatch.service.store.keys import Keys
from kernwatch.service.store.tables import Job, Project

router = page_router()


class ProjectForm(BaseModel):
    repository: str = ""
    private: bool = False
    paths: str = ""
    submodules_from: str = ""

    def values(self, addresses: list[str]) -> dict[str, Any]:
        """The form shows `addresses` without their passwords. One that comes back unchanged keeps its own."""
        whole = {redact(address): address for address in addresses}
        repository = self.repository.strip()
        return {
            "repository": whole.get(repository, repository) or None,
            "public": not self.private,
            "paths": parts(self.paths, "\n"),
            "submodules_from": [whole.get(address, address) for address in parts(self.submodules_from, "\n")],
        }


class NewProjectForm(ProjectForm):
    name: str = ""


@router.get("/new-project")
def new_project(visit: VisitDep) -> Response:
    visit.caller.require("admin")
    return visit.page("admin/new_project.html", None)


@router.post("/new-project")
def add_project(visit: ActionDep, form: Annotated[NewProjectForm, Form()]) -> Response:
    visit.caller.require("admin")
    new = checked(projects.NewProject, form.values([]) | {"name": form.name.strip()})
    with blaming("repository"):
        project = projects.create_project(visit.service, new)
    return redirect(f"/projects/{project.name}/{'benchmarks' if project.repository else 'import'}")


@router.get("/projects/{name}/settings")
def settings_page(name: str, visit: VisitDep) -> Response:
    project = visit.project(name, "admin")
    stored = {
        "repository": project.repository and redact(project.repository),
        "private": not project.public,
        "paths": "\n".join(project.paths),
        "submodules_from": "\n".join(map(redact, project.submodules_from)),
    }
    lost = lost_passwords(visit.service.database.keys, project)
    return visit.page("admin/project.html", project, form=visit.form(visit.request.url.path, stored), lost=lost)


def _changes(keys: Keys, project: Project, form: ProjectForm) -> projects.ProjectChange:
    repository, submodules = repository_address(keys, project), submodule_addresses(keys, project)
    values = form.values(submodules) | {"repository": form.values([repository or ""])["repository"]}
    stored = {"repository": repository, "submodules_from": submodules, "public": project.public, "paths": project.paths}
    return checked(projects.ProjectChange, {key: new for key, new in values.items() if new != stored[key]})


@router.post("/projects/{name}/settings")
def change_project(name: str, visit: ActionDep, form: Annotated[ProjectForm, Form()]) -> Response:
    project = visit.project(name, "admin")
    change = _changes(visit.service.database.keys, project, form)
    change.authorise(visit.caller)
    with blaming("repository"):
        projects.change_project(visit.service, project, change)
    return redirect(f"/projects/{name}/settings", saved=1)


@router.post("/projects/{name}/remove")
def remove_project(name: str, visit: ActionDep, confirmed: Confirmed = False) -> Response:
    project = visit.project(name, "admin")
    visit.caller.require("admin")
    if not confirmed:
        with visit.service.database.read() as session:
            jobs, series = (
                session.scalar(select(func.count()).where(t.project_id == project.id)) for t in (Job, Series)
            )
        lost = f"Its jobs ({jobs:,}), series ({series:,}), alerts and tokens go with it. This cannot be undone."
        return visit.confirm(project, f"Remove the project {name}?", lost, "Remove the project")
    projects.delete_project(visit.service, project)
    return redirect("/projects")
