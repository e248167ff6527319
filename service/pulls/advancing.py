"""Making a pull request's jobs match its head and the commands that were written on it."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from kernwatch.reports.markup import code
from kernwatch.reports.models import clip
from kernwatch.service.calls.durable import defer, durable
from kernwatch.service.context import Service
from kernwatch.service.errors import InvalidError, RepositoryError, TooLargeError
from kernwatch.service.forges.contract import Forge, Missing
from kernwatch.service.jobs.lifecycle import cancel_job, submit_job
from kernwatch.service.pulls.commands import Accept, Approve, Cancel, Command, Refused, Run, parse_command
from kernwatch.service.pulls.links import LinkRequest, reaching
from kernwatch.service.pulls.notices import combined_report, is_acceptable
from kernwatch.service.pulls.observing import observe
from kernwatch.service.pulls.publishing import publish, publish_status
from kernwatch.service.pulls.tables import CommandRow, Link, Pull, current_jobs, is_job_of
from kernwatch.service.store.tables import OPEN, Job, Project

MAX_PARTIAL_JOBS = 20


@dataclass(frozen=True)
class _Turn:
    """What one call works on. `pull` is detached: git and the forge are slow, so changes wait for `save`."""

    service: Service
    project: Project
    link: LinkRequest
    forge: Forge
    pull: Pull

    def save(self, *others: CommandRow) -> None:
        with self.service.database.write() as session:
            session.add_all([self.pull, *others])


@durable("pulls.advance")
def advance(service: Service, project_id: int, number: int, ask_forge: bool) -> None:
    # One lock for the project, whose mirror fetches one thing at a time anyway. It keeps a burst to one connection.
    with service.database.lock(f"advance pulls {project_id}"):
        with service.database.read() as session:
            link = session.get(Link, project_id)
            if link is None:
                return
            project = session.get_one(Project, project_id)
            waiting = select(CommandRow).filter_by(project_id=project_id, number=number, done=False)
            commands = session.scalars(waiting.order_by(CommandRow.comment_id)).all()
        try:
            with reaching(service, link) as forge:
                if ask_forge or commands:
                    _refresh(service, forge, project_id, number)
                with service.database.read() as session:
                    pull = session.get(Pull, (project_id, number))
                if pull:
                    _advance(_Turn(service, project, LinkRequest.model_validate(link.request), forge, pull), commands)
        finally:
            with service.database.write() as session:
                defer(service, session, publish, project_id, number, False)


def _refresh(service: Service, forge: Forge, project_id: int, number: int) -> None:
    try:
        state = forge.pull(number)
    except Missing:  # removed as spam, say
        with service.database.write() as session:
            session.execute(update(Pull).filter_by(project_id=project_id, number=number).values(open=False))
    else:
        with service.database.write() as session:
            observe(session, project_id, state, fresh=True)


def _advance(turn: _Turn, commands: Sequence[CommandRow]) -> None:
    pull = turn.pull
    if pull.round_for != pull.subject:
        _begin_round(turn)
    if not pull.open and pull.job_id in _open_jobs(turn):
        _begin_round(turn)  # so that reopening starts afresh
    if pull.open:
        _cancel_jobs(turn, "A newer push took its place.", keep=pull.job_ids)
    else:
        _cancel_jobs(turn, "The pull request was closed.")
    for row in commands:
        try:
            if not turn.forge.can_write(row.author):
                raise Refused("Commands need write permission on this repository.")
            _obey(turn, parse_command(row.text), row)
            pull.reply = None
        except Refused as refusal:
            pull.reply = f"{code(f'/kernwatch {row.text}')} from {code(row.author)} was not done. {refusal}"
        row.done = True
        turn.save(row)
    wanted = turn.link.drafts or not pull.draft or pull.approved == pull.head
    if pull.open and pull.job_id is None and wanted and not pull.needs_approval:
        _start(turn, Run())


def _begin_round(turn: _Turn) -> None:
    pull = turn.pull
    if pull.round_for and not pull.round_for.startswith(pull.head):
        # Other pull requests may still have the old head, whose status this one no longer has a say in.
        with turn.service.database.write() as session:
            defer(turn.service, session, publish_status, pull.project_id, pull.round_for.split()[0], False)
    pull.round_for = pull.subject
    pull.job_id, pull.partial_job_ids = None, []
    pull.problem = pull.reply = pull.accepted_by = pull.accepted_reason = None
    turn.save()


def _open_jobs(turn: _Turn) -> set[int]:
    with turn.service.database.read() as session:
        ours = is_job_of(turn.project.id, turn.pull.number)
        return set(session.scalars(select(Job.id).where(*ours, Job.state.in_(OPEN))))


def _cancel_jobs(turn: _Turn, reason: str, keep: Sequence[int] = ()) -> None:
    for job_id in _open_jobs(turn).difference(keep):
        cancel_job(turn.service, job_id, reason)


def _obey(turn: _Turn, command: Command, row: CommandRow) -> None:
    pull = turn.pull
    if not pull.open:
        raise Refused("The pull request is closed.")
    if isinstance(command, Approve | Accept) and not pull.head.startswith(command.sha):
        raise Refused(f"The head is now `{pull.head}`.")
    match command:
        case Approve():
            pull.approved = pull.head
        case Cancel():
            if not _open_jobs(turn):
                raise Refused("Nothing is running.")
            _cancel_jobs(turn, f"Cancelled by {row.author}.")
        case Run():
            if pull.needs_approval:
                raise Refused("Code from a fork must be approved first.")
            if command.filters and len(pull.partial_job_ids) >= MAX_PARTIAL_JOBS:
                raise Refused(f"This commit has had {MAX_PARTIAL_JOBS} runs with filters. Run it without any.")
            _start(turn, command, row)
        case Accept():
            with turn.service.database.read() as session:
                jobs = current_jobs(session, pull)
                ended = pull.job_id is not None and all(job.state not in OPEN for job in jobs)
                report = combined_report(session, jobs) if ended else None
            if report is None or not is_acceptable(report, turn.link.strict):
                raise Refused("Only a finished run's regressions can be accepted, and never a failing kernel.")
            pull.accepted_by, pull.accepted_reason = row.author, command.reason


def _start(turn: _Turn, run: Run, row: CommandRow | None = None) -> None:
    pull = turn.pull

    # In the job's own transaction, so that a crash can neither lose the job nor have it started twice.
    def record(session: Session, job: Job) -> None:
        session.add(pull)
        if run.filters:
            pull.partial_job_ids = [*pull.partial_job_ids, job.id]
        else:
            pull.job_id, pull.partial_job_ids = job.id, []
        pull.problem = pull.accepted_by = pull.accepted_reason = None
        if row:
            session.add(row)
            row.done = True

    try:
        request = run.narrow(turn.link.job_request(pull.head, _merge_base(turn)))
        request.trusted = not pull.fork
        context = {"pull": pull.number}
        submit_job(turn.service, turn.project, request, purpose="pull_request", context=context, alongside=record)
    except (RepositoryError, InvalidError, TooLargeError) as error:
        if row:
            raise Refused(code(str(error), 1000)) from None
        pull.problem = clip(str(error))
        turn.save()
        if isinstance(error, RepositoryError):
            raise  # to be tried again
    _cancel_jobs(turn, "A newer run took its place.", keep=pull.job_ids)


def _merge_base(turn: _Turn) -> str:
    """With the base branch as it is now. The base commit that a forge names can be stale, and is no merge base."""
    pull, mirror = turn.pull, turn.service.mirror(turn.project)
    tip = mirror.fetch_ref(f"refs/heads/{pull.base_branch}")
    if mirror.find(pull.head) is None:
        mirror.fetch_ref(turn.forge.head_ref(pull.number))
    if mirror.find(pull.head) is None:
        raise RepositoryError(f"The project's repository does not have commit {pull.head[:10]} yet.")
    base = mirror.merge_base(tip, pull.head)
    if base is None:
        raise InvalidError(f"Commit {pull.head[:10]} shares no history with {pull.base_branch}.")
    return base
