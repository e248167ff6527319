"""Making the forge show a pull request's present notice."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import update

from kernwatch.reports.models import clip
from kernwatch.service.calls.durable import durable
from kernwatch.service.context import Service
from kernwatch.service.forges.contract import Forge, ForgeError
from kernwatch.service.pulls.links import LinkRequest, reaching
from kernwatch.service.pulls.notices import Notice, notice_for
from kernwatch.service.pulls.tables import Link, Pull
from kernwatch.service.store.tables import Job, Project, now


@durable("pulls.job_ended")
def job_ended(service: Service, job_id: int) -> None:
    with service.database.read() as session:
        job = session.get(Job, job_id)
    if job and job.purpose == "pull_request" and "pull" in job.context:
        publish(service, job.project_id, job.context["pull"], False)


@durable("pulls.publish")
def publish(service: Service, project_id: int, number: int, look: bool) -> None:
    """`look` says not to trust that the comment is still there."""
    # The state is read under the lock, so an older one is never written after a newer. Forges ask for writes in series.
    with service.database.lock(f"publish pulls {project_id}"):
        with service.database.read() as session:
            pull = session.get(Pull, (project_id, number))
            if pull is None:
                return
            link, key = session.get_one(Link, project_id), session.get_one(Project, project_id).name
            notice = notice_for(session, pull, LinkRequest.model_validate(link.request), service.settings.public_url)
        if notice is None:
            return
        try:
            with reaching(service, link) as forge:
                _put_comment(service, forge, pull, key, notice, look)
        finally:
            # A locked conversation must not keep a required status from its verdict.
            with reaching(service, link) as forge:
                _set_status(service, forge, pull, key, notice)


def _put_comment(service: Service, forge: Forge, pull: Pull, key: str, notice: Notice, look: bool) -> None:
    digest = _digest(notice.comment)
    if (notice.quiet and pull.comment_digest is None) or (digest == pull.comment_digest and not look):
        return
    _record(service, pull, comment_digest="")
    with _noting(service, pull):
        comment_id = forge.put_comment(pull.number, key, notice.comment, None if look else pull.comment_id)
    _record(service, pull, comment_digest=digest, comment_id=comment_id)


def _set_status(service: Service, forge: Forge, pull: Pull, key: str, notice: Notice) -> None:
    digest = _digest(pull.head, notice.state, notice.description, notice.url)
    if digest != pull.status_digest:
        _record(service, pull, status_digest="")
        with _noting(service, pull):
            forge.set_status(pull.head, key, notice.state, notice.description, notice.url)
        _record(service, pull, status_digest=digest)


@contextmanager
def _noting(service: Service, pull: Pull) -> Iterator[None]:
    """Keeps on the link why a write failed."""
    link = update(Link).where(Link.project_id == pull.project_id)
    try:
        yield
    except ForgeError as error:
        with service.database.write() as session:
            session.execute(link.values(publish_problem=clip(str(error)), publish_failed_at=now()))
        raise


def _digest(*parts: str | None) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _record(service: Service, pull: Pull, **values: object) -> None:
    with service.database.write() as session:
        session.execute(update(Pull).filter_by(project_id=pull.project_id, number=pull.number).values(values))
        row = session.get(Pull, (pull.project_id, pull.number))
    # A status that was taken must not hide a comment that was refused, nor the other way round.
    if row and "" not in (row.comment_digest, row.status_digest):
        with service.database.write() as session:
            session.execute(update(Link).where(Link.project_id == pull.project_id).values(published_at=now()))
