"""Projects: making, finding and changing them."""

import shutil
from pathlib import Path, PurePosixPath
from typing import Annotated

from pydantic import AfterValidator, Field, StringConstraints
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from kernwatch.service.access.tokens import Caller
from kernwatch.service.context import Service
from kernwatch.service.errors import ConflictError, InvalidError, NotFoundError, RepositoryError
from kernwatch.service.repositories.addresses import check_address
from kernwatch.service.repositories.git import git
from kernwatch.service.repositories.passwords import sealed_columns
from kernwatch.service.store.database import insert
from kernwatch.service.store.locks import lock_rows, lock_tasks_and_jobs
from kernwatch.service.store.tables import Job, Project, Role, Worker
from kernwatch.service.web.bodies import StrictBody


def _inside_repository(text: str) -> str:
    path = PurePosixPath(text)
    if path.is_absolute() or ".." in path.parts or not text.isprintable():
        raise ValueError("must be a file or folder inside the repository, named from its root")
    return str(path)


ProjectName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$")]
Address = Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000), AfterValidator(check_address)]
Paths = Annotated[
    list[Annotated[str, Field(max_length=500), AfterValidator(_inside_repository)]], Field(max_length=100)
]


class ProjectChange(StrictBody):
    repository: Address | None = None
    """A URL, or an absolute path on the service's host. None for a project that only imports."""
    public: bool = True
    """Whether it can be read without a token."""
    paths: Paths = Field(default_factory=list)
    """The only files and folders that workers receive and that benchmarks are found in. Empty means all."""
    submodules_from: Annotated[list[Address], Field(max_length=100)] = Field(default_factory=list)
    """Submodules are fetched from these addresses and those below them, such as `https://github.com/NVIDIA`."""

    def authorise(self, caller: Caller) -> None:
        """An address reaches whatever the service can, other projects' repositories included."""
        if self.model_fields_set & {"repository", "submodules_from"}:
            caller.require("admin")


class NewProject(ProjectChange):
    name: ProjectName


def _check_local_repository(service: Service, address: str | None) -> None:
    """A URL is first tried by a job, since its host may be slow or down. A wrong path can be refused now."""
    if address is not None and address.startswith("/"):
        try:
            git(Path("/dev/null"), "ls-remote", "--", address, "HEAD", timeout_s=service.settings.git_timeout_s)
        except RepositoryError as error:
            raise InvalidError(f"The service cannot read a git repository at {address}. {error}") from None


def create_project(service: Service, new: NewProject) -> Project:
    _check_local_repository(service, new.repository)
    columns = sealed_columns(service.database.keys, new.model_dump(), {})
    with service.database.write() as session:
        statement = insert(session, Project).values(columns).on_conflict_do_nothing().returning(Project)
        project = session.scalar(statement)
    if project is None:
        raise ConflictError(f"A project named {new.name!r} exists already.")
    return project


def change_project(service: Service, project: Project, change: ProjectChange) -> Project:
    """Sets only the fields that were given."""
    _check_local_repository(service, change.repository)
    with service.database.write() as session:
        project = session.get_one(Project, project.id, with_for_update={"key_share": True})
        columns = sealed_columns(service.database.keys, change.model_dump(exclude_unset=True), project.passwords)
        for name, value in columns.items():
            setattr(project, name, value)
    return project


def delete_project(service: Service, project: Project) -> None:
    """With its jobs, history and tokens."""
    with service.database.write() as session:
        # The cascade alone would take each job before its tasks.
        session.get(Project, project.id, with_for_update=True)
        lock_rows(session, Worker, Worker.project_id == project.id)
        lock_tasks_and_jobs(session, Job.project_id == project.id)
        session.execute(delete(Project).where(Project.id == project.id))
    if project.repository is not None:
        shutil.rmtree(service.mirror(project).path, ignore_errors=True)


def permitted(project: Project | None, caller: Caller, role: Role, missing: str) -> Project:
    """Answers alike for what does not exist and what the caller may not see."""
    if role != "read" and not caller.has(role):
        caller.require(role)
    if project is None or not caller.may("read", project):
        raise NotFoundError(missing if caller.may("read") else f"{missing} If it is private, send a token for it.")
    caller.require(role, project)
    return project


def find_project(session: Session, name: str, caller: Caller, role: Role = "read") -> Project:
    project = session.scalar(select(Project).where(Project.name == name))
    return permitted(project, caller, role, f"There is no project named {name[:100]!r}.")
