"""A bisection's work, one paired run at a time.

Its whole state is in its row. Each job's end calls `advance`, which judges that job and orders the next.
"""

from typing import Literal, NamedTuple

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from kernwatch.reports.models import FAILURES, Model, Reason, Result, Status, Verdict
from kernwatch.service.calls.durable import defer, durable
from kernwatch.service.context import Service
from kernwatch.service.errors import InvalidError, RepositoryError, TooLargeError
from kernwatch.service.history.bisections.halving import (
    MAX_TRIES,
    Outcome,
    Probe,
    bounds,
    judge,
    judge_failure,
    next_head,
)
from kernwatch.service.history.bisections.target import Target, target_of
from kernwatch.service.history.branches.syncing import MAX_COMMITS
from kernwatch.service.history.commits import lock_history, positions_of
from kernwatch.service.history.series.identity import Identity, known_series
from kernwatch.service.history.tables import Alert, Bisection, BisectionState, Series
from kernwatch.service.jobs.lifecycle import submit_job
from kernwatch.service.jobs.requests import Scope
from kernwatch.service.jobs.results import read_results
from kernwatch.service.store.tables import OPEN, Job, Project, now

Stage = Literal["range", "probe", "confirm"]

MAX_STEPS = 40
# Jobs that fail one after the other point at the fleet, not at the commits.
MAX_FAILED_JOBS = 4
# How many commits one step may skip because their files cannot be fetched, as when a submodule has moved.
MAX_UNFETCHABLE = 6


class Run(NamedTuple):
    stage: Stage
    base: str
    head: str


class BisectionStep(Model):
    stage: Stage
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
    status: Status | None = None
    why: list[Reason] = []


def line_between(service: Service, project: Project, good: str, bad: str) -> list[str]:
    """The first-parent line from good to bad, both included."""
    mirror = service.mirror(project)
    good, bad = mirror.resolve_all(good, bad)
    commits = mirror.log(bad, after=good, limit=MAX_COMMITS + 1)
    if len(commits) > MAX_COMMITS:
        raise TooLargeError(f"A bisection covers at most {MAX_COMMITS:,} commits. Choose a shorter range.")
    if not commits or commits[-1].parents[:1] != (good,):
        raise InvalidError(f"The earlier commit, {good[:10]}, must come before {bad[:10]} on its first-parent line.")
    return [good, *(commit.sha for commit in reversed(commits))]


def end(bisection: Bisection, state: BisectionState, message: str) -> None:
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
            target = target_of(session, series)
            steps = [BisectionStep.model_validate(step) for step in bisection.steps]
            job = session.get_one(Job, steps[-1].job_id) if steps else None
            if job is not None and job.state in OPEN:
                return
            if job is not None and job.state == "cancelled":
                end(bisection, "cancelled", f"Job {job.id} was cancelled.")
            elif job is not None:
                steps[-1] = _judged(bisection, steps, job, _result(session, job, series))
        try:
            job = _order_next(service, project, bisection, steps, target)
        except (InvalidError, RepositoryError, TooLargeError) as error:
            end(bisection, "failed", str(error))
        bisection.steps = [step.model_dump() for step in steps]
        with service.database.write() as session:
            lock_history(session, project.id)
            session.merge(bisection)
            if bisection.state in ("found", "ambiguous") and bisection.kind == "change":
                _credit_alerts(session, bisection, series)
            # After a crash the job is found again by its key, and may have ended unnoticed.
            if bisection.state == "running" and job is not None and job.state not in OPEN:
                defer(service, session, advance, bisection_id)


def _credit_alerts(session: Session, bisection: Bisection, series: Series) -> None:
    """Attaches the alerts at the commit found to this bisection, and detaches others, which can then get their own."""
    answer = positions_of(session, bisection.project_id, [bisection.first_bad]).get(bisection.first_bad)
    if answer is None:
        return
    elsewhere = (Alert.position < answer) | (Alert.base_position >= answer)
    session.execute(update(Alert).where(Alert.bisection_id == bisection.id, elsewhere).values(bisection_id=None))
    siblings = select(Series.id).where(Series.project_id == series.project_id, Series.benchmark == series.benchmark)
    answered = Alert.series_id.in_(siblings), Alert.position == answer, Alert.bisection_id.is_(None)
    session.execute(update(Alert).where(*answered).values(bisection_id=bisection.id))


def _result(session: Session, job: Job, series: Series) -> Result | None:
    results = list(read_results(session, job.id).values())
    ids = known_series(session, series.project_id, [Identity.of(result) for result in results])
    return results[ids.index(series.id)] if series.id in ids else None


