"""Each commit's position in the history.

A position is a time in seconds, never earlier than the first parent's, followed by a serial number that grows with
every commit stored. Parents are stored first, so positions follow first-parent order whatever the commits' dates say,
and a commit keeps its position through any force-push.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import ColumnElement, delete, func, select, update
from sqlalchemy.orm import InstrumentedAttribute, Session

from kernwatch.service.errors import InvalidError, NotFoundError
from kernwatch.service.history.tables import (
    Alert,
    Branch,
    BranchCommit,
    CommitRow,
    Failure,
    ImportedSamples,
    MeasurementRow,
    Series,
)
from kernwatch.service.store.database import insert

Item = TypeVar("Item")

SERIAL_BITS = 29
LAST_SECOND = 2 ** (63 - SERIAL_BITS) - 2
MIN_PREFIX = 4
# Until a repository names it.
UNNAMED = "HEAD"


class NewCommit(NamedTuple):
    sha: str
    subject: str
    timestamp: float


def batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def lock_history(session: Session, project_id: int) -> None:
    """Until the transaction ends, makes it the only one that changes the project's history, as on SQLite it is."""
    if session.get_bind().dialect.name == "postgresql":
        session.execute(select(func.pg_advisory_xact_lock(func.hashtextextended(f"history {project_id}", 0))))


def on_branch(branch_id: Any, position: InstrumentedAttribute[int]) -> ColumnElement[bool]:
    # A scalar subquery is one index look-up per row. Given a join, a planner may read the whole branch instead.
    member = select(BranchCommit.position).where(BranchCommit.branch_id == branch_id, BranchCommit.position == position)
    return member.correlate_except(BranchCommit).scalar_subquery().is_not(None)


def count_commits(session: Session, branch_id: int, base: int, head: int) -> int:
    """Those of a branch after position `base`, up to `head`."""
    span = BranchCommit.branch_id == branch_id, BranchCommit.position.between(base + 1, head)
    return session.execute(select(func.count()).where(*span)).scalar_one()


def branches_of(session: Session, project_id: int) -> list[Branch]:
    """The default branch first."""
    statement = select(Branch).where(Branch.project_id == project_id)
    return list(session.scalars(statement.order_by(Branch.is_default.desc(), Branch.name)))


def default_branch(session: Session, project_id: int) -> Branch:
    """Makes it if need be. The caller holds the history's lock."""
    branch = session.scalar(select(Branch).where(Branch.project_id == project_id, Branch.is_default))
    if branch is None:
        branch = Branch(project_id=project_id, name=UNNAMED, is_default=True)
        session.add(branch)
        session.flush()
    return branch


def find_branch(session: Session, project_id: int, name: str | None) -> Branch:
    """The default branch where no name is given; before the project has any history, an empty stand-in for it."""
    branches = branches_of(session, project_id)
    if not name:
        return branches[0] if branches else Branch(id=0, project_id=project_id, name=UNNAMED, is_default=True)
    for branch in branches:
        if branch.name == name:
            return branch
    raise NotFoundError(f"The project does not follow a branch named {name[:100]!r}. An admin can follow it.")


def positions_of(session: Session, project_id: int, shas: Iterable[str]) -> dict[str, int]:
    found: dict[str, int] = {}
    for batch in batches(shas, 2000):
        rows = select(CommitRow.sha, CommitRow.position).where(CommitRow.project_id == project_id)
        found.update(session.execute(rows.where(CommitRow.sha.in_(batch))).all())
    return found


def commits_at(session: Session, project_id: int, positions: Iterable[int | None]) -> dict[int, CommitRow]:
    wanted = CommitRow.project_id == project_id, CommitRow.position.in_(set(positions) - {None})
    return {commit.position: commit for commit in session.scalars(select(CommitRow).where(*wanted))}


def find_commit(session: Session, project_id: int, name: str) -> CommitRow | None:
    """By its whole name or the start of its hash."""
    commits = select(CommitRow).where(CommitRow.project_id == project_id)
    if commit := session.scalar(commits.where(CommitRow.sha == name)):
        return commit
    if len(name) < MIN_PREFIX or name.lower().strip("0123456789abcdef"):
        return None
    prefix = name.lower()
    found = session.scalars(commits.where(CommitRow.sha.between(prefix, f"{prefix}g")).limit(2)).all()
    if len(found) > 1:
        raise InvalidError(f"{name!r} names more than one commit. Give more of the hash.")
    return found[0] if found else None


def add_commits(
    session: Session,
    branch: Branch,
    commits: Sequence[NewCommit],
    *,
    in_git: bool = False,
    parent: int = 0,
    aside: Collection[str] = (),
) -> dict[str, int]:
    """Puts commits on a branch, and gives their positions. The caller holds the history's lock.

    Commits that are in git come oldest first, each the first parent of the next, and the first a child of `parent`.
    Those named in `aside` get a position and stay off the branch.
    """
    project_id = branch.project_id
    mine = CommitRow.project_id == project_id
    known = {
        row.sha: row
        for row in session.execute(
            select(CommitRow.sha, CommitRow.position, CommitRow.in_git).where(
                mine, CommitRow.sha.in_([commit.sha for commit in commits])
            )
        )
    }
    serial = session.scalar(select(func.max(CommitRow.serial)).where(mine)) or 0
    positions, rows = {}, []
    for commit in commits:
        before = known.get(commit.sha)
        if before is not None and (not in_git or (before.in_git and before.position > parent)):
            position = before.position
        else:
            serial += 1
            second = max(min(int(commit.timestamp), LAST_SECOND), parent >> SERIAL_BITS)
            position = second << SERIAL_BITS | serial
            rows.append(
                commit._asdict() | {"project_id": project_id, "position": position, "serial": serial, "in_git": in_git}
            )
            if before is not None:
                _move(session, project_id, before.position, position)
        positions[commit.sha] = position
        parent = position if in_git else 0
    if rows:
        session.execute(insert(session, CommitRow.__table__), rows)
    members = positions.values() if in_git else [row["position"] for row in rows if row["sha"] not in aside]
    if members:
        statement = insert(session, BranchCommit.__table__).on_conflict_do_nothing()
        session.execute(statement, [{"branch_id": branch.id, "position": position} for position in members])
    return positions


def _move(session: Session, project_id: int, old: int, new: int) -> None:
    """Git now places a commit that an import had placed by its timestamp."""
    series = select(Series.id).where(Series.project_id == project_id)
    branches = select(Branch.id).where(Branch.project_id == project_id)
    session.execute(delete(CommitRow).where(CommitRow.project_id == project_id, CommitRow.position == old))
    for column, owner, owners in (
        (MeasurementRow.position, MeasurementRow.series_id, series),
        (ImportedSamples.position, ImportedSamples.series_id, series),
        (BranchCommit.position, BranchCommit.branch_id, branches),
        (Alert.position, Alert.branch_id, branches),
        (Alert.base_position, Alert.branch_id, branches),
        (Alert.closed_position, Alert.branch_id, branches),
        (Failure.position, Failure.branch_id, branches),
        (Failure.base_position, Failure.branch_id, branches),
        (Failure.closed_position, Failure.branch_id, branches),
    ):
        statement = update(column.class_).where(owner.in_(owners), column == old).values({column: new})
        session.execute(statement.execution_options(synchronize_session=False))
