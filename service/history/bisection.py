"""Finding the commit that changed a series, one paired run at a time.

A bisection's whole state is in its row. Each job's end calls `advance`, which judges that job and orders the next.
"""

import glob
import math
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from kernwatch.reports.models import MAX_NAME, Model, Result, Value, Verdict
from kernwatch.service.context import Service
from kernwatch.service.durable import defer, durable
from kernwatch.service.errors import InvalidError, NotFoundError, TooLargeError
from kernwatch.service.history.alerts import find_alert
from kernwatch.service.history.branches import MAX_COMMITS, settings_of
from kernwatch.service.history.commits import branches_of, commits_at, lock_history
from kernwatch.service.history.search import MAX_TRIES, Outcome, Probe, bounds, judge, next_head
from kernwatch.service.history.series import Identity, find_series, renames_of
from kernwatch.service.history.tables import Alert, Bisection, BisectionState, Branch, Series
from kernwatch.service.job_requests import JobRequest
from kernwatch.service.jobs import cancel_job, submit_job
from kernwatch.service.results import read_results
from kernwatch.service.tables import OPEN, Job, Project, now
from kernwatch.workers.task import Options

Role = Literal["range", "probe", "confirm"]

MAX_STEPS = 40
# Jobs that fail one after the other point at the fleet, not at the commits.
MAX_FAILED_JOBS = 4
MAX_AUTOMATIC = 3


class BisectionStep(Model):
    role: Role
    """Measuring the whole range's change, halving the range, or checking the answer against its parent."""
    base: str
    head: str
    subject: str
    job_id: int
    outcome: Outcome | None = None
    """Null while its job runs."""
    verdict: Verdict | None = None
    change: float | None = None
    job_failed: bool = False


def find_bisection(session: Session, project_id: int, bisection_id: int) -> Bisection:
    bisection = session.get(Bisection, bisection_id)
    if bisection is None or bisection.project_id != project_id:
        raise NotFoundError(f"The project has no bisection {bisection_id}.")
    return bisection


def _line(service: Service, project: Project, good: str, bad: str) -> list[str]:
    """The first-parent line from good to bad, both included."""
    mirror = service.mirror(project)
    good, bad = mirror.resolve_all(good, bad)
    commits = mirror.log(bad, after=good, limit=MAX_COMMITS + 1)
    if len(commits) > MAX_COMMITS:
        raise TooLargeError(f"A bisection covers at most {MAX_COMMITS:,} commits. Choose a later good commit.")
    if not commits or commits[-1].parents[:1] != (good,):
        raise InvalidError(f"The good commit {good[:10]} must come before {bad[:10]} on its first-parent line.")
    return [good, *(commit.sha for commit in reversed(commits))]


def start_bisection(
    service: Service, project: Project, series_id: int, good: str, bad: str, *, alert: Alert | None = None
) -> Bisection:
    """The one that is running already for this series and range, or else a new one."""
    with service.database.read() as session:
        if find_series(session, project.id, series_id).backend is None:
            raise InvalidError("That series was imported, so kernwatch has no benchmark to run for it.")
    line = _line(service, project, good, bad)
    with service.database.write() as session:
        lock_history(session, project.id)
        same = {"series_id": series_id, "good": line[0], "bad": line[-1]}
        bisection = session.scalar(select(Bisection).filter_by(state="running", **same))
        if bisection is None:
            branch = session.get(Branch, alert.branch_id) if alert else next(iter(branches_of(session, project.id)))
            settings = settings_of(branch or Branch(poll=False))
            bisection = Bisection(project_id=project.id, last_good=line[0], first_bad=line[-1], **same)
            bisection.commits = bisection.remaining = len(line) - 1
            bisection.change = math.expm1(alert.shift) if alert and alert.kind != "unpaired" else None
            bisection.labels, bisection.options = settings.labels, settings.options.model_dump(mode="json")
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
    return start_bisection(service, project, alert.series_id, good, bad, alert=alert)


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
            _end(bisection, "cancelled", "Cancelled on request.")
    if bisection.steps:
        cancel_job(service, bisection.steps[-1]["job_id"], "Its bisection was cancelled.")
    return bisection


def _end(bisection: Bisection, state: BisectionState, message: str) -> None:
    bisection.state, bisection.message, bisection.ended_at = state, message, now()


