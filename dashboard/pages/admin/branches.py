"""Following branches, and measuring their older commits."""

from typing import Annotated, Any

from fastapi import Form, Response

from kernwatch.dashboard.pages.forms import blaming, checked
from kernwatch.dashboard.pages.scope import ScopeForm, scope_fields
from kernwatch.dashboard.pages.visit import ActionDep, Confirmed, VisitDep, page_router, redirect
from kernwatch.reports.models import Name
from kernwatch.service.history.branches import following, scheduling
from kernwatch.service.history.branches.settings import BranchSettings, settings_of
from kernwatch.service.history.commits import branches_of

router = page_router()

MAX_OFFERED = 200


class BranchForm(ScopeForm):
    branch: Name = ""
    poll: bool = False
    bisect: bool = False
    max_commits: str = ""
    pin_every: str = ""
    pinned: str = ""


def _filled(**typed: str) -> dict[str, Any]:
    return {name: text.strip() for name, text in typed.items() if text.strip()}


@router.get("/projects/{name}/settings/branches")
def branches_page(name: str, visit: VisitDep, edit: str = "") -> Response:
    project = visit.project(name, "admin")
    with visit.service.database.read() as session:
        rows = branches_of(session, project.id)
        # The default branch has a row for its series, whether or not anyone follows it.
        followed = {row.name for row in rows if row.settings or row.poll}
        branches = [view for view in following.branch_views(session, project.id) if view.name in followed]
    known = list(visit.service.mirror(project).branches()) if project.repository else []
    edited = next((view for view in branches if view.name == edit), None)
    likely = [*(row.name for row in rows), "main", "master"]
    first = next((each for each in likely if each in known and each not in followed), "")
    settings = edited or BranchSettings()
    stored = settings.model_dump() | scope_fields(settings) | {"branch": edit if edited else first}
    form = visit.form(visit.request.url.path, stored)
    values: dict[str, Any] = {"branches": branches, "known": known[:MAX_OFFERED], "edited": edited}
    return visit.page("admin/branches.html", project, form=form, **values)


@router.post("/projects/{name}/settings/branches")
def follow(name: str, visit: ActionDep, form: Annotated[BranchForm, Form()]) -> Response:
    project, branch = visit.project(name, "admin"), form.branch.strip()
    with visit.service.database.read() as session:
        earlier = next((settings_of(row) for row in branches_of(session, project.id) if row.name == branch), None)
    numbers = _filled(max_commits=form.max_commits, pin_every=form.pin_every, pinned=form.pinned)
    settings = checked(BranchSettings, form.scope(earlier) | numbers | {"poll": form.poll, "bisect": form.bisect})
    following.follow(visit.service, project, branch, settings)
    return redirect(f"/projects/{name}/settings/branches", saved=1)


@router.post("/projects/{name}/settings/unfollow")
def unfollow(name: str, visit: ActionDep, branch: Annotated[Name, Form()], confirmed: Confirmed = False) -> Response:
    project = visit.project(name, "admin")
    if not confirmed:
        lost = "New commits are no longer measured. Measurements stay, but only the default branch keeps its alerts."
        return visit.confirm(project, f"Stop following {branch}?", lost, "Stop following", branch=branch)
    following.unfollow(visit.service, project, branch)
    return redirect(f"/projects/{name}/settings/branches", saved=1)


@router.post("/projects/{name}/settings/backfill")
def backfill(
    name: str,
    visit: ActionDep,
    branch: Annotated[str, Form()] = "",
    base: Annotated[str, Form()] = "",
    every: Annotated[str, Form()] = "",
) -> Response:
    project = visit.project(name, "submit")
    request = checked(scheduling.Backfill, _filled(branch=branch, base=base, every=every))
    with blaming("base"):
        scheduling.backfill(visit.service, project, request)
    return redirect("/jobs", project=name)
