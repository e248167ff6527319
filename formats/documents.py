"""JSON files, read into a format's model."""

import json
import re
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, StrictBool, StrictFloat, StrictInt, TypeAdapter, ValidationError, ValidationInfo

from kernwatch.formats.cells import parse_time
from kernwatch.formats.entries import BadFile, ImportOptions, quote

MAX_JSON_BYTES = 128 << 20
MAX_NESTING = 64

T = TypeVar("T")

# Google Benchmark writes this for a counter of 0/0, and Python reads only the unsigned spelling.
_NEGATIVE_NAN = re.compile(rb'(?<!\\)(": ?)-NaN\b')


def _no_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("is not a number")
    return value


def _run_time(value: object, info: ValidationInfo) -> float | None:
    assert isinstance(info.context, ImportOptions)
    return parse_time(str(value).strip(), info.context.dates) if value else None


def _name(value: object) -> object:
    return "" if value is None else str(value) if isinstance(value, int | float) else value


AnyName = Annotated[str, BeforeValidator(_name)]
"""A script may write a size as a benchmark's name, or fail to find the name."""
AnyValue = StrictBool | StrictInt | StrictFloat | str
"""A `Value` whose length is not yet limited."""
Figure = Annotated[float, BeforeValidator(_no_boolean)]
RunTime = Annotated[float | None, BeforeValidator(_run_time)]


def load(path: Path, *, assigned_to: bytes = b"") -> Any:
    """The document in a file, which may be a script that assigns it to a name."""
    with path.open("rb") as file:
        return parse(file.read(min(path.stat().st_size, MAX_JSON_BYTES + 1)), assigned_to=assigned_to)


def parse(data: bytes, *, assigned_to: bytes = b"") -> Any:
    if len(data) > MAX_JSON_BYTES:
        raise BadFile(f"a JSON file may hold {MAX_JSON_BYTES >> 20} MiB; split it, or bring the history as CSV")
    data = _NEGATIVE_NAN.sub(rb"\1 NaN", data)
    if assigned_to and (assignment := re.search(re.escape(assigned_to) + rb"\s*=", data[:100])):
        data = data[assignment.end() :].rstrip().removesuffix(b";")
    too_deep = BadFile(f"the JSON is nested more than {MAX_NESTING} levels deep, which no results file is")
    try:
        document = json.loads(data)
    except RecursionError:
        raise too_deep from None
    except json.JSONDecodeError as error:
        found = quote(rest) if (rest := error.doc[error.pos : error.pos + 20].strip()) else "the end of the file"
        raise BadFile(
            f"line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}) at {found}; "
            "send the whole file as the tool wrote it, with no other output mixed in"
        ) from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadFile(f"line {line}: not {error.encoding} text; save the file as UTF-8") from None
    except ValueError:
        raise BadFile("the JSON holds a number of thousands of digits, which no measurement has") from None
    level = [document]
    for _ in range(MAX_NESTING + 1):
        level = [node for node in level if isinstance(node, dict | list)]
        if not level:
            return document
        level = [child for node in level for child in (node.values() if isinstance(node, dict) else node)]
    raise too_deep


def validate(shape: TypeAdapter[T], document: object, options: ImportOptions, tool: str) -> T:
    try:
        return shape.validate_python(document, context=options)
    except ValidationError as error:
        problem = error.errors(include_url=False)[0]
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{part[:60]}" for part in problem["loc"]).lstrip(".")
    if problem["type"] == "value_error":
        raise BadFile(f"{place}: {quote(problem['input'])} {problem['ctx']['error']}")
    if problem["type"] == "missing":
        cause = "is missing"
    elif problem["input"] is None:
        cause = "is null"
    elif problem["type"] in ("model_type", "dict_type"):
        cause = "should be an object"
    else:
        cause = f"is {quote(problem['input'])} ({problem['msg']})"
    raise BadFile(f"{place or 'the top level'} {cause}; check that this is {tool}")