@durable("history.advance_bisection")
def advance(service: Service, bisection_id: int) -> None:
    with service.database.lock(f"bisection {bisection_id}"):
        with service.database.read() as session:
            bisection = session.get(Bisection, bisection_id)
            if bisection is None or bisection.state != "running":
                return
            project = session.get_one(Project, bisection.project_id)
            series = session.get_one(Series, bisection.series_id)
            renames = renames_of(session, project.id)
            steps = [BisectionStep.model_validate(step) for step in bisection.steps]
            job = session.get_one(Job, steps[-1].job_id) if steps else None
            results = read_results(session, job.id).values() if job else ()
        if job is not None and job.state in OPEN:
            return
        if job is not None and job.state == "cancelled":
            _end(bisection, "cancelled", f"Job {job.id} was cancelled.")
        else:
            if job is not None:
                result = next((each for each in results if Identity.of(each).renamed(renames).key == series.key), None)
                steps[-1] = _judged(bisection, steps, job, result)
            if (
                chosen := _choose(bisection, steps, _line(service, project, bisection.good, bisection.bad))
            ) is not None:
                names = [series.benchmark, *(old for old, new in renames.items() if new == series.benchmark)]
                request = _request(bisection, series, names, *chosen, number=len(steps))
                job = submit_job(service, project, request, purpose="bisection", context={"bisection": bisection_id})
                role, base, head = chosen
                steps.append(BisectionStep(role=role, base=base, head=head, subject=job.head_subject, job_id=job.id))
        bisection.steps = [step.model_dump() for step in steps]
        with service.database.write() as session:
            session.merge(bisection)
            # After a crash the job is found again by its key, and may have ended unnoticed.
            if bisection.state == "running" and job is not None and job.state not in OPEN:
                defer(service, session, advance, bisection_id)


def _judged(bisection: Bisection, steps: list[BisectionStep], job: Job, result: Result | None) -> BisectionStep:
    step = steps[-1]
    last_try = sum((each.role, each.head) == (step.role, step.head) for each in steps) >= MAX_TRIES
    flagged = result is not None and result.verdict in ("slower", "faster")
    if flagged and result is not None and bisection.change is None:
        bisection.change = result.change
    outcome = judge(result, bisection.change, last_try=last_try)
    # An estimate may steer the search, but only a verdict may end it.
    if step.role != "probe" and outcome == "bad" and not flagged:
        outcome = "good" if last_try else "unclear"
    seen = {"verdict": result.verdict, "change": result.change} if result else {}
    job_failed = result is None and job.state == "failed" and bool(job.sources["benchmarks"])
    return step.model_copy(update={"outcome": outcome, "job_failed": job_failed, **seen})


def _choose(bisection: Bisection, steps: list[BisectionStep], line: list[str]) -> tuple[Role, str, str] | None:
    """The next comparison, or None once the bisection has been ended."""
    places = {sha: place for place, sha in enumerate(line)}
    probes = [Probe(places[step.head], step.outcome) for step in steps if step.role == "probe" and step.outcome]
    good, bad = bounds(len(line), probes)
    bisection.last_good, bisection.first_bad, bisection.remaining = line[good], line[bad], bad - good
    last = steps[-1] if steps else None
    pair = f"{line[good][:10]} and {line[bad][:10]}"

    if len(steps) >= MAX_FAILED_JOBS and all(step.job_failed for step in steps[-MAX_FAILED_JOBS:]):
        _end(bisection, "failed", f"{MAX_FAILED_JOBS} jobs in a row failed. See job {steps[-1].job_id}.")
    elif last is None:
        pass
    elif last.outcome == "unclear":
        return last.role, last.base, last.head
    elif last.role != "probe" and last.outcome == "skipped":
        _end(bisection, "failed", f"{pair} could not be compared. See job {last.job_id}.")
    elif last.role != "probe" and last.outcome == "good":
        spread = " It may be spread over several commits." if last.role == "confirm" else ""
        _end(bisection, "unconfirmed", f"A paired run of {pair} did not show the change.{spread}")
    elif last.role == "confirm" and bad - good == 1:
        _end(bisection, "found", f"{line[bad][:10]} is the first bad commit, confirmed against its parent.")
    elif last.role == "confirm":
        _end(bisection, "ambiguous", f"The change lies between {pair}. No commit between them could be measured.")
    if bisection.state != "running":
        return None
    if bisection.change is None:
        return "range", line[0], line[-1]
    head = next_head(len(line), probes) if len(steps) < MAX_STEPS else None
    return ("confirm", line[good], line[bad]) if head is None else ("probe", line[good], line[head])


def _selectors(values: Mapping[str, Value]) -> list[str]:
    """A filter for these values. One that a filter cannot spell is left out, which only measures more."""
    text = ""
    for name, value in values.items():
        term = f"{name}={glob.escape(str(value))}"
        if "," not in term and term.count("=") == 1 and term == term.strip() and len(text + term) < MAX_NAME:
            text = f"{text},{term}" if text else term
    return [text] if text else []


def _request(
    bisection: Bisection, series: Series, names: list[str], role: Role, base: str, head: str, number: int
) -> JobRequest:
    options: dict[str, Any] = bisection.options | {"benchmarks": [glob.escape(name) for name in names]}
    scope: dict[str, Any] = {}
    if role != "confirm":
        options |= {"cases": _selectors(series.case), "variants": _selectors(series.variant)}
        scope = {"backends": [series.backend], "devices": [series.device]}
    return JobRequest(
        head=head,
        base=base,
        labels=bisection.labels,
        options=Options(**options),
        idempotency_key=f"bisection-{bisection.id}-{number}",
        **scope,
    )


class BisectionView(Model, from_attributes=True):
    id: int
    series_id: int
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
