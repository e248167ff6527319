"""Comparing any two commits: from their paired runs, and from stored results for what those lack."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from sqlalchemy import select

from kernwatch.reports.models import MAX_NAME, Commit, Gap, Model, Report, Result, clip, result_key
from kernwatch.service.context import Service
from kernwatch.service.errors import InvalidError, NotFoundError, RepositoryError, ServiceError, TooManyError
from kernwatch.service.history.commits import find_commit
from kernwatch.service.history.series.identity import Identity, renames_of
from kernwatch.service.history.stored_comparison import Stored, stored_results
from kernwatch.service.history.tables import CommitRow
from kernwatch.service.jobs.lifecycle import submit_job
from kernwatch.service.jobs.requests import JobRequest
from kernwatch.service.jobs.results import read_report
from kernwatch.service.jobs.sources import describe_sources
from kernwatch.service.store.tables import OPEN, Job, Project, ResultRow, Task
from kernwatch.workers.task import Options

Evidence = Literal["paired", "mixed", "stored", "none"]

MAX_JOBS = 10
FETCH_S = 20

_HASH = re.compile("[0-9a-f]{7,64}")


class CommitComparison(Model):
    evidence: Evidence
    """`stored` is the weaker kind. In a `mixed` report, the stored rows say so in their notes."""
    job_ids: list[int]
    """The paired runs that it draws on, newest first."""
    pending_job_id: int | None
    """A paired run that is queued or running."""
    partial: bool = False
    """The paired runs had filters or did not finish. The report's gaps say what they left out."""
    failure_job_ids: list[int] = []
    """The jobs in which stored rows failed."""
    fetch_error: str | None = None
    """Why the names of branches and tags are read as of an earlier fetch."""
    report: Report


def _fetch_for(service: Service, project: Project, names: Iterable[str]) -> str | None:
    """Fetches if a name may have moved, or may be new. Gives the reason if that was not possible."""
    with service.database.read() as session:
        unknown = [name for name in names if find_commit(session, project.id, name) is None]
    if project.repository is None or not unknown:
        return None
    mirror = replace(service.mirror(project), timeout_s=min(FETCH_S, service.settings.git_timeout_s))
    if not service.fetching_readers.acquire(blocking=False):
        return "Other readers are waiting for fetches."
    try:
        if not all(_HASH.fullmatch(name) and (mirror.find(name) or "").startswith(name) for name in unknown):
            service.readers_fetches.check(project.name)
            service.readers_fetches.count(project.name)
            mirror.fetch()
    except (InvalidError, RepositoryError, TooManyError) as error:
        return str(error)
    finally:
        service.fetching_readers.release()
    return None


def _resolve(service: Service, project: Project, names: Iterable[str]) -> list[tuple[Commit, CommitRow | None]]:
    found = []
    for name in names:
        with service.database.read() as session:
            row = find_commit(session, project.id, name)
        sha, subject = (row.sha, row.subject) if row else (None, "")
        if row is None and project.repository is not None:
            with suppress(InvalidError, RepositoryError):
                mirror = service.mirror(project)
                if sha := mirror.find(name):
                    subject = mirror.commit(sha).subject
        if row is None:
            with service.database.read() as session:
                row = find_commit(session, project.id, sha) if sha else None
                jobs = select(Job).where(Job.project_id == project.id, (Job.head == name) | (Job.base == name))
                # Another replica's mirror may be the only one that has it.
                if sha is None and (job := session.scalar(jobs.limit(1))):
                    sha, subject = name, job.head_subject if job.head == name else job.base_subject
        if sha is None:
            raise NotFoundError(f"The project knows no commit {name[:100]!r}. Is it spelled right, and pushed?")
        found.append((Commit(sha=sha, subject=subject), row))
    return found


