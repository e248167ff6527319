"""Starting and stopping to follow a branch, and listing those that are followed."""

from datetime import datetime

from sqlalchemy import delete
from sqlalchemy.orm import Session

from kernwatch.service.context import Service
from kernwatch.service.errors import InvalidError, TooLargeError
from kernwatch.service.history.branches.scheduling import measure_new_commits, position_on
from kernwatch.service.history.branches.settings import BranchSettings, settings_of
from kernwatch.service.history.branches.syncing import MAX_COMMITS, sync_branches
from kernwatch.service.history.commits import branches_of, commits_at, find_branch, lock_history
from kernwatch.service.history.tables import Branch
from kernwatch.service.repositories.git import check_ref
from kernwatch.service.store.tables import Project

MAX_BRANCHES = 20


def follow(service: Service, project: Project, name: str, settings: BranchSettings) -> Branch:
    """Follows a branch, or replaces its settings."""
    branches = sync_branches(service, project)
    mirror = service.mirror(project)
    if check_ref(name) not in mirror.branches():
        raise InvalidError(f"The repository has no branch {name!r}. Is it pushed?")
    pinned = settings.pinned and mirror.resolve(settings.pinned, fetch=False)
    if pinned and pinned not in (commit.sha for commit in mirror.log(f"refs/heads/{name}", limit=MAX_COMMITS)):
        raise InvalidError(f"Commit {pinned[:10]} is not on the first-parent line of {name}, so it cannot be pinned.")
    if name not in (branch.name for branch in branches):
        with service.database.write() as session:
            lock_history(session, project.id)
            names = [branch.name for branch in branches_of(session, project.id)]
            if len(names) >= MAX_BRANCHES:
                raise TooLargeError(f"A project follows at most {MAX_BRANCHES} branches. Stop following one first.")
            if name not in names:
                session.add(Branch(project_id=project.id, name=name))
        sync_branches(service, project)
    with service.database.write() as session:
        lock_history(session, project.id)
        branch = find_branch(session, project.id, name)
        branch.poll = settings.poll
        branch.settings = settings.model_dump(mode="json") | {"pinned": pinned}
        if pinned:
            branch.pinned_position = position_on(session, branch, pinned)
    if settings.poll:
        measure_new_commits(service, branch)
    return branch


def unfollow(service: Service, project: Project, name: str) -> None:
    """Its measurements stay. The default branch keeps its series and alerts too, and only loses its settings."""
    with service.database.lock(f"branches {project.id}"), service.database.write() as session:
        lock_history(session, project.id)
        branch = find_branch(session, project.id, name)
        if branch.is_default:
            branch.poll, branch.settings = False, {}
        else:
            session.execute(delete(Branch).where(Branch.id == branch.id))


class BranchView(BranchSettings):
    name: str
    default: bool
    tip: str | None
    pin: str | None
    """The commit that is pinned now."""
    fetched_at: datetime | None
    error: str | None
    """Why the last fetch did not bring it up to date."""


def branch_views(session: Session, project_id: int) -> list[BranchView]:
    branches = branches_of(session, project_id)
    pins = commits_at(session, project_id, (branch.pinned_position for branch in branches))
    return [
        BranchView(
            **dict(settings_of(branch)),
            name=branch.name,
            default=branch.is_default,
            tip=branch.tip,
            pin=pins[branch.pinned_position].sha if branch.pinned_position in pins else None,
            fetched_at=branch.fetched_at,
            error=branch.error,
        )
        for branch in branches
    ]
