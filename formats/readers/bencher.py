"""Bencher Metric Format: a value for each benchmark and measure."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from kernwatch.formats.documents import Figure, load, validate
from kernwatch.formats.entries import Entry, ImportOptions, Skipped

# The file names no units. These are those of Bencher's built-in measures; any other measure is its own unit.
UNITS = {"latency": "ns", "throughput": "ops/s", "build-time": "s", "file-size": "bytes"}


class Metric(BaseModel):
    value: Figure | None


_RESULTS = TypeAdapter(dict[str, dict[str, Metric]])


def read(path: Path, options: ImportOptions) -> Iterator[Entry | Skipped]:
    for benchmark, metrics in validate(_RESULTS, load(path), options, "Bencher Metric Format JSON").items():
        for measure, metric in metrics.items():
            place = f"{benchmark}.{measure}"
            slug = measure.strip().lower().replace(" ", "-")
            if metric.value is None:
                yield Skipped(place, benchmark, "no value")
            else:
                name = "time" if slug == "latency" else measure
                yield Entry(place, benchmark, metric.value, UNITS.get(slug, measure), metric=name)
