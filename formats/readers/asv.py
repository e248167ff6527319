"""airspeed velocity's results folder, as a ZIP file: a machine is a device, and an environment a variant."""

import ast
import math
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from lzma import LZMAError
from pathlib import Path, PurePosixPath
from typing import Any, Literal
from zipfile import BadZipFile, ZipFile, ZipInfo

from pydantic import BaseModel, TypeAdapter

from kernwatch.formats.documents import MAX_JSON_BYTES, Figure, RunTime, parse, validate
from kernwatch.formats.entries import BadFile, Entry, ImportOptions, Skipped
from kernwatch.reports.models import Value, label

MAX_FILES = 200_000
MAX_UNPACKED_BYTES = 16 << 30
SUITE_FILE, MACHINE_FILE = "benchmarks.json", "machine.json"
# For a benchmark that has left the suite, and so benchmarks.json.
UNITS = {"time": "seconds", "timeraw": "seconds", "mem": "bytes", "peakmem": "bytes"}

_KIND = re.compile("(?i:timeraw|time|mem|peakmem)(?=_|[A-Z])")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+(?=>)")


class Benchmark(BaseModel):
    unit: str = ""
    param_names: list[str] = []


class Outcome(BaseModel):
    """The lists have an item for each combination of the parameters."""

    result: list[Figure | None] | None = None
    params: list[list[str]] | None = None
    samples: list[list[float] | None] | None = None
    version: str | None = None


class Machine(BaseModel):
    machine: str


class Run(BaseModel):
    version: Literal[1, 2]
    commit_hash: str
    date: RunTime
    params: Machine
    python: str = ""
    requirements: dict[str, str | None] = {}
    env_vars: dict[str, str | None] = {}
    result_columns: list[str] = []
    results: dict[str, Any]
    benchmark_version: dict[str, str | None] = {}


_SUITE = TypeAdapter(dict[str, Benchmark | int])
_RUN = TypeAdapter(Run)
_OUTCOME = TypeAdapter(Outcome)
_TOOL = "a file that asv wrote"


def read(path: Path, options: ImportOptions) -> Iterator[Entry | Skipped]:
    try:
        with ZipFile(path) as archive:
            yield from _read_folder(archive, options)
    except (BadZipFile, zlib.error, EOFError, RuntimeError, OSError, UnicodeError, LZMAError) as error:
        raise BadFile(f"not a ZIP file that can be read ({error}); send asv's results folder as one") from None


def _read_folder(archive: ZipFile, options: ImportOptions) -> Iterator[Entry | Skipped]:
    members = {PurePosixPath(member.filename.replace("\\", "/")): member for member in archive.infolist()}
    members = {name: member for name, member in members.items() if name.suffix == ".json" and name.name[0] != "."}
    if len(members) > MAX_FILES or sum(member.file_size for member in members.values()) > MAX_UNPACKED_BYTES:
        raise BadFile(f"an asv folder may hold {MAX_FILES:,} files of {MAX_UNPACKED_BYTES >> 30} GiB; split it")
    suites = [name for name in members if name.name == SUITE_FILE]
    if not suites:
        raise BadFile(f"there is no {SUITE_FILE}; send asv's whole results folder, which is usually .asv/results")
    root = min(suites, key=lambda name: len(name.parts)).parent
    try:
        listed = validate(_SUITE, _document(archive, members[root / SUITE_FILE]), options, _TOOL)
    except BadFile as error:
        raise BadFile(f"{SUITE_FILE}: {error}") from None
    suite = {name: benchmark for name, benchmark in listed.items() if isinstance(benchmark, Benchmark)}
    names = sorted(name for name in members if name.parent.parent == root != name.parent and name.name != MACHINE_FILE)
    one_machine = len({name.parent for name in names}) == 1
    for name in names:
        place = str(name.relative_to(root))
        # asv passes over a damaged file too, so a folder of many years often holds one.
        try:
            run = validate(_RUN, _document(archive, members[name]), options, _TOOL)
            outcomes = {each: validate(_OUTCOME, _columns(run, each), options, _TOOL) for each in run.results}
        except BadFile as error:
            yield Skipped(place, "", str(error))
            continue
        device = (one_machine and options.device) or run.params.machine
        for benchmark, outcome in outcomes.items():
            for entry in _entries(place, benchmark, suite.get(benchmark) or Benchmark(), outcome):
                if isinstance(entry, Entry):
                    entry.commit, entry.timestamp = run.commit_hash, run.date
                    entry.device, entry.variant = device, _environment(run)
                yield entry


def _document(archive: ZipFile, member: ZipInfo) -> Any:
    with archive.open(member) as file:
        return parse(file.read(MAX_JSON_BYTES + 1))


def _columns(run: Run, benchmark: str) -> Any:
    """Version 2 has a row of columns. Version 1 has an object, or only the figure."""
    given = run.results[benchmark]
    if run.version == 2:
        return dict(zip(run.result_columns, given, strict=False)) if isinstance(given, list) else given
    fields = given if isinstance(given, dict) else {"result": given}
    result = fields.get("result")
    fields |= {"result": result if result is None or isinstance(result, list) else [result]}
    return fields | {"version": run.benchmark_version.get(benchmark)}


def _environment(run: Run) -> dict[str, Value]:
    """A requirement that is null is not installed, and an empty one is at its latest version."""
    required = {name: version or "latest" for name, version in run.requirements.items() if version is not None}
    return {"python": run.python, **required, **{name: text for name, text in run.env_vars.items() if text is not None}}


def _value(text: str) -> Value:
    """From a parameter's `repr`, without the address that an object has in one process."""
    if len(text) <= 1000:
        with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            if isinstance(value := ast.literal_eval(text), bool | int | float | str):
                return value
    return _ADDRESS.sub("", text)


def _axis(texts: list[str]) -> list[Value]:
    """Values that would read alike, such as None and 'None', are numbered."""
    seen: dict[str, int] = {}
    values = []
    for value in map(_value, texts):
        seen[repr(value)] = count = seen.get(repr(value), 0) + 1
        values.append(value if count == 1 else f"{value} #{count}")
    return values


def _entries(place: str, name: str, benchmark: Benchmark, outcome: Outcome) -> Iterator[Entry | Skipped]:
    axes = outcome.params or []
    if outcome.result is None or len(outcome.result) != math.prod(map(len, axes)):
        yield Skipped(place, name, "failed" if outcome.result is None else "its results do not fit its parameters")
        return
    # A parameter that was added later comes last, as a rule, so older results have the first names.
    names = [*benchmark.param_names, *(f"param{at + 1}" for at in range(len(benchmark.param_names), len(axes)))]
    kind = _KIND.match(name.rpartition(".")[2])
    unit = benchmark.unit or (UNITS[kind[0].lower()] if kind else "unit")
    samples = iter(outcome.samples or [])
    for values, figure in zip(product(*map(_axis, axes)), outcome.result, strict=True):
        case, taken = dict(zip(names, values, strict=False)), next(samples, None) or []
        if figure is None or math.isnan(figure):
            yield Skipped(place, f"{name} {label(case)}".strip(), "failed" if figure is None else "skipped")
        else:
            yield Entry(place, name, figure, unit, taken, case=case, workload=outcome.version or "")
