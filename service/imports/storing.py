"""A file, checked to its end and then stored or described."""

from array import array
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path

import numpy as np
from pydantic import BaseModel, Field

from kernwatch.formats.entries import BadFile, Entry, ImportOptions, Skipped
from kernwatch.formats.reading import read_entries
from kernwatch.service.context import Service
from kernwatch.service.history.imported_results import Measurement, series_of, store_unpaired
from kernwatch.service.history.series.identity import MAX_SERIES, Identity
from kernwatch.service.store.tables import Project

MAX_LISTED = 10_000
MAX_PREVIEWED = 100


class Imported(BaseModel):
    imported: int
    existing: int = Field(description="Measurements that the project already had.")
    skipped: list[Skipped] = Field(description=f"Entries that hold no measurement: the first {MAX_LISTED:,}.")
    skipped_count: int
    off_branch: list[str] = Field(
        description="Commits that git has on no followed branch, so that no series shows them."
    )


class PreviewedSeries(Identity):
    measurements: int
    latest: float


class Preview(BaseModel):
    """What a file holds, whatever the project has already."""

    measurements: int
    commits: int
    series: list[PreviewedSeries] = Field(description=f"The first {MAX_PREVIEWED}.")
    series_count: int
    skipped: list[Skipped]
    skipped_count: int


@dataclass
class _Survey:
    """What a first reading of a file finds."""

    skipped: list[Skipped] = field(default_factory=list)
    skipped_count: int = 0
    counts: Counter[int] = field(default_factory=Counter)
    """Of measurements, by the hash of their series."""
    latest: dict[int, Entry] = field(default_factory=dict)
    commits: set[int] = field(default_factory=set)
    rows: "array[int]" = field(default_factory=lambda: array("q"))

    def repeated(self) -> dict[int, int]:
        """A counter for each row that the file has more than once. Counting all would take ten times the memory."""
        rows = np.frombuffer(self.rows, np.int64)
        rows.sort()
        return dict.fromkeys(rows[1:][rows[1:] == rows[:-1]].tolist(), 0)


def _row(entry: Entry, series: int) -> int:
    return hash((series, entry.commit, entry.timestamp, entry.value))


def _survey(path: Path, format_name: str, options: ImportOptions) -> _Survey:
    found = _Survey()
    for entry in read_entries(path, format_name, options):
        if isinstance(entry, Skipped):
            found.skipped_count += 1
            if found.skipped_count <= MAX_LISTED:
                found.skipped.append(entry)
            continue
        series = hash(series_of(entry))
        found.counts[series] += 1
        if len(found.counts) > MAX_SERIES:
            raise BadFile(
                f"{entry.place}: a project holds {MAX_SERIES:,} series, and the file has more; "
                "check that no benchmark's name includes a commit or a date"
            )
        found.rows.append(_row(entry, series))
        found.commits.add(hash(entry.commit))
        listed = series in found.latest or len(found.latest) < MAX_PREVIEWED
        if listed and (entry.timestamp or 0) >= (found.latest.get(series, entry).timestamp or 0):
            found.latest[series] = entry
    return found


def preview_file(path: Path, format_name: str, options: ImportOptions) -> Preview:
    found = _survey(path, format_name, options)
    return Preview(
        measurements=len(found.rows),
        commits=len(found.commits),
        series=[
            PreviewedSeries(**dict(Identity.of(entry)), measurements=found.counts[series], latest=entry.value)
            for series, entry in found.latest.items()
        ],
        series_count=len(found.counts),
        skipped=found.skipped,
        skipped_count=found.skipped_count,
    )


def import_file(service: Service, project: Project, path: Path, format_name: str, options: ImportOptions) -> Imported:
    """Reads the file twice, which is how a bad one is refused whole without holding a good one in memory."""
    found = _survey(path, format_name, options)
    entries = read_entries(path, format_name, options)
    if repeated := found.repeated():
        entries = _numbered(entries, repeated)
    stored = store_unpaired(service, project, _measurements(entries))
    return Imported(
        imported=stored.new,
        existing=stored.duplicates,
        skipped=found.skipped,
        skipped_count=found.skipped_count,
        off_branch=stored.off_branch,
    )


def _numbered(entries: Iterator[Entry | Skipped], repeated: dict[int, int]) -> Iterator[Entry | Skipped]:
    """A coarse timer gives equal reruns, and each must count towards their median."""
    for entry in entries:
        if isinstance(entry, Entry) and (row := _row(entry, hash(series_of(entry)))) in repeated:
            entry.repeat = repeated[row]
            repeated[row] += 1
        yield entry


def _measurements(entries: Iterator[Entry | Skipped]) -> Iterator[Measurement]:
    fields = attrgetter(*Measurement._fields)
    return (Measurement._make(fields(entry)) for entry in entries if isinstance(entry, Entry))
