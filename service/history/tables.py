"""The history's tables. Within a project, a commit is known by its position."""

from datetime import datetime
from typing import Any, Literal

from sqlalchemy import Double, ForeignKey, Index, Text, false
from sqlalchemy.orm import Mapped, mapped_column

from kernwatch.reports.backends import Backend
from kernwatch.reports.models import Cache, Status
from kernwatch.service.store.tables import Base, child_of, now

AlertKind = Literal["paired", "creep", "unpaired"]
Direction = Literal["slower", "faster"]
PointStatus = Literal[Status, "removed"]
"""The last two, `unsupported` and `removed`, are stored only where they end a failure."""
AlertState = Literal["open", "acknowledged", "dismissed", "closed"]
BisectionState = Literal["running", "found", "ambiguous", "unconfirmed", "failed", "cancelled"]
BisectionKind = Literal["change", "failure"]

LAST_POSITION = 2**63 - 1
# The run of a measurement that was taken only as the base of a comparison.
BASE_RUN = 0
SAMPLE_TYPE = "<f8"

_CLUSTERED = {"sqlite_with_rowid": False}


class CommitRow(Base):
    __tablename__ = "commits"
    __table_args__ = (
        Index(None, "project_id", "sha", unique=True),
        Index(None, "project_id", "serial", unique=True),
        _CLUSTERED,
    )

    project_id: Mapped[int] = child_of("projects.id", primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    """Sorts after its first parent's, and by time and arrival where git has no say."""
    serial: Mapped[int]
    sha: Mapped[str]
    """Or whatever an import called a commit that git does not know."""
    subject: Mapped[str]
    timestamp: Mapped[float] = mapped_column(Double)
    in_git: Mapped[bool]
    """Git has placed it, on a followed branch. Otherwise an import did."""


class Branch(Base):
    __tablename__ = "branches"
    __table_args__ = (Index(None, "project_id", "name", unique=True), {"sqlite_autoincrement": True})

    id: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[int] = child_of("projects.id")
    name: Mapped[str]
    is_default: Mapped[bool] = mapped_column(default=False)
    settings: Mapped[dict[str, Any]] = mapped_column(default=dict)
    """The `BranchSettings`."""
    poll: Mapped[bool] = mapped_column(default=False)
    tip: Mapped[str | None]
    pinned_position: Mapped[int | None]
    fetched_at: Mapped[datetime | None]
    error: Mapped[str | None]


class BranchCommit(Base):
    """The branch's first-parent line as of the last fetch and, on the default branch, commits unknown to git."""

    __tablename__ = "branch_commits"
    __table_args__ = (_CLUSTERED,)

    branch_id: Mapped[int] = child_of("branches.id", primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    ordered: Mapped[bool] = mapped_column(default=False)
    """Following or a backfill has asked for it to be measured."""


class Series(Base):
    __tablename__ = "series"
    __table_args__ = (
        Index(None, "project_id", "key", unique=True),
        Index(None, "project_id", "id"),
        Index(None, "project_id", "benchmark"),
        Index(None, "stale_at"),
        {"sqlite_autoincrement": True},
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[int] = child_of("projects.id")
    key: Mapped[str]
    benchmark: Mapped[str]
    case: Mapped[dict[str, Any]]
    variant: Mapped[dict[str, Any]]
    backend: Mapped[Backend | None]
    device: Mapped[str]
    cache: Mapped[Cache] = mapped_column(Text)
    metric: Mapped[str]
    unit: Mapped[str]
    higher_is_better: Mapped[bool]
    direction_stated: Mapped[bool] = mapped_column(server_default=false())
    """Otherwise `higher_is_better` was guessed from the unit."""

    # The positions whose alerts are out of date. `version` tells an update whether more arrived while it worked.
    stale_since: Mapped[int | None]
    stale_until: Mapped[int | None]
    stale_at: Mapped[datetime | None]
    version: Mapped[int] = mapped_column(default=0)


class SeriesAlias(Base):
    """Another identity whose measurements go to a series."""

    __tablename__ = "series_aliases"

    project_id: Mapped[int] = child_of("projects.id", primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    series_id: Mapped[int] = child_of("series.id", index=True)


class MeasurementRow(Base):
    __tablename__ = "measurements"
    __table_args__ = (_CLUSTERED,)

    series_id: Mapped[int] = child_of("series.id", primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    run: Mapped[int] = mapped_column(primary_key=True)
    """Tells measurements of one commit apart: the job's id, `BASE_RUN`, or a digest of what was imported."""
    timestamp: Mapped[float | None] = mapped_column(Double)
    status: Mapped[PointStatus] = mapped_column(Text)
    value: Mapped[float | None] = mapped_column(Double)
    low: Mapped[float | None] = mapped_column(Double)
    high: Mapped[float | None] = mapped_column(Double)
    """With `low`, the quartiles of the samples."""
    driver: Mapped[str | None]
    compiler: Mapped[str | None]
    workload: Mapped[str | None]
    job_id: Mapped[int | None]
    result_id: Mapped[int | None]
    """Has the samples: under `base_samples_ns` for `BASE_RUN`."""

    # The comparison with an earlier commit of the same first-parent line, as a `PairedChange`.
    base_position: Mapped[int | None]
    shift: Mapped[float | None] = mapped_column(Double)
    variance: Mapped[float | None] = mapped_column(Double)
    verdict: Mapped[str | None]
    threshold: Mapped[float | None] = mapped_column(Double)


class ImportedSamples(Base):
    """May be deleted; the measurement stays."""

    __tablename__ = "imported_samples"

    series_id: Mapped[int] = child_of("series.id", primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    run: Mapped[int] = mapped_column(primary_key=True)
    stored_at: Mapped[datetime] = mapped_column(index=True)
    data: Mapped[bytes]
    """Little-endian doubles."""


class SeriesHead(Base):
    """How a series stands at the end of a branch, so that lists never read measurements."""

    __tablename__ = "series_heads"
    __table_args__ = (Index(None, "series_id"), _CLUSTERED)

    branch_id: Mapped[int] = child_of("branches.id", primary_key=True)
    series_id: Mapped[int] = child_of("series.id", primary_key=True)
    position: Mapped[int]
    status: Mapped[PointStatus] = mapped_column(Text)
    latest: Mapped[float] = mapped_column(Double)
    paired: Mapped[bool]
    recent_change: Mapped[float | None] = mapped_column(Double)
    recent_verdict: Mapped[Direction | None] = mapped_column(Text)
    noise: Mapped[float | None] = mapped_column(Double)


class Bisection(Base):
    __tablename__ = "bisections"
    __table_args__ = (Index(None, "project_id", "id"), {"sqlite_autoincrement": True})

    id: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[int] = child_of("projects.id")
    series_id: Mapped[int] = child_of("series.id", index=True)
    kind: Mapped[BisectionKind] = mapped_column(Text, server_default="change", default="change")
    state: Mapped[BisectionState] = mapped_column(Text, default="running")
    message: Mapped[str | None]
    good: Mapped[str]
    bad: Mapped[str]
    commits: Mapped[int]
    change: Mapped[float | None] = mapped_column(Double)
    last_good: Mapped[str]
    first_bad: Mapped[str]
    remaining: Mapped[int]
    steps: Mapped[list[Any]] = mapped_column(default=list)
    """Each a `BisectionStep`."""
    scope: Mapped[dict[str, Any]]
    """The `Scope` of its branch when it started."""
    created_at: Mapped[datetime] = mapped_column(default=now)
    ended_at: Mapped[datetime | None]


class Incident(Base):
    """An alert or a failure: what happened to a series at a commit, and what people made of it."""

    __abstract__ = True

    id: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[int] = child_of("projects.id")
    branch_id: Mapped[int] = child_of("branches.id")
    series_id: Mapped[int] = child_of("series.id")
    position: Mapped[int]
    job_id: Mapped[int | None]
    commits: Mapped[int]
    """How many commits the cause could be in."""
    state: Mapped[AlertState] = mapped_column(Text, default="open")
    triage: Mapped[AlertState] = mapped_column(Text, default="open")
    """What a person last chose. Unless that was `dismissed`, closing overrides it."""
    note: Mapped[str | None]
    ended: Mapped[bool] = mapped_column(default=False)
    closed_position: Mapped[int | None]
    announced: Mapped[bool] = mapped_column(default=False)
    created_at: Mapped[datetime] = mapped_column(default=now)

    def set_state(self, *, ended: bool, by: int | None = None) -> None:
        self.ended, self.closed_position = ended, by
        self.state = "closed" if ended and self.triage != "dismissed" else self.triage


class Alert(Incident):
    __tablename__ = "alerts"
    __table_args__ = (
        Index(None, "project_id", "id"),
        Index(None, "project_id", "slowdown", "id"),
        Index(None, "project_id", "state", "slowdown", "id"),
        Index(None, "project_id", "position"),
        Index(None, "project_id", "announced"),
        Index(None, "series_id", "position"),
        {"sqlite_autoincrement": True},
    )

    # With `position` and `job_id`, the `Finding`.
    kind: Mapped[AlertKind] = mapped_column(Text)
    base_position: Mapped[int]
    shift: Mapped[float] = mapped_column(Double)
    variance: Mapped[float] = mapped_column(Double)
    threshold: Mapped[float] = mapped_column(Double)
    before: Mapped[float | None] = mapped_column(Double)
    after: Mapped[float | None] = mapped_column(Double)

    slowdown: Mapped[float] = mapped_column(Double)
    """`shift`, negated where higher is better."""
    bisection_id: Mapped[int | None] = mapped_column(ForeignKey("bisections.id", ondelete="SET NULL"))


class Failure(Incident):
    """Consecutive commits, from `position` on, at which a series' kernel failed."""

    __tablename__ = "failures"
    __table_args__ = (
        Index(None, "project_id", "id"),
        Index(None, "project_id", "state", "id"),
        Index(None, "project_id", "position"),
        Index(None, "series_id", "position"),
        {"sqlite_autoincrement": True},
    )

    status: Mapped[PointStatus] = mapped_column(Text)
    base_position: Mapped[int | None]


class Rename(Base):
    __tablename__ = "renames"

    project_id: Mapped[int] = child_of("projects.id", primary_key=True)
    old: Mapped[str] = mapped_column(primary_key=True)
    new: Mapped[str]


class DeviceRename(Base):
    __tablename__ = "device_renames"

    project_id: Mapped[int] = child_of("projects.id", primary_key=True)
    old: Mapped[str] = mapped_column(primary_key=True)
    new: Mapped[str]


class AlertWebhook(Base):
    __tablename__ = "alert_webhooks"

    project_id: Mapped[int] = child_of("projects.id", primary_key=True)
    url: Mapped[str]
    """Encrypted, like `secret`."""
    secret: Mapped[str | None]
    error: Mapped[str | None]
