"""Storing a job's results and gaps, and reading them back as a report."""

import hashlib
import json
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import null, select
from sqlalchemy.orm import Session

from kernwatch.reports.models import Commit, Device, Gap, Report, Result, clip
from kernwatch.service.store.database import insert
from kernwatch.service.store.tables import Attempt, DiffRow, GapRow, Job, ResultRow, SamplesRow, Task
from kernwatch.workers.protocol import TaskProgress
from kernwatch.workers.task import Options

_SAMPLE_FIELDS = {"samples_ns", "base_samples_ns", "block_sizes"}
# Pydantic deep-copies the default of each list that is left out, which takes far longer than parsing an empty one.
_NO_SAMPLES = ",".join(f'"{name}":[]' for name in _SAMPLE_FIELDS)
_RESULTS = TypeAdapter(list[Result])


def _key(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def store_gaps(session: Session, job_id: int, gaps: Iterable[Gap], *, transient: bool = False) -> None:
    texts = dict.fromkeys(gap.model_dump_json() for gap in gaps)
    if texts:
        rows = [{"job_id": job_id, "key": _key(text), "gap": text, "transient": transient} for text in texts]
        session.execute(insert(session, GapRow).on_conflict_do_nothing(), rows)


def store_results(session: Session, task: Task, results: Sequence[Result]) -> None:
    """The first result under each key stays. The caller holds the job's lock."""
    taken = _names_of_other_folders(session, task, {result.benchmark for result in results})
    fresh: dict[tuple[str, str], Result] = {}
    for result in results:
        if result.benchmark not in taken:
            key = _key(result.case, result.variant, result.backend, result.device, result.cache)
            fresh.setdefault((result.benchmark, key), result)
    if not fresh:
        return

    apart = {"code_diff", *_SAMPLE_FIELDS}
    rows = [
        {
            "job_id": task.job_id,
            "task_id": task.id,
            "benchmark": benchmark,
            "key": key,
            "summary": result.model_dump_json(exclude=apart, exclude_defaults=True),
        }
        for (benchmark, key), result in fresh.items()
    ]
    statement = insert(session, ResultRow).on_conflict_do_nothing()
    stored = session.execute(statement.returning(ResultRow.id, ResultRow.benchmark, ResultRow.key), rows).all()
    samples, diffs = [], []
    for result_id, benchmark, key in stored:
        result = fresh[benchmark, key]
        if result.samples_ns or result.base_samples_ns:
            data = zlib.compress(result.model_dump_json(include=_SAMPLE_FIELDS).encode(), level=1)
            samples.append({"result_id": result_id, "data": data})
        if result.code_diff is not None:
            diffs.append({"result_id": result_id, "text": result.code_diff})
    if samples:
        session.execute(insert(session, SamplesRow), samples)
    if diffs:
        session.execute(insert(session, DiffRow), diffs)


def _names_of_other_folders(session: Session, task: Task, names: set[str]) -> set[str]:
    """Reports each as an error."""
    if not names:
        return set()
    clashes = session.execute(
        select(ResultRow.benchmark, Task.folder)
        .join(Task, Task.id == ResultRow.task_id)
        .where(ResultRow.job_id == task.job_id, ResultRow.benchmark.in_(names), Task.folder != task.folder)
        .distinct()
    ).all()
    for name, folder in clashes:
        reason = (
            f"{folder} and {task.folder} both define a benchmark named {name!r}, so only {folder} is reported. "
            "Give one of them another with Benchmark(name=...)."
        )
        store_gaps(session, task.job_id, [Gap(reason=clip(reason), benchmark=name, error=True)])
    return {name for name, _ in clashes}


def read_results(
    session: Session,
    job_id: int,
    *,
    samples: bool = False,
    diffs: bool = False,
    benchmark: str | None = None,
    result_id: int | None = None,
) -> dict[int, Result]:
    """By id, in the report's order: by task, then as measured."""
    statement = (
        select(
            ResultRow.id, ResultRow.summary, SamplesRow.data if samples else null(), DiffRow.text if diffs else null()
        )
        .select_from(ResultRow)
        .where(ResultRow.job_id == job_id)
        .order_by(ResultRow.task_id, ResultRow.id)
    )
    if samples:
        statement = statement.outerjoin(SamplesRow)
    if diffs:
        statement = statement.outerjoin(DiffRow)
    if benchmark is not None:
        statement = statement.where(ResultRow.benchmark == benchmark)
    if result_id is not None:
        statement = statement.where(ResultRow.id == result_id)
    rows = session.execute(statement).all()
    results = _RESULTS.validate_json(f"[{','.join(_rejoin(*row[1:]) for row in rows)}]")
    return {row[0]: result for row, result in zip(rows, results, strict=True)}


def _rejoin(summary: str, samples: bytes | None, diff: str | None) -> str:
    """One JSON object from its stored parts, so that a whole report is parsed once."""
    fields = [summary[1:-1], _NO_SAMPLES if samples is None else zlib.decompress(samples).decode()[1:-1]]
    if diff is not None:
        fields.append(f'"code_diff":{json.dumps(diff)}')
    return f"{{{','.join(fields)}}}"


def _identity(device: dict[str, Any]) -> tuple[str, ...]:
    return device["backend"], device["name"], device["driver"], device["compiler"]


def read_devices(session: Session, job_id: int) -> list[Device]:
    """Those that worked on the job; identical ones once."""
    attempts = select(Attempt.device).join(Task).where(Task.job_id == job_id, Attempt.heard)
    devices: dict[tuple[str, ...], dict[str, Any]] = {}
    for device in session.scalars(attempts.order_by(Task.id, Attempt.started_at)):
        if device["ceilings"] or _identity(device) not in devices:
            devices[_identity(device)] = device
    return [Device.model_validate(device) for device in devices.values()]


def fill_ceilings(session: Session, worker_id: str, devices: Iterable[dict[str, Any]]) -> None:
    """A worker measures a device's ceilings after its first task, whose report should have them too."""
    known = {_identity(device): device["ceilings"] for device in devices if device["ceilings"]}
    if known:
        for attempt in session.scalars(
            select(Attempt).where(Attempt.outcome == "done", Attempt.worker_id == worker_id)
        ):
            if not attempt.device["ceilings"] and (ceilings := known.get(_identity(attempt.device))):
                attempt.device = attempt.device | {"ceilings": ceilings}


def read_gaps(session: Session, job_id: int) -> list[Gap]:
    texts = session.scalars(select(GapRow.gap).where(GapRow.job_id == job_id).order_by(GapRow.id))
    return [Gap.model_validate_json(text) for text in texts]


def _nothing_matched(session: Session, job: Job) -> Gap:
    last_words = session.scalars(select(Task.progress).where(Task.job_id == job.id).order_by(Task.id))
    found = (TaskProgress.model_validate(progress or {}).unmatched for progress in last_words)
    return Gap(reason=Options.model_validate(job.request["options"]).why_nothing(filter(None, found)))


def read_report(
    session: Session, job: Job, *, samples: bool = False, diffs: bool = False, benchmark: str | None = None
) -> Report:
    """While the job runs, the results so far."""
    results = list(read_results(session, job.id, samples=samples, diffs=diffs, benchmark=benchmark).values())
    gaps = read_gaps(session, job.id)
    if job.state == "done" and not results and benchmark is None and not any(gap.benchmark for gap in gaps):
        gaps.insert(0, _nothing_matched(session, job))
    return Report(
        head=Commit(sha=job.head, subject=job.head_subject),
        base=Commit(sha=job.base, subject=job.base_subject) if job.base else None,
        results=results,
        devices=read_devices(session, job.id),
        gaps=gaps,
        notes=job.sources.get("notes", []),
    )
