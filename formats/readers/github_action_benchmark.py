"""github-action-benchmark: one run in its custom JSON format, or the whole history that it keeps in `data.js`."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from kernwatch.formats.documents import Figure, RunTime, load, validate
from kernwatch.formats.entries import Better, Entry, ImportOptions, Skipped

# For every other tool, the unit tells.
DIRECTIONS: dict[str, Better] = {"customBiggerIsBetter": "higher", "customSmallerIsBetter": "lower"}


class Bench(BaseModel):
    name: str
    value: Figure | None
    unit: str


class Commit(BaseModel):
    id: str
    message: str = ""
    timestamp: RunTime = None


class Run(BaseModel):
    commit: Commit
    date: RunTime
    tool: str = ""
    benches: list[Bench]


class History(BaseModel):
    entries: dict[str, list[Run]]


_BENCHES = TypeAdapter(list[Bench])
_HISTORY = TypeAdapter(History)
_TOOL = "github-action-benchmark's custom JSON or its data.js"


def _entries(benches: list[Bench], parent: str) -> Iterator[Entry | Skipped]:
    for index, bench in enumerate(benches):
        place = f"{parent}[{index}]"
        if bench.value is None:
            yield Skipped(place, bench.name, "no value")
        else:
            yield Entry(place, bench.name, bench.value, bench.unit or "count")


def read(path: Path, options: ImportOptions) -> Iterator[Entry | Skipped]:
    document = load(path, assigned_to=b"window.BENCHMARK_DATA")
    if isinstance(document, list):
        yield from _entries(validate(_BENCHES, document, options, _TOOL), "")
        return
    suites = validate(_HISTORY, document, options, _TOOL).entries
    for suite, runs in suites.items():
        for index, run in enumerate(runs):
            for entry in _entries(run.benches, f"entries.{suite}[{index}].benches"):
                if isinstance(entry, Entry):
                    entry.commit, entry.subject = run.commit.id, run.commit.message.partition("\n")[0]
                    entry.timestamp = run.commit.timestamp or run.date
                    entry.better = DIRECTIONS.get(run.tool)
                    # Suites are how that action keeps platforms apart, and they often share benchmark names.
                    entry.device = suite if len(suites) > 1 else ""
                yield entry
