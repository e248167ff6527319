"""Taking in what happened on a forge, from a webhook or from the poll."""

import logging
from contextlib import suppress
from datetime import timedelta

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from kernwatch.service.calls.durable import RetryLaterError, defer, durable
from kernwatch.service.context import Service
from kernwatch.service.forges.contract import (
    Comment,
    CommentDeleted,
    Event,
    Forbidden,
    Forge,
    ForgeError,
    PullState,
    Push,
    QueueChanged,
    StatusLost,
)
from kernwatch.service.history.branches.scheduling import pushed
from kernwatch.service.pulls.advancing import advance
from kernwatch.service.pulls.commands import command_text
from kernwatch.service.pulls.links import reaching
from kernwatch.service.pulls.merge_queue import follow_queue
from kernwatch.service.pulls.observing import observe
from kernwatch.service.pulls.publishing import publish, publish_status
from kernwatch.service.pulls.tables import CommandRow, Link, Pull, QueueEntry
from kernwatch.service.store.database import insert
from kernwatch.service.store.tables import Project, now

logger = logging.getLogger(__name__)

# Allows for the forge's clock, and for its lists lagging behind its writes.
_OVERLAP = timedelta(minutes=2)
# Looking for a deleted comment costs a request, so each poll looks for a few, and for each only so often.
_CHECKS_PER_POLL = 10
_POLLS_BETWEEN_CHECKS = 10


def deliver(service: Service, forge: str, repository: str, event: Event) -> list[str]:
    """The projects that it concerned. It only writes to the database, so a webhook is answered at once."""
    linked = (
        select(Project.id, Project.name).join(Link).where(Link.forge == forge, Link.repository == repository.lower())
    )
    with service.database.write() as session:
        projects = session.execute(linked.order_by(Project.id)).all()
        for project in projects:
            _take(service, session, project.id, event)
    return [project.name for project in projects]


def _take(service: Service, session: Session, project_id: int, event: Event) -> None:
    match event:
        case PullState():
            if (outcome := observe(session, project_id, event)) != "unchanged":
                defer(service, session, advance, project_id, event.number, outcome == "unclear")
        case Comment() if (text := command_text(event.body)) is not None:
            values = {"comment_id": event.id, "number": event.number, "author": event.author, "text": text}
            added = insert(session, CommandRow).values(project_id=project_id, **values).on_conflict_do_nothing()
            if session.scalar(added.returning(CommandRow.number)):
                # The command may have overtaken the news of the push that it is about.
                defer(service, session, advance, project_id, event.number, True)
        case CommentDeleted():
            pull = session.get(Pull, (project_id, event.number))
            # Without an id, the comment may have been deleted before we wrote down that we had posted it.
            if pull and (pull.comment_id == event.id or pull.comment_digest == ""):
                defer(service, session, publish, project_id, event.number, True)
        case Push():
            defer(service, session, follow_push, project_id, event.branch)
        case QueueChanged():
            defer(service, session, follow_queue, project_id)
        case StatusLost():
            concerned = Pull.open, (Pull.head == event.sha) | (Pull.number == event.number)
            heads = select(Pull.head).where(Pull.project_id == project_id, *concerned)
            for head in set(session.scalars(heads)):
                defer(service, session, publish_status, project_id, head, True)


@durable("pulls.follow_push")
def follow_push(service: Service, project_id: int, branch: str) -> None:
    with service.database.read() as session:
        project = session.get(Project, project_id)
    if project:
        pushed(service, project, branch)


@durable("pulls.poll")
def poll(service: Service) -> None:
    """Catches up on deliveries that were lost, or that have no address to come to."""
    with service.database.read() as session:
        links = session.scalars(select(Link)).all()
    for link in links:
        try:
            with reaching(service, link) as forge:
                _poll_link(service, link, forge)
                _poll_queue(service, link, forge)
        except (ForgeError, RetryLaterError) as error:
            logger.warning("Could not poll %s: %s", link.repository, error)


def _poll_link(service: Service, link: Link, forge: Forge) -> None:
    started = now()
    listed = {state.number: state for state in forge.open_pulls()}
    comments = forge.comments_since(link.polled_at - _OVERLAP)
    held = select(Pull).where(Pull.project_id == link.project_id, Pull.open)
    with service.database.write() as session:
        known = set(session.scalars(held.with_only_columns(Pull.number)))
        for number in known - listed.keys():
            defer(service, session, advance, link.project_id, number, True)
        # Pull requests that lay idle before the link was made wait until someone touches them, or another one with
        # their head, whose status they would share.
        since = link.created_at - _OVERLAP
        heads = {state.head for state in listed.values() if state.number in known or state.updated_at >= since}
        for state in listed.values():
            if state.head in heads:
                _take(service, session, link.project_id, state)
        for comment in comments:
            _take(service, session, link.project_id, comment)
        overdue = Pull.checked_at < now(-_POLLS_BETWEEN_CHECKS * service.settings.pull_poll_s)
        for pull in session.scalars(held.where(overdue).order_by(Pull.checked_at).limit(_CHECKS_PER_POLL)).all():
            pull.checked_at = started
            defer(service, session, publish, link.project_id, pull.number, True)
        undone = select(CommandRow.number).filter_by(project_id=link.project_id, done=False)
        for pull in session.scalars(held.where(Pull.number.in_(undone))).all():
            defer(service, session, advance, link.project_id, pull.number, True)
        session.execute(update(Link).where(Link.project_id == link.project_id).values(polled_at=started))


def _poll_queue(service: Service, link: Link, forge: Forge) -> None:
    with service.database.read() as session:
        busy = bool(session.scalar(select(QueueEntry.head).filter_by(project_id=link.project_id).limit(1)))
    # Listing it needs a permission that a link without a queue can do without.
    with suppress(Forbidden):
        if busy or forge.queue():
            with service.database.write() as session:
                defer(service, session, follow_queue, link.project_id)
