"""pytest-benchmark's JSON: the median time of each test, and its rounds where they were saved."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from kernwatch.formats.documents import AnyName, Figure, RunTime, load, validate
from kernwatch.formats.entries import Entry, ImportOptions, Skipped
from kernwatch.formats.namesakes import Namesakes


class Stats(BaseModel):
    median: Figure
    data: list[float] = []


class Benchmark(BaseModel):
    name: AnyName
    fullname: str | None = None
    stats: Stats


class CommitInfo(BaseModel):
    id: str | None = None
    time: RunTime = None
    dirty: bool = False


class Run(BaseModel):
    commit_info: CommitInfo = CommitInfo()
    datetime: RunTime = None
    benchmarks: list[Benchmark]


_RUN = TypeAdapter(Run)


def read(path: Path, options: ImportOptions) -> Iterator[Entry | Skipped]:
    run = validate(_RUN, load(path), options, "pytest-benchmark's JSON output")
    info = run.commit_info
    own = "" if info.dirty or info.id in (None, "unversioned", "unknown") else str(info.id)
    commit = options.commit or own
    timestamp = (info.time if commit == own else None) or run.datetime
    namesakes = Namesakes()
    for index, benchmark in enumerate(run.benchmarks):
        name, stats = namesakes.name(benchmark.fullname or benchmark.name, index), benchmark.stats
        yield Entry(f"benchmarks[{index}]", name, stats.median, "s", stats.data, commit=commit, timestamp=timestamp)
