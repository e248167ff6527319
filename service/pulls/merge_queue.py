"""Making the jobs match a merge queue: each entry is compared with the commit that it was queued on."""

from collections.abc import Mapping

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from kernwatch.reports.models import clip
from kernwatch.service.calls.durable import defer, durable
from kernwatch.service.context import Service
from kernwatch.service.errors import InvalidError, TooLargeError
from kernwatch.service.forges.contract import Forge, Queued
from kernwatch.service.jobs.lifecycle import cancel_job, submit_job
from kernwatch.service.pulls.links import LinkRequest, reaching
from kernwatch.service.pulls.publishing import publish_status
from kernwatch.service.pulls.tables import Link, QueueEntry
from kernwatch.service.repositories.mirrors import Mirror
from kernwatch.service.store.tables import OPEN, Job, Project


@durable("pulls.follow_queue")
def follow_queue(service: Service, project_id: int) -> None:
    with service.database.lock(f"advance pulls {project_id}"):
        with service.database.read() as session:
            if (link := session.get(Link, project_id)) is None:
                return
            project = session.get_one(Project, project_id)
            rows = {row.head: row for row in session.scalars(select(QueueEntry).filter_by(project_id=project_id))}
        with reaching(service, link) as forge:
            queue = {queued.head: queued for queued in forge.queue()}
            for head in rows.keys() - queue.keys():
                _drop(service, rows[head])
            with service.database.write() as session:
                for head, queued in queue.items():
                    if head not in rows:
                        session.add(QueueEntry(project_id=project_id, head=head, number=queued.number))
                    defer(service, session, publish_status, project_id, head, False)
            for head in queue:
                if head not in rows or not (rows[head].job_id or rows[head].problem):
                    _start(service, project, LinkRequest.model_validate(link.request), forge, queue, head)


def _drop(service: Service, entry: QueueEntry) -> None:
    with service.database.read() as session:
        running = session.scalar(select(Job.id).where(Job.id == entry.job_id, Job.state.in_(OPEN)))
    if running:
        cancel_job(service, running, "Its commit left the merge queue.")
    with service.database.write() as session:
        session.execute(delete(QueueEntry).filter_by(project_id=entry.project_id, head=entry.head))
        defer(service, session, publish_status, entry.project_id, entry.head, False)


def _start(
    service: Service, project: Project, link: LinkRequest, forge: Forge, queue: Mapping[str, Queued], head: str
) -> None:
    """A fetch that fails is tried again with the status left pending, since an error would end the entry."""

    def record(session: Session, **values: object) -> None:
        session.execute(update(QueueEntry).filter_by(project_id=project.id, head=head).values(values))
        defer(service, session, publish_status, project.id, head, False)

    try:
        base, holds = _place(service.mirror(project), queue, head)
        request = link.job_request(head, base)
        request.trusted = all(sha in queue and not forge.pull(queue[sha].number).fork for sha in holds)
        submit_job(
            service,
            project,
            request,
            purpose="pull_request",
            context={"queued": queue[head].number},
            alongside=lambda session, job: record(session, job_id=job.id),
        )
    except (InvalidError, TooLargeError) as error:
        with service.database.write() as session:
            record(session, problem=clip(str(error)))


def _place(mirror: Mirror, queue: Mapping[str, Queued], head: str) -> tuple[str, set[str]]:
    """The commit that it was queued on, and the entries whose code it holds, even those that have left the queue.

    Its parent won't do as the first, because a rebase adds several commits.
    """
    entry = queue[head]
    tip = mirror.fetch_ref(f"refs/heads/{entry.base_branch}")
    mirror.fetch_ref(entry.ref)
    unmerged = [commit.sha for commit in mirror.log(head, after=tip)[1:]]
    ahead = [sha for sha in unmerged if sha in queue]
    base = ahead[0] if ahead else mirror.merge_base(tip, head)
    if base is None:
        raise InvalidError(f"Commit {head[:10]} shares no history with {entry.base_branch}.")
    return base, {head, *ahead} | {queue[sha].onto for sha in (head, *ahead)}.intersection(unmerged)
