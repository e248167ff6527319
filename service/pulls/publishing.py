"""Making the forge show a pull request's present notice, and a commit's present status."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import select, update

from kernwatch.reports.models import clip
from kernwatch.service.calls.durable import durable
from kernwatch.service.context import Service
from kernwatch.service.forges.contract import Forge, ForgeError
from kernwatch.service.pulls.links import LinkRequest, reaching
from kernwatch.service.pulls.notices import Notice, notice_for
from kernwatch.service.pulls.statuses import concerned_pulls, status_of
from kernwatch.service.pulls.tables import Link, Pull, QueueEntry
from kernwatch.service.store.tables import Job, Project, now


@durable("pulls.job_ended")
def job_ended(service: Service, job_id: int) -> None:
    with service.database.read() as session:
        job = session.get(Job, job_id)
    if job and job.purpose == "pull_request" and "pull" in job.context:
        publish(service, job.project_id, job.context["pull"], False)
    elif job and job.purpose == "pull_request" and "queued" in job.context:
        publish_status(service, job.project_id, job.head, False)


@durable("pulls.publish")
def publish(service: Service, project_id: int, number: int, look: bool) -> None:
    """`look` says not to trust that the comment and the status are still there."""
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
            _set_status(service, link, key, pull.head, look, {(number, pull.subject): notice})


@durable("pulls.publish_status")
def publish_status(service: Service, project_id: int, sha: str, look: bool) -> None:
    with service.database.lock(f"publish pulls {project_id}"):
        with service.database.read() as session:
            if (link := session.get(Link, project_id)) is None:
                return
            key = session.get_one(Project, project_id).name
        _set_status(service, link, key, sha, look, {})


def _put_comment(service: Service, forge: Forge, pull: Pull, key: str, notice: Notice, look: bool) -> None:
    digest = _digest(notice.comment)
    if (notice.quiet and pull.comment_digest is None) or (digest == pull.comment_digest and not look):
        return
    _record(service, pull, comment_digest="")
    with _noting(service, pull.project_id):
        comment_id = forge.put_comment(pull.number, key, notice.comment, None if look else pull.comment_id)
    _record(service, pull, comment_digest=digest, comment_id=comment_id)
    _note_success(service, pull.project_id, pull.head)


def _set_status(
    service: Service, link: Link, key: str, sha: str, look: bool, known: dict[tuple[int, str], Notice]
) -> None:
    project_id, request = link.project_id, LinkRequest.model_validate(link.request)
    with service.database.read() as session:
        pulls, entry = concerned_pulls(session, project_id, sha), session.get(QueueEntry, (project_id, sha))
        status = status_of(session, pulls, entry, request, service.settings.public_url, known)
    if status is None:
        return
    digest = _digest(sha, status.state, status.description, status.url)
    sent = {pull.status_digest for pull in pulls} | ({entry.status_digest} if entry else set())

    def record(digest: str) -> None:
        # On the closed ones too, or one that is reopened would trust what it last sent itself.
        with service.database.write() as session:
            for table in (Pull, QueueEntry):
                session.execute(update(table).filter_by(project_id=project_id, head=sha).values(status_digest=digest))

    with reaching(service, link) as forge:
        if sent != {digest} or (look and forge.loses_statuses):
            record("")
            with _noting(service, project_id):
                numbers = [pull.number for pull in pulls]
                forge.set_status(sha, key, status.state, status.description, status.url, numbers)
            record(digest)
            _note_success(service, project_id, sha)


@contextmanager
def _noting(service: Service, project_id: int) -> Iterator[None]:
    """Keeps on the link why a write failed."""
    link = update(Link).where(Link.project_id == project_id)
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


def _note_success(service: Service, project_id: int, sha: str) -> None:
    # A status that was taken must not hide a comment that was refused, nor the other way round.
    unsent = Pull.project_id == project_id, Pull.head == sha, (Pull.comment_digest == "") | (Pull.status_digest == "")
    with service.database.write() as session:
        if session.scalar(select(Pull.number).where(*unsent).limit(1)) is None:
            session.execute(update(Link).where(Link.project_id == project_id).values(published_at=now()))
