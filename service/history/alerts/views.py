"""Alerts and failures as the API and the pages show them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, partial
from typing import Annotated, Any, Literal, TypeVar

from fastapi import Query
from sqlalchemy import Select, select, tuple_
from sqlalchemy.orm import Session, aliased

from kernwatch.reports.models import Name, Reason, Result
from kernwatch.reports.units import format_change
from kernwatch.service.errors import InvalidError, NotFoundError
from kernwatch.service.history.bodies import Id
from kernwatch.service.history.commits import commits_at, count_commits, find_branch, find_commit, on_branch
from kernwatch.service.history.series.identity import Identity
from kernwatch.service.history.series.index import interval_of
from kernwatch.service.history.tables import (
    Alert,
    AlertKind,
    AlertState,
    Bisection,
    Branch,
    Direction,
    Failure,
    MeasurementRow,
    Series,
)
from kernwatch.service.store.tables import ResultRow
from kernwatch.service.web.paging import MAX_ID, Page, Paging

AlertOrder = Literal["newest", "worst"]
Row = TypeVar("Row", Alert, Failure)


class IncidentView(Identity):
    id: int
    series_id: int
    branch: str
    commit: str
    """The first that shows it."""
    subject: str
    committed_at: datetime
    commits: int
    """How many commits the cause could be in."""
    state: AlertState
    note: str | None
    group: str
    """Shared by all at one commit."""
    ended: bool
    """Also where it stays `dismissed`."""
    closed_by: str | None
    """The first measured commit at which the value was back, or the kernel no longer failed."""
    closed_subject: str | None
    closed_after: str | None
    """The measured commit before `closed_by`."""
    closed_commits: int | None
    """How many commits the fix could be in."""
    job_id: int | None
    created_at: datetime


class AlertView(IncidentView):
    base: str
    """The last commit known to be before the step."""
    verdict: Direction
    change: float
    """New value ÷ old value − 1, so a `slower` throughput has a negative change."""
    interval: tuple[float, float]
    kind: AlertKind
    bisection_id: int | None
    before: float | None
    after: float | None
    """With `before`, the levels of an `unpaired` step. From a level of zero, `change` is only a sign: ±1."""
    why: list[Reason] = []
    """From the comparison that raised it, or else from the one that ended its bisection."""

    @property
    def is_ratio(self) -> bool:
        return self.before is None or self.after is None or min(self.before, self.after) > 0

    @property
    def size(self) -> str:
        return format_change(self.change) if self.is_ratio else f"{self.before:g} → {self.after:g}"


class FailureView(IncidentView):
    base: str | None
    """The measured commit before. Null if the kernel has failed since its series began."""
    status: Literal["wrong", "build_failed", "crashed", "timed_out"]
    message: str | None
    """With `status`, as at `commit`."""


@dataclass(frozen=True)
class Filter:
    state: Annotated[tuple[AlertState, ...], Query(max_length=4)] = ()
    group: Name | None = None
    benchmark: Name | None = None
    series_id: Id | None = None
    branch: Annotated[Name | None, Query(description="By default, all followed branches.")] = None

    def select(self, session: Session, table: type[Row], project_id: int) -> Select[Row]:
        statement = select(table).where(table.project_id == project_id)
        if self.state:
            statement = statement.where(table.state.in_(self.state))
        if self.group:
            commit = find_commit(session, project_id, self.group)
            statement = statement.where(table.position == (commit.position if commit else -1))
        if self.benchmark is not None:
            named = select(Series.id).where(Series.project_id == project_id, Series.benchmark == self.benchmark)
            statement = statement.where(table.series_id.in_(named))
        if self.series_id is not None:
            statement = statement.where(table.series_id == self.series_id)
        if self.branch:
            statement = statement.where(table.branch_id == find_branch(session, project_id, self.branch).id)
        return statement


@dataclass(frozen=True)
class AlertFilter(Filter):
    verdict: Direction | None = None
    order: AlertOrder = "newest"


def _results(session: Session, table: type[Row], rows: Sequence[Row], *conditions: Any) -> dict[int, Result]:
    """By id, the result that each one's job has at its commit."""
    source = (
        MeasurementRow.series_id == table.series_id,
        MeasurementRow.position == table.position,
        MeasurementRow.run == table.job_id,
    )
    summary = select(ResultRow.summary).join(MeasurementRow, MeasurementRow.result_id == ResultRow.id)
    with_job = table.id.in_([row.id for row in rows if row.job_id])
    found = session.execute(select(table.id, summary.where(*source, *conditions).scalar_subquery()).where(with_job))
    return {id: Result.model_validate_json(text) for id, text in found if text}


def _endings(session: Session, rows: Sequence[Alert | Failure]) -> dict[int, tuple[int | None, int]]:
    """By id, the last measured position before the one that closed it, and the number of commits from there."""
    table, earlier = type(rows[0]), aliased(MeasurementRow)
    before = earlier.series_id == table.series_id, earlier.position < table.closed_position
    last = select(earlier.position).where(*before, on_branch(table.branch_id, earlier.position))
    last = last.order_by(earlier.position.desc()).limit(1).correlate(table)
    closed = [row.id for row in rows if row.closed_position]
    ends = select(table.id, table.branch_id, last.scalar_subquery(), table.closed_position).where(table.id.in_(closed))
    count = cache(partial(count_commits, session))
    return {
        id: (at, count(branch_id, at or 0, end))
        for id, branch_id, at, end in (session.execute(ends).all() if closed else ())
    }