def compare_commits(
    service: Service, project: Project, base: str, head: str, *, samples: bool = False, diffs: bool = False
) -> CommitComparison:
    fetch_error = _fetch_for(service, project, [base, head])
    (base_commit, base_row), (head_commit, head_row) = _resolve(service, project, [base, head])
    with service.database.read() as session:
        pair = Job.project_id == project.id, Job.head == head_commit.sha, Job.base == base_commit.sha
        jobs = session.scalars(select(Job).where(*pair).order_by(Job.id.desc()).limit(MAX_JOBS)).all()
        paired: list[Result] = []
        reports: dict[int, Report] = {}
        whole = False
        for job in jobs:
            if job.state in OPEN or whole:
                continue
            report = read_report(session, job, samples=samples, diffs=diffs)
            if report.results or job.state == "done":
                reports[job.id] = report
                newer = set(map(result_key, paired))
                paired += [result for result in report.results if not (newer and result_key(result) in newer)]
                whole = job.state == "done" and not JobRequest.model_validate(job.request).filters()
        # The oldest is the whole one, if any is. A newer run with filters would hide its gaps.
        gaps = list(reports[min(reports) if whole else max(reports)].gaps) if reports else []
        stored = Stored([], [], 0)
        if base_row and head_row:
            renames = renames_of(session, project.id)
            covered = {result_key(Identity.of(result).renamed(renames)) for result in ([] if whole else paired)}
            stored = stored_results(session, base_row, head_row, covered, imported_only=whole)
    if reports and not whole:
        gaps += _left_out(service, project, [job for job in jobs if job.id in reports])
    if stored.results and stored.one_sided and not reports:
        gaps.append(Gap(reason=f"{stored.one_sided:,} more series can be compared once both commits are measured."))
    devices = {device.model_dump_json(): device for report in reports.values() for device in report.devices}
    return CommitComparison(
        evidence=("mixed" if stored.results else "paired") if reports else "stored" if stored.results else "none",
        job_ids=list(reports),
        pending_job_id=next((job.id for job in jobs if job.state in OPEN), None),
        partial=bool(reports) and not whole,
        failure_job_ids=stored.failure_job_ids,
        fetch_error=fetch_error,
        report=Report(
            head=head_commit,
            base=base_commit,
            results=[*paired, *stored.results],
            devices=list(devices.values()),
            gaps=gaps,
        ),
    )


def order_paired_run(service: Service, project: Project, request: JobRequest) -> Job:
    """The same run that is already queued or running, or else a new one."""
    assert request.base is not None
    head, base = service.mirror(project).resolve_all(request.head, request.base)
    request = request.model_copy(update={"head": head, "base": base})
    with service.database.lock(f"compare {project.id}"):
        with service.database.read() as session:
            pair = Job.project_id == project.id, Job.head == head, Job.base == base, Job.state.in_(OPEN)
            for job in session.scalars(select(Job).where(*pair)):
                if JobRequest.model_validate(job.request) == request:
                    return job
        return submit_job(service, project, request)


def _left_out(service: Service, project: Project, jobs: list[Job]) -> list[Gap]:
    """The jobs' filters, and the benchmarks' folders of which no job has a result."""
    gaps = []
    for job in jobs:
        filters = JobRequest.model_validate(job.request).filters().items()
        if only := " and ".join(f"{name} {', '.join(f'`{each}`' for each in values)}" for name, values in filters):
            gaps.append(Gap(reason=clip(f"Whatever job {job.id} left out: it measured only {only}.")))
    folders = set()
    with suppress(ServiceError):  # Another replica's mirror may be the only one that has the commit.
        sources = describe_sources(service, project, jobs[0].head, None, Options(), with_lfs=False)
        folders = {each.path for each in sources.benchmarks}
    has_result = select(ResultRow.id).where(ResultRow.task_id == Task.id).exists()
    with service.database.read() as session:
        measured = select(Task.folder).where(Task.job_id.in_([job.id for job in jobs]), has_result)
        missing = sorted(folders - set(session.scalars(measured)))
    return [Gap(benchmark=clip(folder, MAX_NAME), reason="No paired run has a result.") for folder in missing] + gaps
