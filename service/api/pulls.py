"""The webhooks, and a project's link."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Header, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import ValidationError
from sqlalchemy import delete

from kernwatch.service.api.dependencies import AdminDep, AdminProject, ServiceDep
from kernwatch.service.context import Service
from kernwatch.service.errors import InvalidError, NotFoundError, UnauthorizedError
from kernwatch.service.forges.contract import Deliveries, Event
from kernwatch.service.forges.github import webhooks as github
from kernwatch.service.forges.gitlab import webhooks as gitlab
from kernwatch.service.pulls.events import deliver
from kernwatch.service.pulls.links import LinkRequest, link_project, note_delivery
from kernwatch.service.pulls.tables import Link
from kernwatch.service.web.bodies import View

router = APIRouter(tags=["pull requests"])

# Anyone can send a delivery that is refused, so a larger one is not read for its repository.
MAX_REFUSED_BYTES = 2**18

_READERS: dict[str, Deliveries] = {"github": github, "gitlab": gitlab}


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
    body, secret = await request.body(), service.settings.github_webhook_secret
    genuine = False
    if secret:
        genuine = await run_in_threadpool(github.is_signed, secret.get_secret_value(), body, x_hub_signature_256)
    refusal = "The signature is wrong. The webhook's secret must be KERNWATCH_GITHUB_WEBHOOK_SECRET."
    return await run_in_threadpool(_receive, service, "github", x_github_event, body, None if genuine else refusal)


@router.post("/webhooks/gitlab", status_code=202)
async def gitlab_webhook(
    request: Request, service: ServiceDep, x_gitlab_event: Annotated[str, Header()] = ""
) -> Delivered:
    """Takes the webhook's secret token, or its signature, in place of a token."""
    body, secret = await request.body(), service.settings.gitlab_webhook_secret
    genuine = False
    if secret:
        genuine = await run_in_threadpool(gitlab.is_genuine, secret.get_secret_value(), body, request.headers)
    refusal = "The token is wrong. The webhook's secret or signing token must be KERNWATCH_GITLAB_WEBHOOK_SECRET."
    return await run_in_threadpool(_receive, service, "gitlab", x_gitlab_event, body, None if genuine else refusal)


def _receive(service: Service, forge: str, kind: str, body: bytes, refusal: str | None) -> Delivered:
    reader = _READERS[forge]
    try:
        if refusal:
            raise UnauthorizedError(refusal)
        found = _read(reader, kind, body)
    except (InvalidError, UnauthorizedError) as error:
        note_delivery(service, forge, reader.repository_of(body[:MAX_REFUSED_BYTES]), str(error))
        raise
    delivered = Delivered(projects=deliver(service, forge, *found) if found else [])
    note_delivery(service, forge, reader.repository_of(body), None)
    return delivered


def _read(reader: Deliveries, kind: str, body: bytes) -> tuple[str, Event] | None:
    try:
        return reader.read_delivery(kind, body)
    except ValidationError as error:
        first = error.errors()[0]
        raise InvalidError(
            f"Not a {kind} event: {'.'.join(map(str, first['loc'])) or 'body'}: {first['msg']}"
        ) from None
