"""Linking a project to its pull requests, and how the link is doing."""

import re
from contextlib import suppress
from typing import Annotated

from fastapi import Form, Response

from kernwatch.dashboard.pages.forms import blaming, checked
from kernwatch.dashboard.pages.scope import ScopeForm, scope_fields
from kernwatch.dashboard.pages.visit import ActionDep, Confirmed, Visit, VisitDep, page_router, redirect
from kernwatch.service.api import pulls
from kernwatch.service.errors import NotFoundError
from kernwatch.service.forges.registry import FORGES
from kernwatch.service.pulls.links import LinkRequest, link_project
from kernwatch.service.settings import Settings
from kernwatch.service.store.tables import Project

router = page_router()

_ADDRESS = re.compile(r"(?:\w+://[^/]+/|[^/:]+:)([^/]+/.+?)(?:\.git)?(?:/-/.*|/)?")


class LinkForm(ScopeForm):
    forge: str = "github"
    repository: str = ""
    strict: bool = False
    drafts: bool = False


def _name_in(address: str) -> str:
    """`OWNER/NAME` with any subgroups, from a repository's address."""
    found = _ADDRESS.fullmatch(address)
    return found[1] if found else ""


def _likely_forge(settings: Settings, address: str) -> str:
    only_gitlab = settings.gitlab_token and not (settings.github_token or settings.github_app_id)
    own_host = settings.gitlab_api_url.host if settings.gitlab_api_url else None
    site = address.removesuffix(".git").removesuffix(_name_in(address))
    return "gitlab" if only_gitlab or (own_host or "gitlab.") in site else "github"


def _link(visit: Visit, project: Project) -> pulls.LinkView | None:
    with suppress(NotFoundError):
        return pulls.get_link(project, visit.service)
    return None


@router.get("/projects/{name}/settings/bot")
def bot_page(name: str, visit: VisitDep) -> Response:
    project = visit.project(name, "admin")
    link = _link(visit, project)
    address = project.repository or ""
    likely = {"forge": _likely_forge(visit.service.settings, address), "repository": _name_in(address)}
    form = visit.form(visit.request.url.path, link.model_dump() | scope_fields(link) if link else likely)
    forges = {forge: kind.title for forge, kind in FORGES.items()}
    return visit.page("admin/bot.html", project, link=link, form=form, forges=forges)


@router.post("/projects/{name}/settings/bot")
def link(name: str, visit: ActionDep, form: Annotated[LinkForm, Form()]) -> Response:
    project, typed = visit.project(name, "admin"), form.repository.strip()
    visit.caller.require("admin")
    own = {"forge": form.forge, "repository": _name_in(typed) or typed, "strict": form.strict, "drafts": form.drafts}
    request = checked(LinkRequest, form.scope(_link(visit, project)) | own)
    with blaming("repository"):
        link_project(visit.service, project, request)
    return redirect(f"/projects/{name}/settings/bot", saved=1)


@router.post("/projects/{name}/settings/unlink")
def unlink(name: str, visit: ActionDep, confirmed: Confirmed = False) -> Response:
    project = visit.project(name, "admin")
    if not confirmed:
        lost = "Pull requests are no longer measured, and a required status never arrives. Jobs and comments stay."
        return visit.confirm(project, "Unlink the bot?", lost, "Unlink")
    pulls.delete_link(project, visit.service)
    return redirect(f"/projects/{name}/settings/bot", saved=1)
