"""Following a repository when it changes its default branch."""

from contextlib import suppress
from pathlib import Path

from sqlalchemy import delete, literal, select, update
from sqlalchemy.orm import Session

from kernwatch.service.errors import RepositoryError
from kernwatch.service.history.commits import on_branch
from kernwatch.service.history.tables import Alert, Branch, BranchCommit, CommitRow, Failure
from kernwatch.service.repositories.mirrors import Mirror
from kernwatch.service.store.database import insert


def default_name(mirror: Mirror, tips: dict[str, str], current: str) -> str:
    named = None
    with suppress(RepositoryError):
        named = mirror.default_branch()
    # A bare repository's HEAD often names a branch that nobody pushed.
    return next((name for name in [named, current, "main", "master", *tips] if name in tips), None) or current


def hand_over(session: Session, mirror: Mirror, old_id: int, new_id: int) -> None:
    """Makes another followed branch the default. It takes the commits that only imports know, and the shared past."""
    old, new = session.get_one(Branch, old_id), session.get_one(Branch, new_id)
    old.is_default, new.is_default = False, True
    # In a working copy, HEAD moves with each `git switch`. That does not mean that the branch should be measured.
    if old.settings and not new.settings and not Path(mirror.address.removeprefix("file://"), ".git").exists():
        new.settings, new.poll = old.settings | {"pinned": None}, old.poll

    imported = select(CommitRow.position).where(CommitRow.project_id == old.project_id, ~CommitRow.in_git)
    moved = BranchCommit.branch_id == old.id, BranchCommit.position.in_(imported)
    rows = select(literal(new.id), BranchCommit.position, BranchCommit.ordered).where(*moved)
    copy = insert(session, BranchCommit.__table__).from_select(["branch_id", "position", "ordered"], rows)
    session.execute(copy.on_conflict_do_nothing())
    session.execute(delete(BranchCommit).where(*moved))
    for table in (Alert, Failure):
        shared = update(table).where(table.branch_id == old.id, on_branch(new.id, table.position))
        session.execute(shared.values(branch_id=new.id).execution_options(synchronize_session=False))
    left = (session.scalar(select(table.id).where(table.branch_id == old.id).limit(1)) for table in (Alert, Failure))
    if not old.settings and not any(left):
        session.delete(old)
