"""Links to repositories, their pull requests and merge queues, and the commands written on pull requests."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, Index, select
from sqlalchemy.orm import Mapped, Session, mapped_column

from kernwatch.service.store.tables import Base, Job, child_of, now


class Link(Base):
    """Says that a project's pull requests are those of a repository on a forge."""

    __tablename__ = "links"

    project_id: Mapped[int] = child_of("projects.id", primary_key=True)
    forge: Mapped[str]
    repository: Mapped[str]
    """In lower case."""
    request: Mapped[dict[str, Any]]
    """The `LinkRequest`."""
    created_at: Mapped[datetime] = mapped_column(default=now)
    polled_at: Mapped[datetime] = mapped_column(default=now)
    problem: Mapped[str | None]
    """The forge's latest refusal."""
    problem_at: Mapped[datetime | None]
    delivered_at: Mapped[datetime | None]
    """When the webhook's last delivery was taken."""
    refusal: Mapped[str | None]
    """Why the last one that was not taken was refused."""
    refused_at: Mapped[datetime | None]
    published_at: Mapped[datetime | None]
    """When the forge last took all that was sent for a pull request."""
    publish_problem: Mapped[str | None]
    publish_failed_at: Mapped[datetime | None]


class Pull(Base):
    __tablename__ = "pulls"
    __table_args__ = (Index(None, "project_id", "head"),)

    project_id: Mapped[int] = child_of("links.project_id", primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)

    # Written by `events`.
    head: Mapped[str]
    base_branch: Mapped[str]
    open: Mapped[bool]
    draft: Mapped[bool]
    fork: Mapped[bool]
    updated_at: Mapped[datetime]
    """By the forge's clock."""
    checked_at: Mapped[datetime] = mapped_column(default=now)
    """When the poll last had the comment looked for."""

    # Written by `advancing`.
    approved: Mapped[str | None]
    """The one commit of a fork that may run."""
    round_for: Mapped[str | None]
    """The `subject` that the rest of this group is about."""
    job_id: Mapped[int | None] = mapped_column(ForeignKey("jobs.id", ondelete="SET NULL"), index=True)
    """The job that measures everything."""
    partial_job_ids: Mapped[list[Any]] = mapped_column(default=list)
    """Jobs with filters that were asked for since, oldest first."""
    problem: Mapped[str | None]
    """Why no job could be started."""
    accepted_by: Mapped[str | None]
    accepted_reason: Mapped[str | None]
    reply: Mapped[str | None]
    """Markdown that says why the latest command was refused."""

    # Written by `publishing`. A digest is empty while the forge may or may not have taken a write.
    comment_id: Mapped[int | None]
    comment_digest: Mapped[str | None]
    status_digest: Mapped[str | None]
    """Of the head's status, which pull requests with one head share."""

    @property
    def subject(self) -> str:
        return f"{self.head} into {self.base_branch}"

    @property
    def needs_approval(self) -> bool:
        return self.fork and self.approved != self.head

    @property
    def job_ids(self) -> list[int]:
        return [*filter(None, [self.job_id]), *self.partial_job_ids]


class QueueEntry(Base):
    """A commit that a merge queue made. Kept only while it is in the queue."""

    __tablename__ = "queue_entries"

    project_id: Mapped[int] = child_of("links.project_id", primary_key=True)
    head: Mapped[str] = mapped_column(primary_key=True)
    number: Mapped[int]
    """The pull request's."""
    job_id: Mapped[int | None] = mapped_column(ForeignKey("jobs.id", ondelete="SET NULL"), index=True)
    problem: Mapped[str | None]
    """Why no job could be started."""
    status_digest: Mapped[str | None]


class CommandRow(Base):
    """Kept once done, so that a redelivery or a poll does not run it again."""

    __tablename__ = "pull_commands"
    __table_args__ = (Index(None, "project_id", "number"),)

    project_id: Mapped[int] = child_of("links.project_id", primary_key=True)
    comment_id: Mapped[int] = mapped_column(primary_key=True)
    number: Mapped[int]
    author: Mapped[str]
    text: Mapped[str]
    done: Mapped[bool] = mapped_column(default=False)


def current_jobs(session: Session, pull: Pull) -> list[Job]:
    """Those for the present head and base branch, oldest first."""
    if pull.round_for != pull.subject:
        return []
    return list(session.scalars(select(Job).where(Job.id.in_(pull.job_ids)).order_by(Job.id)))


def is_job_of(project_id: int, number: int) -> tuple[Any, ...]:
    return Job.project_id == project_id, Job.purpose == "pull_request", Job.context["pull"].as_integer() == number


def latest_job(session: Session, project_id: int, number: int) -> Job | None:
    """The job that measures all of the present head or, failing that, the pull request's newest."""
    pull = session.get(Pull, (project_id, number))
    if pull and pull.job_id:
        return session.get(Job, pull.job_id)
    return session.scalar(select(Job).where(*is_job_of(project_id, number)).order_by(Job.id.desc()).limit(1))
