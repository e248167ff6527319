"""How the pipeline asks a caller where its Python code spends its time, once the verdict is in."""

from typing import Annotated

from kernwatch.workers.wire.records import Limits, Name, Record

MAX_LINES = 200


class TraceLines(Record):
    """Of the call that was last arranged, whose memory it then frees."""

    seconds: float


class Line(Record):
    function: Name
    place: Name
    source: Name
    time_ns: Annotated[float, Limits(ge=0, le=1e15)]
    """For one call, while it was traced."""
    calls: Annotated[dict[Name, int], Limits(max_length=8)]


class Lines(Record):
    lines: Annotated[list[Line], Limits(max_length=MAX_LINES)]
    compilations: Annotated[int, Limits(ge=0, le=2**61)]
    """By a library that compiles kernels, in a call that was not the first."""
    allocated: Annotated[int, Limits(ge=0, le=2**61)]
    """The most bytes that it held at once on the host, as far as Python and NumPy know."""
    versions: Annotated[dict[Name, Name], Limits(max_length=MAX_LINES)]
    """Of Python, and of the libraries that are imported."""
