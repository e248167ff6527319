"""Linking a project to a repository on a forge, and reaching that."""

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated

from pydantic import StringConstraints, ValidationInfo, field_validator
from sqlalchemy import delete, select, update

from kernwatch.reports.models import clip
from kernwatch.service.calls.durable import RetryLaterError
from kernwatch.service.context import Service
from kernwatch.service.errors import InvalidError, RepositoryError, UnavailableError
from kernwatch.service.forges.contract import Forge, ForgeError, ForgeName, Unavailable
from kernwatch.service.forges.registry import FORGES
from kernwatch.service.jobs.requests import Scope
from kernwatch.service.pulls.tables import Link
from kernwatch.service.store.tables import Project, now

logger = logging.getLogger(__name__)


class LinkRequest(Scope):
    forge: ForgeName = "github"
    repository: Annotated[str, StringConstraints(to_lower=True)]
    """`OWNER/NAME`, with any subgroups on GitLab."""
    strict: bool = False
    """Also fail the status on undecided rows, and on anything that was not measured."""
    drafts: bool = False
    """Measure drafts without being asked."""

    @field_validator("repository")
    @classmethod
    def _is_a_name_there(cls, repository: str, info: ValidationInfo) -> str:
        kind = FORGES.get(info.data.get("forge", ""))
        if kind and not re.fullmatch(kind.repository_pattern, repository):
            raise ValueError(f"A repository on {kind.title} is named as {kind.repository_form}")
        return repository


def link_project(service: Service, project: Project, request: LinkRequest) -> Link:
    """Asks the forge first, so that a wrong name or token is refused here and not found missing from a comment."""
    service.mirror(project)
    try:
        FORGES[request.forge].connect(service.settings, request.repository).open_pulls()
    except Unavailable as error:
        raise UnavailableError(str(error)) from None
    except ForgeError as error:
        raise InvalidError(f"Cannot read the pull requests of {request.repository}. {error}") from None
    with service.database.write() as session:
        # Another repository's pull requests are other pull requests, whatever their numbers.
        elsewhere = (Link.repository != request.repository) | (Link.forge != request.forge)
        session.execute(delete(Link).where(Link.project_id == project.id, elsewhere))
        values = {"forge": request.forge, "repository": request.repository, "request": request.model_dump(mode="json")}
        return session.merge(Link(project_id=project.id, problem=None, problem_at=None, **values))


def note_delivery(service: Service, forge: str, repository: str | None, refusal: str | None) -> None:
    """Keeps how the webhook's last delivery went. A run of refusals, which anyone can cause, is one write a minute."""
    linked = [Link.forge == forge, Link.repository == (repository or "").lower()]
    if refusal:
        linked.append(Link.refused_at.is_(None) | (Link.refused_at < now(-60)) | (Link.refused_at < Link.delivered_at))
    with service.database.read() as session:
        if not session.scalar(select(Link.project_id).where(*linked).limit(1)):
            return
    values = {"refusal": clip(refusal), "refused_at": now()} if refusal else {"delivered_at": now()}
    with service.database.write() as session:
        session.execute(update(Link).where(*linked).values(values))


def forge_of(service: Service, link: Link) -> Forge:
    return FORGES[link.forge].connect(service.settings, link.repository)


@contextmanager
def reaching(service: Service, link: Link) -> Iterator[Forge]:
    """For a durable call: has it tried again after a fault or a rate limit.

    A refusal only ends the block, since it lasts until someone acts. The poll takes the work up again.
    """
    forge = forge_of(service, link)
    try:
        yield forge
    except ForgeError as error:
        with service.database.write() as session:
            ours = update(Link).where(Link.project_id == link.project_id)
            session.execute(ours.values(problem=clip(str(error)), problem_at=now()))
        if not isinstance(error, Unavailable):
            logger.warning("%s refused: %s", link.repository, error)
        elif error.wait:
            raise RetryLaterError(error.wait, str(error)) from None
        else:
            raise


def git_config(service: Service, project: Project) -> Mapping[str, str]:
    """Lets a linked project's mirror fetch a private repository."""
    with service.database.read() as session:
        link = session.get(Link, project.id)
    try:
        return forge_of(service, link).git_config(project.repository or "") if link else {}
    except ForgeError as error:
        raise RepositoryError(str(error)) from None
