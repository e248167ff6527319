"""What a task asks for. The service and the local commands both describe their work with these models."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Annotated

from pydantic import AfterValidator, Field

from kernwatch.reports.models import Cache, Model, Name, Value

BENCH_FILE = "bench.py"


def _selector(text: str) -> str:
    if not all(part.partition("=")[0].strip() and "=" in part for part in text.split(",")):
        raise ValueError(f"{text!r} must look like name=value or name=value,name=value")
    return text


Selectors = Annotated[list[Annotated[Name, AfterValidator(_selector)]], Field(max_length=64)]


def _selected(selectors: list[str], values: Mapping[str, Value]) -> bool:
    def holds(term: str) -> bool:
        name, _, wanted = (part.strip() for part in term.partition("="))
        return name in values and fnmatchcase(str(values[name]).lower(), wanted.lower())

    return not selectors or any(all(map(holds, selector.split(","))) for selector in selectors)


class Options(Model):
    """How to measure, and which part of the benchmarks."""

    benchmarks: Annotated[list[Name], Field(max_length=256)] = []
    """Names or glob patterns; empty means all."""
    cases: Selectors = []
    """Each like `n=64` or `m=4,k=256`; a case that matches any one is run."""
    variants: Selectors = []
    """As `cases`."""
    full: bool = False
    """Also run the cases and variants that a benchmark keeps for full runs."""
    cache: Cache | None = None
    """Overrides each benchmark's own choice."""
    threshold: Annotated[float, Field(gt=0, le=1000)] | None = None
    """In percent. Overrides each benchmark's own, which is 1 by default."""
    timeout: Annotated[float, Field(gt=0, le=86_400)] = 30
    """Seconds that one launch of one kernel may take."""
    budget: Annotated[float, Field(gt=0, le=3600)] = 3
    """Seconds of timing after which an open comparison is `inconclusive`."""
    measure_identical: bool = False

    def wants_benchmark(self, name: str) -> bool:
        return not self.benchmarks or any(fnmatchcase(name, pattern) for pattern in self.benchmarks)

    def wants_case(self, case: Mapping[str, Value]) -> bool:
        return _selected(self.cases, case)

    def wants_variant(self, variant: Mapping[str, Value]) -> bool:
        return _selected(self.variants, variant)


class Folders(Model):
    """Where one benchmark lives in each commit, from the repository's root; null where a commit lacks it."""

    head: str | None
    base: str | None = None

    @property
    def path(self) -> str:
        return self.head or self.base or "."


def find_benchmarks(head_files: Iterable[str], base_files: Iterable[str] = ()) -> list[Folders]:
    """The benchmarks among two commits' files. A folder that moved is followed by its name."""
    head, base = (
        sorted({str(path.parent) for path in map(PurePosixPath, files) if path.name == BENCH_FILE})
        for files in (head_files, base_files)
    )
    gone = [folder for folder in base if folder not in head]
    found = []
    for folder in head:
        moved = next((old for old in gone if PurePosixPath(old).name == PurePosixPath(folder).name), None)
        if folder not in base and moved:
            gone.remove(moved)
        found.append(Folders(head=folder, base=folder if folder in base else moved))
    return found + [Folders(head=None, base=folder) for folder in gone]
