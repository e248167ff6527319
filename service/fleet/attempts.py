"""Attempts at tasks: what their workers send, and how they end.

An attempt's id is a fencing token: once its outcome is no longer `running`, nothing sent under that id is stored.
"""

from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from kernwatch.reports.models import MAX_NAME, Gap, clip
from kernwatch.service.access.tokens import Caller
from kernwatch.service.context import Service
from kernwatch.service.errors import ConflictError, InvalidError, NotFoundError, TooLargeError
from kernwatch.service.jobs.availability import online_until
from kernwatch.service.jobs.device_names import as_registered
from kernwatch.service.jobs.lifecycle import end_job_if_complete, log
from kernwatch.service.jobs.results import store_gaps, store_results
from kernwatch.service.store.database import insert
from kernwatch.service.store.locks import lock_job, lock_task
from kernwatch.service.store.tables import Attempt, GapRow, LogRow, Outcome, ResultRow, Task, Worker, now
from kernwatch.workers.protocol import Findings, Finish, Heartbeat

MAX_LOG_LINES = 5000
MAX_RESULTS_PER_TASK = 20_000
MAX_GAPS_PER_JOB = 5000


def find_attempt(session: Session, caller: Caller, attempt_id: str) -> Attempt:
    attempt = session.get(Attempt, attempt_id)
    if attempt is None or attempt.token_id != caller.token_id:
        raise NotFoundError(f"This token has no attempt {attempt_id}.")
    return attempt


def over(attempt: Attempt) -> ConflictError:
    return ConflictError(f"Attempt {attempt.id} is over ({attempt.outcome}). Drop it and claim another task.")


def hear(service: Service, caller: Caller, attempt_id: str, news: Heartbeat) -> None:
    """Stores a heartbeat, findings or a finish, all or nothing."""
    with service.database.write() as session:
        attempt = find_attempt(session, caller, attempt_id)
        alive = update(Worker).where(Worker.id == attempt.worker_id, ~Worker.stopped)
        session.execute(
            alive.values(seen_at=now(), online_until=online_until(service)),
            execution_options={"synchronize_session": False},
        )
        if (task := lock_task(session, attempt)) is None:
            raise NotFoundError(f"The project of attempt {attempt_id} was deleted.")
        if attempt.outcome != "running":
            if isinstance(news, Finish) and news.outcome == attempt.outcome:
                return  # A repeat, after its answer was lost.
            raise over(attempt)

        if news.progress is not None:
            task.progress = news.progress.model_dump()
        _store_log(session, task, attempt, news)
        if isinstance(news, Findings) and (news.results or news.gaps):
            _store_findings(session, task, attempt, news)
        attempt.heard, attempt.expires_at = True, now(service.settings.lease_s)
        if isinstance(news, Finish):
            end_attempt(service, session, task, attempt, news.outcome, news.message or "The worker gave no reason.")


def _store_log(session: Session, task: Task, attempt: Attempt, news: Heartbeat) -> None:
    owner = {"job_id": task.job_id, "task_id": task.id, "attempt_id": attempt.id}
    cut = f"The log is cut off after {MAX_LOG_LINES:,} lines."
    lines = {min(line.number, MAX_LOG_LINES): line.text if line.number < MAX_LOG_LINES else cut for line in news.log}
    if lines:
        lock_job(session, task.job_id)  # As for `log`.
        rows = [{**owner, "number": number, "text": text} for number, text in lines.items()]
        session.execute(insert(session, LogRow).on_conflict_do_nothing(), rows)


def _store_findings(session: Session, task: Task, attempt: Attempt, findings: Findings) -> None:
    own_name, pooled = as_registered(attempt.device)["name"], {"device": task.device}
    for result in findings.results:
        if (result.backend, result.device) != (task.backend, own_name):
            raise InvalidError(f"A result names {result.device} ({result.backend}), but the task is {task.title}.")
        if result.status != "ok" and result.time_ns is not None:
            raise InvalidError(f"A result of {result.benchmark} is {result.status}, and so cannot have a time.")
    lock_job(session, task.job_id)
    store_results(session, task, [result.model_copy(update=pooled) for result in findings.results])
    store_gaps(session, task.job_id, [gap.model_copy(update=pooled) if gap.device else gap for gap in findings.gaps])
    if session.execute(select(func.count()).where(ResultRow.task_id == task.id)).scalar_one() > MAX_RESULTS_PER_TASK:
        raise TooLargeError(f"A task may have {MAX_RESULTS_PER_TASK:,} results. Use fewer cases or variants.")
    gaps = select(func.count()).where(GapRow.job_id == task.job_id)
    if findings.gaps and session.execute(gaps).scalar_one() > MAX_GAPS_PER_JOB:
        raise TooLargeError(f"A job may have {MAX_GAPS_PER_JOB:,} gaps.")


def end_attempt(
    service: Service, session: Session, task: Task, attempt: Attempt, outcome: Outcome, reason: str
) -> None:
    """The caller holds the task's lock."""
    attempt.outcome = outcome
    job = lock_job(session, task.job_id)
    if outcome == "done":
        task.state = "done"
        end_job_if_complete(service, session, job)
        return
    if outcome == "released":
        log(session, job, f"{task.title}: handed back by {attempt.worker_name}.", task.id)
    else:
        task.losses += 1
        log(session, job, f"{task.title}: {outcome} on {attempt.worker_name}. {reason}", task.id)
    if task.losses >= service.settings.max_attempts:
        fail_task(service, session, task, f"Given up after {task.losses} attempts. The last: {reason}")
    else:
        task.state, task.progress = "queued", None
        service.wakeups.announce(session)


def fail_task(service: Service, session: Session, task: Task, reason: str) -> None:
    """The caller holds the task's lock."""
    job = lock_job(session, task.job_id)
    task.state, task.message, task.stranded_since = "failed", clip(f"{task.title}: {reason}"), None
    gap = Gap(reason=clip(reason), benchmark=clip(task.folder, MAX_NAME), backend=task.backend, device=task.device)
    store_gaps(session, job.id, [gap], transient=True)
    end_job_if_complete(service, session, job)
