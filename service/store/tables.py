"""The tables of projects, tokens, workers, jobs and results. They are the authority; DBOS only drives them."""

from datetime import UTC, datetime, timedelta
from typing import Any, ClassVar, Literal

from sqlalchemy import (
    JSON,
    BigInteger,
    DateTime,
    Dialect,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Text,
    TypeDecorator,
    false,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from kernwatch.reports.backends import Backend

Role = Literal["admin", "submit", "read", "worker"]
State = Literal["queued", "running", "done", "failed", "cancelled"]
Purpose = Literal["manual", "history", "pull_request", "bisection"]
# A worker says `done`, `failed` or `released`, and the service `lost` or `stopped`.
Outcome = Literal["running", "done", "failed", "released", "lost", "stopped"]

OPEN: tuple[State, ...] = ("queued", "running")

# SQLite numbers rows by itself only for a key declared as INTEGER, which there has 64 bits.
BigId = BigInteger().with_variant(Integer(), "sqlite")


def now(offset_s: float = 0) -> datetime:
    return datetime.now(UTC) + timedelta(seconds=offset_s)


class UtcDateTime(TypeDecorator[datetime]):
    """Aware in Python, and stored as UTC with no zone, which both databases compare alike."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "fk": "fk_%(table_name)s_%(column_0_N_name)s",
            "pk": "pk_%(table_name)s",
        }
    )
    type_annotation_map: ClassVar[dict[Any, Any]] = {
        int: BigId,
        str: Text,
        datetime: UtcDateTime,
        dict[str, Any]: JSON,
        list[Any]: JSON,
        list[str]: JSON,
        **dict.fromkeys((Role, State, Purpose, Outcome, Backend), Text),
    }


def child_of(column: str, **options: Any) -> Any:
    """A reference to a row, deleted with it."""
    return mapped_column(ForeignKey(column, ondelete="CASCADE"), **options)


class Project(Base):
    __tablename__ = "projects"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    repository: Mapped[str | None]
    """Without its password, like `submodules_from`."""
    public: Mapped[bool] = mapped_column(default=True)
    paths: Mapped[list[str]] = mapped_column(default=list)
    submodules_from: Mapped[list[str]] = mapped_column(default=list)
    passwords: Mapped[dict[str, Any]] = mapped_column(default=dict, server_default="{}")
    """For each of those two fields, by address, the encrypted address with its password."""
    created_at: Mapped[datetime] = mapped_column(default=now)


class Token(Base):
    __tablename__ = "tokens"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(unique=True)
    name: Mapped[str] = mapped_column(default="")
    role: Mapped[Role]
    project_id: Mapped[int | None] = child_of("projects.id")
    created_at: Mapped[datetime] = mapped_column(default=now)
    revoked_at: Mapped[datetime | None]


class Worker(Base):
    __tablename__ = "workers"

    id: Mapped[str] = mapped_column(primary_key=True)
    token_id: Mapped[int] = child_of("tokens.id")
    project_id: Mapped[int | None] = child_of("projects.id")
    name: Mapped[str]
    version: Mapped[str]
    protocol: Mapped[int] = mapped_column(server_default="1")
    labels: Mapped[list[str]]
    sandboxed: Mapped[bool]
    devices: Mapped[list[Any]]
    """Each a `Device`."""
    seen_at: Mapped[datetime]
    online_until: Mapped[datetime]
    draining: Mapped[bool] = mapped_column(default=False, server_default=false())
    stopped: Mapped[bool] = mapped_column(default=False)
    pool: Mapped[str | None]
    """The name of the one, among its token's, that it was started for."""


class Pool(Base):
    """Workers that a scheduler starts on demand. To a job it looks like one `Worker`."""

    __tablename__ = "pools"
    __table_args__ = (Index(None, "token_id", "name", unique=True), {"sqlite_autoincrement": True})

    id: Mapped[int] = mapped_column(primary_key=True)
    token_id: Mapped[int] = child_of("tokens.id")
    project_id: Mapped[int | None] = child_of("projects.id")
    name: Mapped[str]
    seen_at: Mapped[datetime] = mapped_column(default=now)
    online_until: Mapped[datetime] = mapped_column(default=now)

    # From its autoscaler's latest `PoolState`.
    digest: Mapped[str | None]
    backends: Mapped[list[str]] = mapped_column(default=list)
    patterns: Mapped[list[str]] = mapped_column(default=list)
    """Parts of its devices' names."""
    labels: Mapped[list[str]] = mapped_column(default=list)
    pending: Mapped[int] = mapped_column(default=0)
    running: Mapped[int] = mapped_column(default=0)
    failing: Mapped[bool] = mapped_column(default=False)
    message: Mapped[str] = mapped_column(default="")

    # From its newest worker.
    protocol: Mapped[int] = mapped_column(default=1)
    sandboxed: Mapped[bool] = mapped_column(default=False)
    devices: Mapped[list[Any]] = mapped_column(default=list)
    former: Mapped[list[Any]] = mapped_column(default=list)
    """The devices that only earlier workers had, each with `lost_at` as a Unix time."""

    draining: ClassVar[bool] = False

    @property
    def proven(self) -> bool:
        """Whether a worker has shown its devices."""
        return bool(self.devices)


class DeviceName(Base):
    __tablename__ = "device_names"
    __table_args__ = (Index(None, "scope", "backend", "name", unique=True),)

    scope: Mapped[int] = mapped_column(primary_key=True)
    """The id of the project whose own worker named it, or 0."""
    backend: Mapped[Backend] = mapped_column(primary_key=True)
    model: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]


