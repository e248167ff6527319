"""CSV: a row for each measurement. It reads what the export writes."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, partial
from pathlib import Path
from typing import TypeVar, get_args

from pydantic import TypeAdapter, ValidationError

from kernwatch.formats import cells
from kernwatch.formats.documents import AnyValue
from kernwatch.formats.entries import BadFile, Better, Entry, ImportOptions, Skipped, quote
from kernwatch.formats.spreadsheet import restore
from kernwatch.formats.table import find_table
from kernwatch.reports.backends import BACKENDS
from kernwatch.reports.models import Cache, Value

REQUIRED = ("benchmark", "value", "unit")
HISTORY = ("commit", "timestamp")
"""Required too, unless the file is one run and its commit is given."""
TEXTS = ("metric", "device", "subject", "driver", "compiler")
OPTIONAL = (*HISTORY, "case", "variant", "backend", "cache", "better", "samples", *TEXTS)

T = TypeVar("T")
_VALUES: TypeAdapter[dict[str, Value]] = TypeAdapter(dict[str, AnyValue])
_VALUE: TypeAdapter[Value] = TypeAdapter(AnyValue)


def _typed(text: str) -> Value:
    try:
        return _VALUE.validate_json({"True": "true", "False": "false"}.get(text, text))
    except ValidationError:
        return text


@lru_cache(maxsize=4096)
def _values(name: str, text: str) -> Mapping[str, Value]:
    """A JSON object, `n=64,type=f32`, or a single value, which takes the column's name."""
    try:
        if text.startswith("{"):
            return _VALUES.validate_json(text)
        pairs = [part.split("=", 1) for part in text.split(",")]
        if any(len(pair) == 1 for pair in pairs):
            pairs = [[name, text]]
        return _VALUES.validate_python({key.strip(): _typed(value.strip()) for key, value in pairs})
    except ValidationError:
        raise ValueError('should be names and values, as in n=64,type=f32 or {"n": 64}') from None


def _samples(text: str) -> list[float]:
    try:
        return [float(sample) for sample in restore(text).strip("[]").replace(", ", " ").split()]
    except ValueError:
        raise ValueError("should be numbers with decimal points, separated by spaces") from None


def _choice(choices: tuple[T, ...], text: str) -> T:
    for choice in choices:
        if choice == text.lower():
            return choice
    raise ValueError(f"should be one of {', '.join(map(str, choices))}, or empty")


def _commit(text: str) -> str:
    if cells.ROUNDED.fullmatch(text):
        raise ValueError("was rounded by a spreadsheet; format the column as text and enter the commits again")
    return restore(text)


def read(path: Path, options: ImportOptions) -> Iterator[Entry | Skipped]:
    table = find_table(path, options.encoding, REQUIRED if options.commit else REQUIRED + HISTORY, OPTIONAL)
    # Where commas are decimal marks, spreadsheets separate cells with semicolons, and 1.234 may be a whole number.
    mark = options.decimal or cells.decimal_mark(table.column("value"))
    if mark is None and table.delimiter != ";" and not any("," in text for text in table.column("value")):
        mark = "point"
    order = options.dates or cells.date_order(table.column("timestamp"))

    parsers: dict[str, Callable[[str], object]] = {
        "value": lambda text: cells.parse_number(text, mark),
        "commit": _commit,
        "timestamp": lambda text: cells.parse_time(text, order),
        "case": lambda text: _values("case", restore(text)),
        "variant": lambda text: _values("variant", restore(text)),
        "backend": partial(_choice, BACKENDS),
        "cache": partial(_choice, get_args(Cache)),
        "better": partial(_choice, get_args(Better)),
        "samples": _samples,
        **dict.fromkeys(("benchmark", "unit", *TEXTS), restore),
    }
    present = [(name, parse) for name, parse in parsers.items() if name in table.names]
    dated = any(table.column("timestamp"))
    needed = max(table.names.index(name) for name in REQUIRED)

    for line, row in table.rows():
        entry = Entry(f"line {line}", "", math.nan, "")
        if table.names[needed] not in row:
            raise BadFile(f"line {line} ends before its {table.names[needed]}; complete the row or remove it")
        for name, parse in present:
            if text := row.get(name):
                try:
                    setattr(entry, name, parse(text))
                except ValueError as error:
                    raise BadFile(f"line {line}: the {name} {quote(text)} {error}") from None
        if dated and entry.timestamp is None and entry.commit and math.isfinite(entry.value):
            raise BadFile(
                f"line {line} has no timestamp and others do, so its place in the history is unknown; add one"
            )
        yield entry
