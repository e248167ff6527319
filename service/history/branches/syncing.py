"""Keeping each followed branch's line of commits as git has it."""

from sqlalchemy import ColumnElement, delete, false, select, update
from sqlalchemy.orm import Session

from kernwatch.reports.models import clip
from kernwatch.service.context import Service
from kernwatch.service.errors import RepositoryError
from kernwatch.service.history.alerts.updating import update_alerts
from kernwatch.service.history.branches.default import default_name, hand_over
from kernwatch.service.history.commits import (
    NewCommit,
    add_commits,
    batches,
    branches_of,
    default_branch,
    lock_history,
    on_branch,
)
from kernwatch.service.history.series.identity import mark_stale
from kernwatch.service.history.tables import LAST_POSITION, Branch, BranchCommit, CommitRow, Failure, Series, SeriesHead
from kernwatch.service.repositories.mirrors import CommitInfo, Mirror
from kernwatch.service.store.tables import Project, now

MAX_COMMITS = 100_000
# Most fetches bring fewer commits than this, so the whole line is seldom read.
FIRST_LOOK = 200


def sync_branches(service: Service, project: Project) -> list[Branch]:
    """Fetches, and brings every followed branch up to date. The default branch comes first."""
    mirror = service.mirror(project)
    # The fetch is inside the lock, or an older one could be applied last and pass for a force-push.
    with service.database.lock(f"branches {project.id}"):
        with service.database.write() as session:
            lock_history(session, project.id)
            default_branch(session, project.id)
            branches = branches_of(session, project.id)
        mine = update(Branch).where(Branch.project_id == project.id)
        try:
            mirror.fetch()
        except RepositoryError as error:
            with service.database.write() as session:
                session.execute(mine.values(error=clip(str(error))))
            raise
        tips = mirror.branches()
        default = branches[0]
        name = default_name(mirror, tips, default.name)
        if name not in (branch.name for branch in branches):
            if default.settings and default.name in tips:  # An admin asked for that one by name, so it stays.
                with service.database.write() as session:
                    session.add(added := Branch(project_id=project.id, name=name))
                branches.append(added)
            else:
                default.name = name
        stale: set[int] = set()
        for branch in branches:
            tip = tips.get(branch.name)
            if tip not in (None, branch.tip):
                stale |= _move_tip(service, mirror, branch, str(tip))
            missing = None if tip else "The repository has no such branch."
            with service.database.write() as session:
                values = {"name": branch.name, "tip": tip or branch.tip, "fetched_at": now(), "error": missing}
                session.execute(mine.where(Branch.id == branch.id).values(values))
        if default.name != name:
            with service.database.write() as session:
                lock_history(session, project.id)
                hand_over(session, mirror, default.id, next(branch.id for branch in branches if branch.name == name))
                stale |= _mark_all(session, default, 0)
    update_alerts(service, project.id, stale)
    with service.database.read() as session:
        return branches_of(session, project.id)


def _new_commits(service: Service, mirror: Mirror, branch: Branch, tip: str) -> tuple[int, list[CommitInfo]]:
    """The position of the last commit that stays on the branch, or 0, and the commits after it, oldest first."""
    line: list[CommitInfo] = []
    for limit in (FIRST_LOOK, MAX_COMMITS):
        line = mirror.log(tip, limit=limit)
        for batch in batches(enumerate(line), 1000):
            with service.database.read() as session:
                kept = session.execute(
                    select(CommitRow.sha, CommitRow.position)
                    .where(CommitRow.project_id == branch.project_id, CommitRow.in_git)
                    .where(CommitRow.sha.in_([commit.sha for _, commit in batch]))
                    .where(on_branch(branch.id, CommitRow.position))
                    .order_by(CommitRow.position.desc())
                ).first()
            if kept:
                return kept.position, line[: next(at for at, commit in batch if commit.sha == kept.sha)][::-1]
        if len(line) < limit:
            break
    return 0, line[::-1]


def _move_tip(service: Service, mirror: Mirror, branch: Branch, tip: str) -> set[int]:
    """Gives the series whose points changed. Safe to repeat after a crash at any point."""
    kept, commits = _new_commits(service, mirror, branch, tip)
    parent = kept
    mine = CommitRow.project_id == branch.project_id
    stale: set[int] = set()
    with service.database.write() as session:
        lock_history(session, branch.project_id)
        later = select(CommitRow.position).where(mine, CommitRow.in_git, CommitRow.position > parent)
        dropped = delete(BranchCommit).where(BranchCommit.branch_id == branch.id, BranchCommit.position.in_(later))
        if session.execute(dropped.returning(BranchCommit.position)).all():
            for table in (SeriesHead, Failure):  # a kernel that never worked has no head
                affected = select(table.series_id).where(table.branch_id == branch.id, table.position > parent)
                stale.update(session.scalars(affected))
            mark_stale(session, stale, parent, LAST_POSITION)
    for batch in batches(commits, 1000):
        with service.database.write() as session:
            lock_history(session, branch.project_id)
            # Commits from another branch, from an import or from before a force-push bring measurements with them.
            seen = select(CommitRow.position).where(mine, CommitRow.sha.in_([commit.sha for commit in batch]))
            if earlier := session.scalars(seen.where(~_shared(session, branch))).all():
                stale |= _mark_all(session, branch, min(parent, *earlier))
            new = [NewCommit(commit.sha, commit.subject, commit.committed_at.timestamp()) for commit in batch]
            parent = add_commits(session, branch, new, in_git=True, parent=parent)[batch[-1].sha]
    if not branch.is_default:
        # The past that it shares with the default branch was assessed there, so only the end of that needs a look.
        with service.database.write() as session:
            lock_history(session, branch.project_id)
            shared = select(CommitRow.position).where(mine, on_branch(branch.id, CommitRow.position))
            fork = session.scalar(shared.where(_shared(session, branch)).order_by(CommitRow.position.desc()).limit(1))
            if fork is not None and (branch.tip is None or fork > kept):
                stale |= _mark_all(session, branch, fork)
    return stale


def _shared(session: Session, branch: Branch) -> ColumnElement[bool]:
    """Whether a commit is one that this branch has from the default branch."""
    if branch.is_default:
        return false()
    return CommitRow.in_git & on_branch(default_branch(session, branch.project_id).id, CommitRow.position)


def _mark_all(session: Session, branch: Branch, since: int) -> set[int]:
    series_ids = set(session.scalars(select(Series.id).where(Series.project_id == branch.project_id)))
    mark_stale(session, series_ids, since, LAST_POSITION)
    return series_ids
