"""What a pull request's comment and status should say."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy.orm import Session

from kernwatch.reports.markdown import render_comment
from kernwatch.reports.markup import code
from kernwatch.reports.models import Report, result_key
from kernwatch.reports.outcome import exit_code, headline
from kernwatch.service.forges.contract import StatusState
from kernwatch.service.jobs.results import read_report
from kernwatch.service.pulls.links import LinkRequest
from kernwatch.service.pulls.tables import Pull, QueueEntry, current_jobs
from kernwatch.service.store.tables import OPEN, Job


@dataclass(frozen=True)
class Notice:
    state: StatusState
    description: str
    comment: str
    url: str | None = None
    quiet: bool = False
    """Not worth a new comment. People are notified of a comment but not of edits, so the first should be a verdict."""


def combined_report(session: Session, jobs: Sequence[Job]) -> Report:
    """A run with filters replaces only the rows that it measured, so it can't hide a regression elsewhere."""
    reports = [read_report(session, job) for job in jobs]
    results = {result_key(result): result for report in reports for result in report.results}
    gaps = dict.fromkeys(gap for report in reports for gap in report.gaps)
    return reports[0].model_copy(update={"results": list(results.values()), "gaps": list(gaps)})


def is_acceptable(report: Report, strict: bool) -> bool:
    """It fails, and for no other reason than its timings."""
    untimed = [result.model_copy(update={"verdict": None}) for result in report.results]
    return exit_code(report, strict) == 1 and exit_code(report.model_copy(update={"results": untimed})) == 0


def notice_for(session: Session, pull: Pull, link: LinkRequest, public_url: str | None) -> Notice | None:
    """None in the moment between a change to the pull request and `advancing` acting on it."""
    if pull.round_for != pull.subject:
        return None
    jobs = current_jobs(session, pull)
    urls = [_page(public_url, job) for job in jobs]
    url = urls[0] if jobs else None
    remarks = [f"> {pull.reply}"] if pull.reply else []
    head = f"`{pull.head[:10]}`"

    def plain(state: StatusState, title: str, text: str, *, quiet: bool = False, url: str | None = None) -> Notice:
        comment = "\n\n".join([f"### {'⏳' if state == 'pending' else '❌'} kernwatch: {title}", text, *remarks])
        return Notice(state, title, comment + "\n", url, quiet and not remarks)

    for job, job_url in zip(jobs, urls, strict=True):
        if job.state in OPEN:
            text = f"Comparing {head} with `{job.base!s:.10}`." + (f" [Progress](<{job_url}>)" if job_url else "")
            return plain("pending", _progress(job), text, quiet=True, url=job_url)
    if not jobs:
        if not pull.open:
            return plain("error", "closed before it was measured", f"{head} was not measured.", quiet=True)
        if pull.needs_approval:
            text = (
                f"{head} comes from a fork, and measuring it runs its code. Someone with write permission who has read "
                f"it can allow that by commenting:\n\n```\n/kernwatch approve {pull.head}\n```"
            )
            return plain("pending", "waiting for approval", text, quiet=pull.draft)
        if pull.problem:
            return plain("error", "nothing was measured", f"Could not start on {head}: {code(pull.problem, 1000)}")
        if pull.draft and not link.drafts:
            text = f"{head} will be measured once this is ready for review, or on `/kernwatch run`."
            return plain("pending", "waiting until this is no draft", text, quiet=True)
        return None

    report = combined_report(session, jobs)
    accepted_by = pull.accepted_by if is_acceptable(report, link.strict) else None
    state, description = _status(jobs[0], report, link.strict, accepted_by, whole=jobs[0].id == pull.job_id)
    if pull.problem:
        remarks.append(f"Could not start the whole run: {code(pull.problem, 1000)}")
    if pull.accepted_by:
        remarks.append(f"**Accepted** by {code(pull.accepted_by)}: {code(pull.accepted_reason or '', 1000)}")
    elif state == "failure" and is_acceptable(report, link.strict):
        remarks.append(f"If this is intended, comment `/kernwatch accept {pull.head[:10]} REASON`.")
    elif state in ("error", "pending"):
        remarks.append("This is not a whole result, so the status can't pass. `/kernwatch run` measures everything.")
    partial = [
        f"[job {job.id}](<{job_url}>)" if job_url else f"job {job.id}"
        for job, job_url in zip(jobs, urls, strict=True)
        if job.id != pull.job_id
    ]
    if partial:
        remarks.append(f"Includes rows from runs with filters: {', '.join(partial)}.")
    return Notice(state, description, render_comment(report, url=url, remarks=remarks), url)


def queue_notice(session: Session, entry: QueueEntry, link: LinkRequest, public_url: str | None) -> Notice | None:
    """It has no comment. None until the entry has a job."""
    job = session.get(Job, entry.job_id) if entry.job_id else None
    if job is None:
        return Notice("error", f"nothing was measured: {entry.problem}", "") if entry.problem else None
    if job.state in OPEN:
        return Notice("pending", _progress(job), "", _page(public_url, job))
    report = read_report(session, job)
    pull = session.get(Pull, (entry.project_id, entry.number))
    accepted_by = pull.accepted_by if pull and _covers(session, pull, report, link.strict) else None
    return Notice(*_status(job, report, link.strict, accepted_by), "", _page(public_url, job))


def _covers(session: Session, pull: Pull, report: Report, strict: bool) -> bool:
    """Whether the report fails only in rows that were accepted on the pull request."""
    if not (pull.accepted_by and (jobs := current_jobs(session, pull)) and is_acceptable(report, strict)):
        return False

    def held_against(report: Report) -> set[object]:
        return {result_key(row) for row in report.results if row.verdict == "slower" or (strict and row.undecided)}

    return held_against(report) <= held_against(combined_report(session, jobs))


def _page(public_url: str | None, job: Job) -> str | None:
    return f"{public_url.rstrip('/')}/jobs/{job.id}" if public_url else None


def _progress(job: Job) -> str:
    return "waiting for a device" if job.waiting_since else "measuring"


def _status(
    first: Job, report: Report, strict: bool, accepted_by: str | None, *, whole: bool = True
) -> tuple[StatusState, str]:
    summary = headline(report) + ("; not everything was measured" if report.gaps and report.results else "")
    outcome = exit_code(report, strict)
    if outcome == 1 and not accepted_by:
        return "failure", summary
    if not whole:
        return "pending", f"only a part was asked for: {summary}"
    if first.state != "done":
        return "error", f"the job {'failed' if first.state == 'failed' else 'was cancelled'}: {summary}"
    if outcome == 2 or (strict and report.gaps):
        return "error", summary
    return "success", f"accepted by {accepted_by}: {summary}" if accepted_by else summary
