"""Which commits of a branch to compare, new ones and backfills alike, and ordering those jobs."""

import hashlib
import itertools
import json
import logging
import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Literal, NamedTuple

from pydantic import Field
from sqlalchemy import Select, func, select, update
from sqlalchemy.orm import Session

from kernwatch.service.calls.durable import defer, durable
from kernwatch.service.context import Service
from kernwatch.service.errors import ConflictError, InvalidError, RepositoryError, TooLargeError
from kernwatch.service.history.branches.settings import BranchSettings, settings_of
from kernwatch.service.history.branches.syncing import sync_branches
from kernwatch.service.history.commits import batches, find_branch, lock_history
from kernwatch.service.history.tables import Branch, BranchCommit, CommitRow
from kernwatch.service.jobs.lifecycle import retry_job, submit_job
from kernwatch.service.jobs.requests import Ref
from kernwatch.service.repositories.addresses import redact
from kernwatch.service.store.tables import Project
from kernwatch.service.web.bodies import StrictBody
from kernwatch.workers.task import Options

logger = logging.getLogger(__name__)

# Why a job was ordered: to compare with the commit before, with the pinned one, or with the last one that worked.
Reason = Literal["chain", "pin", "repair"]


class Order(NamedTuple):
    reason: Reason
    base: str | None
    head: str


MAX_BACKFILL = 1000
# Measured commits after which the pin moves on, so that it still builds and has today's benchmarks.
PIN_LIFE = 100
BACKFILL_PRIORITY = -20


class Backfill(StrictBody):
    base: Ref
    """The oldest commit."""
    head: Ref | None = None
    """The newest commit; by default the branch's tip."""
    branch: Ref | None = None
    every: Annotated[int, Field(ge=1, le=100_000)] = 1
    """Measure one commit in this many. Bisection looks between them."""


def plan(line: Sequence[str], pin: str, since_pin: int, settings: BranchSettings) -> tuple[list[Order], str]:
    """The jobs that measure each commit after the first, and the commit that is pinned after them."""
    orders: list[Order] = []
    for base, head in itertools.pairwise(line):
        orders.append(Order("chain", base, head))
        since_pin += 1
        if settings.pin_every and since_pin % settings.pin_every == 0:
            if pin not in (base, head):
                orders.append(Order("pin", pin, head))
            if since_pin >= PIN_LIFE and settings.pinned is None:
                pin, since_pin = head, 0
    return orders, pin


def line_of(branch: Branch) -> Select[int, str]:
    """The branch's commits that git knows."""
    return (
        select(CommitRow.position, CommitRow.sha)
        .join(BranchCommit, (BranchCommit.position == CommitRow.position) & (BranchCommit.branch_id == branch.id))
        .where(CommitRow.project_id == branch.project_id, CommitRow.in_git)
    )


def position_on(session: Session, branch: Branch, sha: str) -> int:
    row = session.execute(line_of(branch).where(CommitRow.sha == sha)).first()
    if row is None:
        raise InvalidError(f"Commit {sha[:10]} is not on the first-parent line of {branch.name}.")
    return int(row.position)


def _order(
    service: Service, session: Session, branch: Branch, orders: list[Order], positions: list[int], priority: int | None
) -> None:
    for batch in batches(positions, 1000):
        measured = BranchCommit.branch_id == branch.id, BranchCommit.position.in_(batch)
        session.execute(update(BranchCommit).where(*measured).values(ordered=True))
    defer(service, session, submit_orders, branch.id, orders, priority)


