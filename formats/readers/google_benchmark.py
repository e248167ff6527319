"""Google Benchmark's JSON: each benchmark's real time, with its repetitions as samples."""

import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

from pydantic import BaseModel, TypeAdapter

from kernwatch.formats.documents import AnyName, Figure, RunTime, load, validate
from kernwatch.formats.entries import BadFile, Entry, ImportOptions, Skipped, quote
from kernwatch.formats.namesakes import Namesakes
from kernwatch.formats.units import TIME, normalise


class Row(BaseModel):
    name: AnyName
    run_name: str | None = None
    family_index: int | None = None
    per_family_instance_index: int | None = None
    run_type: str | None = None
    aggregate_name: str | None = None
    real_time: Figure | None = None
    cpu_time: Any = None
    time_unit: str = "ns"
    error_occurred: bool = False
    error_message: str = ""
    skipped: bool = False
    skip_message: str = ""


class Context(BaseModel):
    date: RunTime = None


class Run(BaseModel):
    context: Context = Context()
    benchmarks: list[Row]


_RUN = TypeAdapter(Run)


def _identify(row: Row, names: set[str]) -> tuple[str, str | None]:
    """A row's benchmark and, unless it is a repetition, which aggregate it is."""
    stem, _, suffix = row.name.rpartition("_")
    if row.run_type == "aggregate":
        return row.run_name or stem, row.aggregate_name or suffix
    # Old versions mark an aggregate by its name alone. A true `BM_mean` has no `BM_stddev` beside it.
    summary = suffix in ("mean", "median", "stddev", "cv") and {f"{stem}_mean", f"{stem}_stddev"} <= names
    if row.run_type is None and (summary or suffix in ("BigO", "RMS")):
        return stem, suffix
    return row.name, None


def read(path: Path, options: ImportOptions) -> Iterator[Entry | Skipped]:
    run = validate(_RUN, load(path), options, "Google Benchmark's JSON output")
    names = {row.name for row in run.benchmarks}
    namesakes = Namesakes()
    identities = []
    for row in run.benchmarks:
        name, aggregate = _identify(row, names)
        # A fit over a whole family is named after it, and is no benchmark.
        if aggregate not in ("BigO", "RMS"):
            name = namesakes.name(name, (row.family_index, row.per_family_instance_index))
        identities.append((name, aggregate))
    present = set(identities)
    places: dict[str, str] = {}
    times: defaultdict[str, list[float]] = defaultdict(list)
    processor: defaultdict[str, list[float]] = defaultdict(list)
    for index, (row, (name, aggregate)) in enumerate(zip(run.benchmarks, identities, strict=True)):
        place = f"benchmarks[{index}]"
        # With --benchmark_report_aggregates_only, the median stands in for the repetitions.
        best = next((kind for kind in (None, "median", "mean") if (name, kind) in present), None)
        if row.error_occurred:
            yield Skipped(place, name, f"failed: {row.error_message}")
        elif row.skipped:
            yield Skipped(place, name, f"skipped: {row.skip_message}")
        elif aggregate != best:
            continue
        elif row.real_time is None:
            raise BadFile(f"{place} ({quote(row.name)}) has no real_time; check that the file holds timings")
        elif normalise(row.time_unit).name != TIME:
            raise BadFile(f"{place}.time_unit is {quote(row.time_unit)}; it should be ns, us, ms or s")
        elif not 0 < row.real_time < math.inf:
            yield Skipped(place, name, f"a time of {row.real_time:g} is no measurement")
        else:
            places.setdefault(name, place)
            times[name].append(row.real_time * normalise(row.time_unit).scale)
            if isinstance(row.cpu_time, float):
                processor[name].append(row.cpu_time * normalise(row.time_unit).scale)
    for name, samples in times.items():
        repetitions = samples if len(samples) > 1 else []
        yield Entry(
            places[name],
            name,
            median(samples),
            TIME,
            repetitions,
            processor_ns=processor[name],
            timestamp=run.context.date,
        )
