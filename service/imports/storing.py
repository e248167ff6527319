"""A file, checked to its end and then stored."""

from collections.abc import Iterator
from operator import attrgetter
from pathlib import Path

from pydantic import BaseModel, Field

from kernwatch.formats.entries import BadFile, Entry, ImportOptions, Skipped
from kernwatch.formats.reading import read_entries
from kernwatch.service.context import Service
from kernwatch.service.history.imported_results import Measurement, store_unpaired
from kernwatch.service.history.series.identity import MAX_SERIES
from kernwatch.service.store.tables import Project

MAX_LISTED = 10_000


class Imported(BaseModel):
    imported: int
    existing: int = Field(description="Measurements that the project already had.")
    skipped: list[Skipped] = Field(description=f"Entries that hold no measurement: the first {MAX_LISTED:,}.")
    skipped_count: int
    off_branch: list[str] = Field(
        description="Commits that git has on no followed branch, so that no series shows them."
    )


def import_file(service: Service, project: Project, path: Path, format_name: str, options: ImportOptions) -> Imported:
    """Reads the file twice, which is how a bad one is refused whole without holding a good one in memory."""
    skipped: list[Skipped] = []
    skipped_count = 0
    series: set[int] = set()
    for entry in read_entries(path, format_name, options):
        if isinstance(entry, Skipped):
            skipped_count += 1
            if skipped_count <= MAX_LISTED:
                skipped.append(entry)
            continue
        values = repr(entry.case), repr(entry.variant)
        series.add(hash((entry.benchmark, values, entry.backend, entry.device, entry.cache, entry.metric, entry.unit)))
        if len(series) > MAX_SERIES:
            raise BadFile(
                f"{entry.place}: a project holds {MAX_SERIES:,} series, and the file has more; "
                "check that no benchmark's name includes a commit or a date"
            )

    stored = store_unpaired(service, project, _measurements(read_entries(path, format_name, options)))
    return Imported(
        imported=stored.new,
        existing=stored.duplicates,
        skipped=skipped,
        skipped_count=skipped_count,
        off_branch=stored.off_branch,
    )


def _measurements(entries: Iterator[Entry | Skipped]) -> Iterator[Measurement]:
    fields = attrgetter(*Measurement._fields)
    return (Measurement._make(fields(entry)) for entry in entries if isinstance(entry, Entry))