@durable("history.submit_orders")
def submit_orders(
    service: Service, branch_id: int, orders: list[Order], priority: int | None, benchmarks: Sequence[str] = ()
) -> None:
    """A job that was ordered before, for any branch, is not ordered again; a backfill retries one that failed."""
    with service.database.read() as session:
        if (branch := session.get(Branch, branch_id)) is None:
            return
        project = session.get_one(Project, branch.project_id)
    scope = settings_of(branch)
    if benchmarks:
        scope.options = Options(**scope.options.model_dump() | {"benchmarks": benchmarks})
    files, unreachable = json.dumps([project.paths, list(map(redact, project.submodules_from))]), None
    for reason, base, head in orders:
        request = scope.job_request(head, base)
        request.idempotency_key = f"history-{hashlib.sha256((request.model_dump_json() + files).encode()).hexdigest()}"
        request.priority = priority
        try:
            job = submit_job(
                service, project, request, purpose="history", context={"branch": branch_id, "reason": reason}
            )
        except (InvalidError, TooLargeError) as error:
            logger.warning("Commit %s of project %s cannot be measured: %s", head, project.name, error)
            continue
        except RepositoryError as error:  # An old commit's submodule may be gone for good, while the others' are not.
            unreachable = error
            continue
        if priority == BACKFILL_PRIORITY and job.state in ("failed", "cancelled"):
            with suppress(ConflictError):
                retry_job(service, job.id)
    if unreachable:
        raise unreachable


def measure_new_commits(service: Service, branch: Branch) -> None:
    """Those after the last one that was ordered; on a branch with none, the tip against its parent."""
    with service.database.write() as session:
        lock_history(session, branch.project_id)
        if (current := session.get(Branch, branch.id)) is None:
            return
        branch, settings = current, settings_of(current)
        newest_first = line_of(branch).order_by(CommitRow.position.desc())
        previous = session.execute(newest_first.where(BranchCommit.ordered).limit(1)).first()
        if previous is None:
            line = list(session.execute(newest_first.limit(2)))[::-1]
            if len(line) == 1:
                _order(service, session, branch, [Order("chain", None, line[0].sha)], [line[0].position], None)
        else:
            new = session.execute(newest_first.where(CommitRow.position > previous.position)).all()
            line = [previous, *new[:: math.ceil(len(new) / settings.max_commits) or 1][::-1]]
        if len(line) < 2:
            return
        pin = session.execute(line_of(branch).where(CommitRow.position == branch.pinned_position)).first() or line[0]
        since_pin = select(func.count()).where(BranchCommit.branch_id == branch.id, BranchCommit.ordered)
        count = session.execute(since_pin.where(BranchCommit.position > pin.position)).scalar_one()
        orders, pinned = plan([commit.sha for commit in line], pin.sha, count, settings)
        branch.pinned_position = next(commit.position for commit in [pin, *line] if commit.sha == pinned)
        _order(service, session, branch, orders, [commit.position for commit in line], None)


def pushed(service: Service, project: Project, branch_name: str) -> None:
    """Fetches, and measures what is new if the branch is followed, as the default branch always is."""
    for branch in sync_branches(service, project):
        if branch.name == branch_name:
            measure_new_commits(service, branch)


def backfill(service: Service, project: Project, request: Backfill) -> list[Order]:
    """Orders the jobs, which are submitted in the background and run after all others."""
    sync_branches(service, project)
    mirror = service.mirror(project)
    base = mirror.resolve(request.base, fetch=False)
    head = request.head and mirror.resolve(request.head, fetch=False)
    with service.database.write() as session:
        lock_history(session, project.id)
        branch = find_branch(session, project.id, request.branch)
        first, end = (position_on(session, branch, sha) for sha in (base, head or branch.tip or ""))
        commits = session.execute(
            line_of(branch).where(CommitRow.position.between(first, end)).order_by(CommitRow.position)
        )
        if first >= end:
            raise InvalidError("`base` must be an older commit than `head`.")
        *earlier, last = commits.all()
        line = [*earlier[:: request.every], last]
        if len(line) - 1 > MAX_BACKFILL:
            enough = math.ceil(len(earlier) / MAX_BACKFILL)
            raise TooLargeError(f"A backfill measures at most {MAX_BACKFILL:,} commits. Set `every` to {enough}.")
        settings = settings_of(branch).model_copy(update={"pinned": None})
        orders, pin = plan([commit.sha for commit in line], base, 0, settings)
        if settings.pin_every and orders[-1].reason != "pin" and pin != line[-2].sha:
            orders.append(Order("pin", pin, last.sha))
        _order(service, session, branch, orders, [commit.position for commit in line], BACKFILL_PRIORITY)
    return orders
