"""github-action-benchmark: one run in its custom JSON format, or the whole history that it keeps in `data.js`."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from kernwatch.formats.documents import AnyName, Figure, RunTime, load, validate
from kernwatch.formats.entries import Better, Entry, ImportOptions, Skipped
from kernwatch.formats.namesakes import Namesakes
from kernwatch.formats.units import normalise

# For every other tool, the unit tells.
DIRECTIONS: dict[str, Better] = {"customBiggerIsBetter": "higher", "customSmallerIsBetter": "lower"}

# The action keeps the rest of a Go result line in the unit: "ns/op   4096 B/op   3 allocs/op".
_GO_FIGURE = re.compile(r"\s(-?\d+(?:\.\d+)?(?:e[-+]?\d+)?) +(\S+)")
_PROCESSORS = re.compile(r"(\d+) procs")


class Bench(BaseModel):
    name: AnyName
    value: Figure | None
    unit: str
    extra: object = None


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


def _instance(bench: Bench, index: int, tool: str, names: set[str]) -> Hashable:
    """Equal for rows of one name that are reruns. Only some tools repeat a benchmark within a run."""
    if tool == "go":
        return tuple(_PROCESSORS.findall(str(bench.extra)))
    repeats = tool.startswith("custom") or not tool or (tool == "googlecpp" and f"{bench.name}_mean" in names)
    return None if repeats else index


def _entries(benches: list[Bench], parent: str, tool: str) -> Iterator[Entry | Skipped]:
    names = {bench.name for bench in benches}
    namesakes: defaultdict[str, Namesakes] = defaultdict(Namesakes)
    for index, bench in enumerate(benches):
        place = f"{parent}[{index}]"
        unit, *further = _GO_FIGURE.split(bench.unit) if tool == "go" or "\t" in bench.unit else [bench.unit]
        kind = normalise(unit).name
        name = namesakes[kind].name(bench.name, _instance(bench, index, tool, names))
        if bench.value is None:
            yield Skipped(place, name, "no value")
            continue
        yield Entry(place, name, bench.value, unit or "count")
        for value, other in zip(further[::3], further[1::3], strict=True):
            # Later versions of the action give each figure a row of its own as well.
            if f"{bench.name} - {other}" not in names:
                yield Entry(place, name, float(value), other, metric=other)


def read(path: Path, options: ImportOptions) -> Iterator[Entry | Skipped]:
    document = load(path, assigned_to=b"window.BENCHMARK_DATA")
    if isinstance(document, list):
        yield from _entries(validate(_BENCHES, document, options, _TOOL), "", "custom")
        return
    suites = validate(_HISTORY, document, options, _TOOL).entries
    for suite, runs in suites.items():
        for index, run in enumerate(runs):
            for entry in _entries(run.benches, f"entries.{suite}[{index}].benches", run.tool):
                if isinstance(entry, Entry):
                    entry.commit, entry.subject = run.commit.id, run.commit.message.partition("\n")[0]
                    entry.timestamp = run.commit.timestamp or run.date
                    entry.better = DIRECTIONS.get(run.tool)
                    # Suites are how that action keeps platforms apart, and they often share benchmark names.
                    names = suite, options.device or ""
                    entry.device, entry.former_device = names if len(suites) > 1 else names[::-1]
                yield entry
