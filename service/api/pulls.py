"""The webhook, and a project's link."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Header, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import ValidationError
from sqlalchemy import delete

from kernwatch.service.api.dependencies import AdminDep, AdminProject, ServiceDep
from kernwatch.service.context import Service
from kernwatch.service.errors import InvalidError, NotFoundError, UnauthorizedError
from kernwatch.service.forges.github import webhooks as github
from kernwatch.service.pulls.events import deliver
from kernwatch.service.pulls.links import LinkRequest, link_project, note_delivery
from kernwatch.service.pulls.tables import Link
from kernwatch.service.web.bodies import View

router = APIRouter(tags=["pull requests"])

# Anyone can send a delivery that is refused, so a larger one is not read for its repository.
MAX_REFUSED_BYTES = 2**18


class LinkView(LinkRequest):
    polled_at: datetime
    problem: str | None
    """The forge's latest refusal."""
    problem_at: datetime | None
    delivered_at: datetime | None
    """When the webhook's last delivery was taken."""
    refusal: str | None
    """Why the last one that was not taken was refused."""
    refused_at: datetime | None
    published_at: datetime | None
    """When the forge last took all that was sent for a pull request."""
    publish_problem: str | None
    publish_failed_at: datetime | None


class Delivered(View):
    projects: list[str]
    """Those that it concerned."""


def _view(link: Link) -> LinkView:
    health = LinkView.model_fields.keys() - LinkRequest.model_fields.keys()
    return LinkView(**link.request, **{name: getattr(link, name) for name in health})


# For an admin of the whole service, since the service's token may reach repositories that a project's admin may not.
@router.put("/projects/{name}/link")
def put_link(request: LinkRequest, project: AdminProject, service: ServiceDep, _admin: AdminDep) -> LinkView:
    """Has the project's pull requests measured and commented on."""
    return _view(link_project(service, project, request))


@router.get("/projects/{name}/link")
def get_link(project: AdminProject, service: ServiceDep) -> LinkView:
    with service.database.read() as session:
        link = session.get(Link, project.id)
    if link is None:
        raise NotFoundError(f"Project {project.name!r} is not linked to a repository's pull requests.")
    return _view(link)


@router.delete("/projects/{name}/link", status_code=204)
def delete_link(project: AdminProject, service: ServiceDep) -> None:
    """Jobs and comments stay."""
    with service.database.write() as session:
        session.execute(delete(Link).where(Link.project_id == project.id))


@router.post("/webhooks/github", status_code=202)
async def github_webhook(
    request: Request,
    service: ServiceDep,
    x_github_event: Annotated[str, Header()] = "",
    x_hub_signature_256: Annotated[str, Header()] = "",
) -> Delivered:
    """Takes a signature in place of a token."""
    return await run_in_threadpool(_from_github, service, x_github_event, await request.body(), x_hub_signature_256)


def _from_github(service: Service, kind: str, body: bytes, signature: str) -> Delivered:
    try:
        delivered = _take(service, kind, body, signature)
    except (InvalidError, UnauthorizedError) as error:
        note_delivery(service, "github", github.repository_of(body[:MAX_REFUSED_BYTES]), str(error))
        raise
    note_delivery(service, "github", github.repository_of(body), None)
    return delivered


def _take(service: Service, kind: str, body: bytes, signature: str) -> Delivered:
    secret = service.settings.github_webhook_secret
    if not (secret and github.is_signed(secret.get_secret_value(), body, signature)):
        raise UnauthorizedError("The signature is wrong. The webhook's secret must be KERNWATCH_GITHUB_WEBHOOK_SECRET.")
    try:
        found = github.read_delivery(kind, body)
    except ValidationError as error:
        first = error.errors()[0]
        raise InvalidError(
            f"Not a {kind} event: {'.'.join(map(str, first['loc'])) or 'body'}: {first['msg']}"
        ) from None
    return Delivered(projects=deliver(service, "github", *found) if found else [])