def _shared_fields(session: Session, rows: Sequence[Alert | Failure]) -> list[dict[str, Any]]:
    """Of one project's."""
    if not rows:
        return []
    project_id = rows[0].project_id
    endings = _endings(session, rows)
    positions = [at for row in rows for at in (row.position, row.base_position, row.closed_position)]
    commits = commits_at(session, project_id, [*positions, *(at for at, _ in endings.values())])
    shas: dict[int | None, str] = {position: commit.sha for position, commit in commits.items()}
    all_series = session.scalars(select(Series).where(Series.id.in_({row.series_id for row in rows})))
    names = {series.id: dict(Identity.of(series)) for series in all_series}
    branches = dict(session.execute(select(Branch.id, Branch.name).where(Branch.project_id == project_id)).all())
    return [
        names[row.series_id]
        | {name: getattr(row, name) for name in ("id", "series_id", "commits", "state", "note", "job_id", "created_at")}
        | {
            "branch": branches[row.branch_id],
            "commit": shas[row.position],
            "group": shas[row.position],
            "subject": commits[row.position].subject,
            "committed_at": datetime.fromtimestamp(commits[row.position].timestamp, UTC),
            "base": shas.get(row.base_position),
            "ended": row.ended,
            "closed_by": shas.get(row.closed_position),
            "closed_subject": commits[row.closed_position].subject if row.closed_position in commits else None,
            "closed_after": shas.get(endings[row.id][0]) if row.id in endings else None,
            "closed_commits": endings[row.id][1] if row.id in endings else None,
        }
        for row in rows
    ]


def alert_views(session: Session, alerts: Sequence[Alert]) -> list[AlertView]:
    # An alert that is one comparison's whole change shows that comparison's own interval, which may be lopsided.
    whole = _results(session, Alert, alerts, MeasurementRow.shift == Alert.shift)
    found = select(Bisection.id, Bisection.series_id, Bisection.steps).where(
        Bisection.id.in_({alert.bisection_id for alert in alerts}), Bisection.state == "found"
    )
    bisected = {(id, series): steps[-1].get("why", []) for id, series, steps in session.execute(found) if steps}
    return [
        AlertView(
            **fields,
            verdict="slower" if alert.slowdown > 0 else "faster",
            change=math.expm1(alert.shift),
            interval=(whole[alert.id].interval if alert.id in whole else None)
            or interval_of(alert.shift, alert.variance),
            kind=alert.kind,
            bisection_id=alert.bisection_id,
            before=alert.before,
            after=alert.after,
            why=(whole[alert.id].why if alert.id in whole else [])
            or bisected.get((alert.bisection_id or 0, alert.series_id), []),
        )
        for alert, fields in zip(alerts, _shared_fields(session, alerts), strict=True)
    ]


def failure_views(session: Session, failures: Sequence[Failure]) -> list[FailureView]:
    messages = {id: result.message for id, result in _results(session, Failure, failures).items()}
    return [
        FailureView.model_validate(fields | {"status": failure.status, "message": messages.get(failure.id)})
        for failure, fields in zip(failures, _shared_fields(session, failures), strict=True)
    ]


def list_failures(session: Session, project_id: int, paging: Paging, wanted: Filter) -> Page[FailureView]:
    """Newest first."""
    statement = paging.narrow(wanted.select(session, Failure, project_id), Failure.id, descending=True)
    return paging.page(failure_views(session, session.scalars(statement).all()), lambda view: view.id)


def list_alerts(session: Session, project_id: int, paging: Paging, wanted: AlertFilter) -> Page[AlertView]:
    statement = wanted.select(session, Alert, project_id)
    if wanted.verdict:
        statement = statement.where(Alert.slowdown > 0 if wanted.verdict == "slower" else Alert.slowdown < 0)
    if wanted.order == "newest":
        alerts = session.scalars(paging.narrow(statement, Alert.id, descending=True)).all()
        return paging.page(alert_views(session, alerts), lambda view: view.id)

    if paging.cursor:
        statement = statement.where(tuple_(Alert.slowdown, Alert.id) < _worst_cursor(paging.cursor))
    alerts = session.scalars(statement.order_by(Alert.slowdown.desc(), Alert.id.desc()).limit(paging.limit + 1)).all()
    cursors = {alert.id: f"{alert.slowdown!r}_{alert.id}" for alert in alerts}
    return paging.page(alert_views(session, alerts), lambda view: cursors[view.id])


def _worst_cursor(cursor: str) -> tuple[float, int]:
    slowdown, _, alert_id = cursor.partition("_")
    try:
        return float(slowdown), max(0, min(int(alert_id), MAX_ID))
    except ValueError:
        raise InvalidError("The cursor must be the `next` of an earlier page of this list.") from None


def find_alert(session: Session, project_id: int, alert_id: int) -> Alert:
    alert = session.get(Alert, alert_id)
    if alert is None or alert.project_id != project_id:
        raise NotFoundError(f"The project has no alert {alert_id}. One that later results refute is withdrawn.")
    return alert


def find_failure(session: Session, project_id: int, failure_id: int) -> Failure:
    failure = session.get(Failure, failure_id)
    if failure is None or failure.project_id != project_id:
        raise NotFoundError(f"The project has no failure {failure_id}.")
    return failure


def get_alert(session: Session, project_id: int, alert_id: int) -> AlertView:
    return alert_views(session, [find_alert(session, project_id, alert_id)])[0]