def _order_next(
    service: Service, project: Project, bisection: Bisection, steps: list[BisectionStep], target: Target
) -> Job | None:
    if bisection.state != "running":
        return None
    line = line_between(service, project, bisection.good, bisection.bad)
    unfetchable: list[str] = []
    while run := _choose(bisection, steps, line, unfetchable):
        request = target.request(
            Scope.model_validate(bisection.scope), run.base, run.head, whole=run.stage == "confirm"
        )
        request.idempotency_key = f"bisection-{bisection.id}-{len(steps)}"
        try:
            job = submit_job(service, project, request, purpose="bisection", context={"bisection": bisection.id})
        except (InvalidError, RepositoryError):
            if run.stage != "probe" or len(unfetchable) == MAX_UNFETCHABLE:
                raise
            unfetchable.append(run.head)
            continue
        steps.append(BisectionStep(**run._asdict(), subject=job.head_subject, job_id=job.id))
        return job
    return None


def _judged(bisection: Bisection, steps: list[BisectionStep], job: Job, result: Result | None) -> BisectionStep:
    step = steps[-1]
    if step.stage == "range" and result and result.status in FAILURES and result.base_status == "ok":
        bisection.kind = "failure"
    if bisection.kind == "change":
        outcome = _judge_change(bisection, steps, result)
    elif step.stage != "probe" and result and result.base_status != "ok":
        outcome = "skipped"
    else:
        outcome = judge_failure(result, steps[0].status)
    seen = {name: getattr(result, name) for name in ("verdict", "change", "status", "why")} if result else {}
    job_failed = result is None and job.state == "failed" and bool(job.sources["benchmarks"])
    return step.model_copy(update={"outcome": outcome, "job_failed": job_failed, **seen})


def _judge_change(bisection: Bisection, steps: list[BisectionStep], result: Result | None) -> Outcome:
    step = steps[-1]
    last_try = sum((each.stage, each.head) == (step.stage, step.head) for each in steps) >= MAX_TRIES
    flagged = result is not None and result.verdict in ("slower", "faster")
    if flagged and result is not None and bisection.change is None:
        bisection.change = result.change
    outcome = judge(result, bisection.change, last_try=last_try)
    # An estimate may steer the search, but only a verdict may end it.
    if step.stage != "probe" and outcome == "bad" and not flagged:
        return "good" if last_try else "unclear"
    return outcome


def _culprit(bisection: Bisection) -> str:
    if bisection.kind == "failure":
        return "the first commit that fails"
    return "the commit that made it faster" if (bisection.change or 0) < 0 else "the first bad commit"


def _choose(bisection: Bisection, steps: list[BisectionStep], line: list[str], unfetchable: list[str]) -> Run | None:
    """The next comparison, or None once the bisection has been ended."""
    places = {sha: place for place, sha in enumerate(line)}
    probes = [Probe(places[step.head], step.outcome) for step in steps if step.stage == "probe" and step.outcome]
    probes += [Probe(places[sha], "skipped") for sha in unfetchable]
    good, bad = bounds(len(line), probes)
    bisection.last_good, bisection.first_bad, bisection.remaining = line[good], line[bad], bad - good
    last = steps[-1] if steps else None
    pair = f"{line[good][:10]} and {line[bad][:10]}"

    if len(steps) >= MAX_FAILED_JOBS and all(step.job_failed for step in steps[-MAX_FAILED_JOBS:]):
        end(bisection, "failed", f"{MAX_FAILED_JOBS} jobs in a row failed. See job {steps[-1].job_id}.")
    elif last is None:
        pass
    elif last.outcome == "unclear":
        return Run(last.stage, last.base, last.head)
    elif last.stage != "probe" and last.outcome == "skipped":
        end(bisection, "failed", f"{pair} could not be compared. See job {last.job_id}.")
    elif last.stage != "probe" and last.outcome == "good":
        spread = (
            " It may be spread over several commits." if last.stage == "confirm" and bisection.kind == "change" else ""
        )
        end(bisection, "unconfirmed", f"A paired run of {pair} did not show the {bisection.kind}.{spread}")
    elif last.stage == "confirm" and bad - good == 1:
        end(bisection, "found", f"{line[bad][:10]} is {_culprit(bisection)}, confirmed against its parent.")
    elif last.stage == "confirm":
        end(
            bisection,
            "ambiguous",
            f"The {bisection.kind} lies between {pair}. No commit between them could be measured.",
        )
    if bisection.state != "running":
        return None
    if bisection.change is None and (bisection.kind == "change" or not steps):
        return Run("range", line[0], line[-1])
    head = next_head(len(line), probes) if len(steps) < MAX_STEPS else None
    return Run("confirm", line[good], line[bad]) if head is None else Run("probe", line[good], line[head])
