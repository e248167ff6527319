"""What a task asks for. The service and the local commands both describe their work with these models."""

import ast
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache
from pathlib import PurePosixPath
from typing import Annotated, Literal

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from kernwatch.reports.models import MAX_NAME, Cache, Message, Model, Name, Value, Values, Winner, clip, label
from kernwatch.reports.selectors import selected
from kernwatch.reports.unmatched import Unmatched, why_nothing

BENCH_FILE = "bench.py"
MAX_PARSED_BYTES = 100_000
MAX_EVALUATIONS = 10_000
MAX_STARTS = 64


def _selector(text: str) -> str:
    if not all(part.partition("=")[0].strip() and "=" in part for part in text.split(",")):
        raise ValueError(f"{text!r} must look like name=value or name=value,name=value")
    return text


Selectors = Annotated[list[Annotated[Name, AfterValidator(_selector)]], Field(max_length=64)]


def names_device(pattern: str, name: str) -> bool:
    return pattern.lower() in name.lower() or fnmatchcase(name.lower(), pattern.lower())


_Command = Annotated[str, Field(max_length=4000)]


class SuiteOptions(Model):
    """A benchmark program, as `Suite` takes it. Its commands are for `sh -c`."""

    model_config = ConfigDict(extra="forbid")

    command: _Command
    format: Name | None = None
    pattern: _Command | None = None
    build: _Command | None = None
    check: _Command | None = None
    device: Literal["cpu", "gpu"] | None = None

    @model_validator(mode="after")
    def _as_in_a_bench_file(self) -> "SuiteOptions":
        from kernwatch.kernels._suite import suite_from

        suite_from(self.model_dump(exclude_none=True))
        return self


class Tuning(Model):
    """A search for the best variant. Its budget is for each case and device."""

    model_config = ConfigDict(extra="forbid")

    evaluations: Annotated[int, Field(ge=1, le=MAX_EVALUATIONS)] | None = None
    """How many variants to try: 200, unless `seconds` is given."""
    seconds: Annotated[float, Field(gt=0, le=7 * 86_400)] | None = None
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    start: Annotated[list[Values], Field(max_length=MAX_STARTS)] = []
    """Variants to try first."""

    @property
    def most_evaluations(self) -> int:
        return self.evaluations or (MAX_EVALUATIONS if self.seconds else 200)


def starting_variants(winners: Sequence[Winner]) -> list[Values]:
    """The best of earlier searches, the winners first."""
    variants = [one.variant for one in winners] + [tie for one in winners for tie in one.ties]
    return list({label(variant): variant for variant in variants}.values())[:MAX_STARTS]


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
    budget: Annotated[float, Field(gt=0, le=3600)] = 6
    """Seconds of timing after which an open comparison is `inconclusive`."""
    measure_identical: bool = False
    python: Annotated[Message, Field(min_length=1, max_length=4000)] | None = None
    """The interpreter that runs each `bench.py`, on the host that measures. Overrides the repository's choice."""
    sanitize: bool = False
    """Also run each kernel once, untimed, under its backend's checker."""
    explain: bool = False
    """Also profile both sides of every change, with counters and source lines."""
    explain_worst: Annotated[int, Field(ge=0, le=100)] | None = None
    """As `explain`, for this many of each benchmark's worst changes on a device. A service's workers default to 3."""
    suite: SuiteOptions | None = None
    """Is measured in place of any `bench.py`."""
    tune: Tuning | None = None
    """Search for the best variant, instead of timing them all."""

    def why_nothing(self, found: Iterable[Unmatched]) -> str:
        return why_nothing({"benchmark": self.benchmarks, "case": self.cases, "variant": self.variants}, found)

    def wants_benchmark(self, name: str) -> bool:
        return not self.benchmarks or any(fnmatchcase(name, pattern) for pattern in self.benchmarks)

    def wants_case(self, case: Mapping[str, Value]) -> bool:
        return selected(self.cases, case)

    def wants_variant(self, variant: Mapping[str, Value]) -> bool:
        return selected(self.variants, variant)


class Folders(Model):
    """Where one benchmark lives in each commit, from the repository's root; null where a commit lacks it."""

    head: str | None
    base: str | None = None

    @property
    def path(self) -> str:
        return self.head or self.base or "."


def declared_name(source: bytes, default: str = "") -> str | None:
    """A benchmark's name, where its `bench.py` shows it plainly. The file is parsed and never run."""
    names: list[ast.expr] = []
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        for node in ast.walk(ast.parse(source if len(source) <= MAX_PARSED_BYTES else b"")):
            match node:
                case ast.Call(func=ast.Name(id=kind) | ast.Attribute(attr=kind)) if kind in ("Benchmark", "Suite"):
                    given = {keyword.arg: keyword.value for keyword in node.keywords}
                    names.append(given.get("name") or given.get(None) or ast.Constant(None))  # None is for **options
    match names:
        case [ast.Constant(value=name)]:
            return str(name or default) or None
    return None


def select_benchmarks(
    found: list[Folders], options: Options, read: Callable[[Literal["head", "base"], str], bytes], root_name: str
) -> tuple[list[Folders], list[str]]:
    """Those that the options may want, and the names that could be read without running anything.

    One whose name is computed stays, unless every name that is asked for has been found.
    """
    if not options.benchmarks or options.suite:
        return found, []
    names = [
        declared_name(
            read("head" if one.head else "base", str(PurePosixPath(one.path, BENCH_FILE))),
            PurePosixPath(one.path).name or root_name,
        )
        for one in found
    ]
    seeking = not set(options.benchmarks) <= set(names)
    kept = [one for one, name in zip(found, names, strict=True) if (options.wants_benchmark(name) if name else seeking)]
    return kept, [clip(name, MAX_NAME) for name in names if name]


def find_benchmarks(
    head_files: Iterable[str],
    base_files: Iterable[str] = (),
    read: Callable[[Literal["head", "base"], str], bytes] = lambda side, path: b"",
) -> list[Folders]:
    """The benchmarks among two commits' files, which `read` gives. One that moved is followed by its name."""
    head, base = (
        sorted({str(path.parent) for path in map(PurePosixPath, files) if path.name == BENCH_FILE})
        for files in (head_files, base_files)
    )
    origins = {folder: folder for folder in head if folder in base}
    gone = [folder for folder in base if folder not in origins]

    @cache
    def name(side: Literal["head", "base"], folder: str) -> str:
        return declared_name(read(side, str(PurePosixPath(folder, BENCH_FILE)))) or folder_name(side, folder)

    def folder_name(side: Literal["head", "base"], folder: str) -> str:
        return PurePosixPath(folder).name

    for key in (name, folder_name):
        for folder in (folder for folder in head if folder not in origins):
            if moved := next((old for old in gone if key("base", old) == key("head", folder)), None):
                gone.remove(moved)
                origins[folder] = moved
    found = [Folders(head=folder, base=origins.get(folder)) for folder in head]
    return found + [Folders(head=None, base=folder) for folder in gone]
