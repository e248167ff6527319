"""Starting, reading and cancelling bisections, which find the commit that changed a series."""

import math
from contextlib import suppress
from datetime import datetime

from pydantic import computed_field
from sqlalchemy import select, update
from sqlalchemy.orm import Session

from kernwatch.reports.models import Model, Reason
from kernwatch.service.calls.durable import defer
from kernwatch.service.context import Service
from kernwatch.service.errors import InvalidError, NotFoundError
from kernwatch.service.history.alerts.views import find_alert, find_failure
from kernwatch.service.history.bisections.steps import BisectionStep, advance, end, line_between
from kernwatch.service.history.branches.settings import settings_of
from kernwatch.service.history.commits import branches_of, commits_at, find_branch, lock_history
from kernwatch.service.history.series.identity import find_series
from kernwatch.service.history.tables import Alert, Bisection, BisectionKind, BisectionState, Branch, Failure, Series
from kernwatch.service.jobs.lifecycle import cancel_job
from kernwatch.service.jobs.requests import Scope
from kernwatch.service.store.tables import Project

MAX_AUTOMATIC = 3


class BisectionView(Model, from_attributes=True):
    id: int
    series_id: int
    kind: BisectionKind
    """Whether it looks for a change in time, or for where the kernel starts to fail."""
    state: BisectionState
    message: str | None
    good: str
    bad: str
    commits: int
    change: float | None
    """What it looks for."""
    last_good: str
    first_bad: str
    """The answer, once the state is `found`."""
    remaining: int
    """How many commits the change could still be in."""
    steps: list[BisectionStep]
    created_at: datetime
    ended_at: datetime | None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def why(self) -> list[Reason]:
        """Of the commit that it found, against its parent."""
        return self.steps[-1].why if self.state == "found" and self.steps else []


def find_bisection(session: Session, project_id: int, bisection_id: int) -> Bisection:
    bisection = session.get(Bisection, bisection_id)
    if bisection is None or bisection.project_id != project_id:
        raise NotFoundError(f"The project has no bisection {bisection_id}.")
    return bisection


def start_bisection(
    service: Service, project: Project, series_id: int, good: str, bad: str, *, cause: Alert | Failure | None = None
) -> Bisection:
    """The one that is running already for this series and range, or else a new one."""
    with service.database.read() as session:
        if find_series(session, project.id, series_id).backend is None:
            raise InvalidError("That series was imported, so kernwatch has no benchmark to run for it.")
    alert = cause if isinstance(cause, Alert) else None
    line = line_between(service, project, good, bad)
    with service.database.write() as session:
        lock_history(session, project.id)
        same = {"series_id": series_id, "good": line[0], "bad": line[-1]}
        bisection = session.scalar(select(Bisection).filter_by(state="running", **same))
        if bisection is None:
            branch = session.get_one(Branch, cause.branch_id) if cause else find_branch(session, project.id, None)
            bisection = Bisection(project_id=project.id, last_good=line[0], first_bad=line[-1], **same)
            bisection.kind = "failure" if isinstance(cause, Failure) else "change"
            bisection.commits = bisection.remaining = len(line) - 1
            bisection.change = math.expm1(alert.shift) if alert and alert.kind != "unpaired" else None
            bisection.scope = settings_of(branch).model_dump(mode="json", include=set(Scope.model_fields))
            session.add(bisection)
            session.flush()
            defer(service, session, advance, bisection.id)
        if alert is not None:
            session.execute(update(Alert).where(Alert.id == alert.id).values(bisection_id=bisection.id))
    return bisection


def bisect_alert(service: Service, project: Project, alert_id: int) -> Bisection:
    with service.database.read() as session:
        alert = find_alert(session, project.id, alert_id)
        running = alert.bisection_id and session.get(Bisection, alert.bisection_id)
        commits = commits_at(session, project.id, [alert.base_position, alert.position])
    if running and running.state == "running":
        return running
    good, bad = commits[alert.base_position].sha, commits[alert.position].sha
    return start_bisection(service, project, alert.series_id, good, bad, cause=alert)


def bisect_failure(service: Service, project: Project, failure_id: int) -> Bisection:
    with service.database.read() as session:
        failure = find_failure(session, project.id, failure_id)
        commits = commits_at(session, project.id, [failure.base_position, failure.position])
    if failure.base_position is None:
        raise InvalidError("That kernel has failed since it was first measured. Measure an earlier commit first.")
    good, bad = commits[failure.base_position].sha, commits[failure.position].sha
    return start_bisection(service, project, failure.series_id, good, bad, cause=failure)


def bisect_alerts(service: Service, project: Project) -> None:
    """Starts on the worst regressions among unmeasured commits, one per benchmark at a time.

    A bisection's last run covers its whole benchmark, and so usually settles the benchmark's other alerts.
    """
    with service.database.lock(f"bisect alerts {project.id}"):
        with service.database.read() as session:
            running = select(Series.benchmark).join(Bisection).where(Bisection.project_id == project.id)
            busy = list(session.scalars(running.where(Bisection.state == "running")))
            branches = [branch.id for branch in branches_of(session, project.id) if settings_of(branch).bisect]
            waiting = session.execute(
                select(Alert.id, Series.benchmark)
                .join(Series)
                .where(Alert.project_id == project.id, Alert.state == "open", Alert.slowdown > 0)
                .where(Alert.kind == "paired", Alert.commits > 1, Alert.bisection_id.is_(None))
                .where(Alert.branch_id.in_(branches))
                .order_by(Alert.slowdown.desc())
            ).all()
        for alert_id, benchmark in waiting:
            if benchmark not in busy and len(busy) < MAX_AUTOMATIC:
                # The alert may be withdrawn meanwhile, or its range hold nothing but imported commits.
                with suppress(NotFoundError, InvalidError):
                    bisect_alert(service, project, alert_id)
                    busy.append(benchmark)


def cancel_bisection(service: Service, project_id: int, bisection_id: int) -> Bisection:
    with service.database.lock(f"bisection {bisection_id}"), service.database.write() as session:
        bisection = find_bisection(session, project_id, bisection_id)
        if bisection.state == "running":
            end(bisection, "cancelled", "Cancelled on request.")
    if bisection.steps:
        cancel_job(service, bisection.steps[-1]["job_id"], "Its bisection was cancelled.")
    return bisection