class Job(Base):
    __tablename__ = "jobs"
    __table_args__ = (
        Index(None, "project_id", "idempotency_key", unique=True),
        Index(None, "project_id", "head"),
        Index(None, "project_id", "id"),
        Index(None, "state", "id"),
        {"sqlite_autoincrement": True},
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[int] = child_of("projects.id")
    purpose: Mapped[Purpose] = mapped_column(default="manual")
    state: Mapped[State] = mapped_column(default="queued")
    message: Mapped[str | None]
    """Why it waits, failed or was cancelled."""
    head: Mapped[str]
    head_subject: Mapped[str] = mapped_column(default="")
    base: Mapped[str | None]
    base_subject: Mapped[str] = mapped_column(default="")
    priority: Mapped[int] = mapped_column(default=0)
    trusted: Mapped[bool] = mapped_column(default=True)
    idempotency_key: Mapped[str | None]
    request: Mapped[dict[str, Any]] = mapped_column(default=dict)
    """The `JobRequest`."""
    sources: Mapped[dict[str, Any]] = mapped_column(default=dict)
    """The `JobSources`."""
    context: Mapped[dict[str, Any]] = mapped_column(default=dict)
    """For whichever part of the service submitted it."""
    task_count: Mapped[int] = mapped_column(default=0)
    created_at: Mapped[datetime] = mapped_column(default=now)
    waiting_since: Mapped[datetime | None]
    """Set while it has no tasks because no device matches."""
    started_at: Mapped[datetime | None]
    deadline: Mapped[datetime | None]
    ended_at: Mapped[datetime | None]


class Task(Base):
    __tablename__ = "tasks"
    __table_args__ = (Index(None, "state", "rank", "id"), Index(None, "job_id", "state"))

    id: Mapped[int] = mapped_column(primary_key=True)
    job_id: Mapped[int] = child_of("jobs.id")
    folder: Mapped[str]
    folders: Mapped[dict[str, Any]]
    backend: Mapped[Backend]
    device: Mapped[str]
    state: Mapped[State] = mapped_column(default="queued")
    message: Mapped[str | None]

    # Copied from the job, so that a claim reads one table.
    project_id: Mapped[int]
    rank: Mapped[int]
    """The job's priority, negated: the lowest goes first."""
    trusted: Mapped[bool]
    labels: Mapped[str]
    """The labels that a worker needs, as a sorted JSON list."""
    protocol: Mapped[int] = mapped_column(server_default="1")
    """The oldest that a worker may speak."""

    stranded_since: Mapped[datetime | None]
    """Set while it is queued and no online device can take it."""
    losses: Mapped[int] = mapped_column(default=0)
    progress: Mapped[dict[str, Any] | None]
    """The latest `TaskProgress`."""

    @property
    def title(self) -> str:
        return f"{self.folder} on {self.device} ({self.backend})"


class Attempt(Base):
    """While it runs, it is changed only under the lock on its task's row."""

    __tablename__ = "attempts"
    __table_args__ = (Index(None, "outcome", "worker_id"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    task_id: Mapped[int] = child_of("tasks.id", index=True)
    token_id: Mapped[int]
    worker_id: Mapped[str]
    worker_name: Mapped[str]
    hardware: Mapped[str]
    device: Mapped[dict[str, Any]]
    """The `Device`, with the driver and compiler that it had then."""
    started_at: Mapped[datetime] = mapped_column(default=now)
    expires_at: Mapped[datetime]
    heard: Mapped[bool] = mapped_column(default=False)
    outcome: Mapped[Outcome] = mapped_column(default="running")


class ResultRow(Base):
    __tablename__ = "results"
    __table_args__ = (Index(None, "job_id", "benchmark", "key", unique=True), {"sqlite_autoincrement": True})

    id: Mapped[int] = mapped_column(primary_key=True)
    job_id: Mapped[int] = child_of("jobs.id")
    task_id: Mapped[int] = child_of("tasks.id", index=True)
    benchmark: Mapped[str]
    key: Mapped[str]
    """A digest of the case, variant, backend, device and cache."""
    summary: Mapped[str]
    """The `Result` as JSON, less its samples and its code diff."""


class SamplesRow(Base):
    """May be deleted; the result's summary stays."""

    __tablename__ = "result_samples"

    result_id: Mapped[int] = child_of("results.id", primary_key=True)
    data: Mapped[bytes]
    """Compressed JSON of the result's three sample fields."""


class DiffRow(Base):
    __tablename__ = "result_diffs"

    result_id: Mapped[int] = child_of("results.id", primary_key=True)
    text: Mapped[str]


class GapRow(Base):
    __tablename__ = "gaps"
    __table_args__ = (Index(None, "job_id", "key", unique=True),)

    id: Mapped[int] = mapped_column(primary_key=True)
    job_id: Mapped[int] = child_of("jobs.id")
    key: Mapped[str]
    gap: Mapped[str]
    """The `Gap` as JSON."""
    transient: Mapped[bool]
    """A retry may fill it, and so forgets it."""


class LogRow(Base):
    __tablename__ = "log_lines"
    __table_args__ = (Index(None, "attempt_id", "number", unique=True), Index(None, "job_id", "id"))

    id: Mapped[int] = mapped_column(primary_key=True)
    job_id: Mapped[int] = child_of("jobs.id")
    task_id: Mapped[int | None]
    attempt_id: Mapped[str | None]
    number: Mapped[int | None]
    """Null for the service's own lines."""
    at: Mapped[datetime] = mapped_column(default=now)
    text: Mapped[str]


class Call(Base):
    """Work that a transaction asked for. It stays until it has run, so DBOS's own tables hold nothing to back up."""

    __tablename__ = "calls"

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    arguments: Mapped[list[Any]]
    due_at: Mapped[datetime]
    periodic: Mapped[str | None] = mapped_column(unique=True)
    """The name again, for periodic work, of which only one call exists at a time."""
    dispatched: Mapped[bool] = mapped_column(default=False, index=True)


class Replica(Base):
    __tablename__ = "replicas"

    id: Mapped[str] = mapped_column(primary_key=True)
    seen_at: Mapped[datetime]
    stopped: Mapped[bool] = mapped_column(default=False)
