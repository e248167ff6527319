"""One spelling and scale for each kind of unit, so that a series survives a harness changing from ms to µs."""

import re
from functools import lru_cache
from typing import NamedTuple
from unicodedata import normalize

from kernwatch.formats.quantities import PER, PREFIXES, quantity_of

TIME = "ns"

_NANOSECONDS = {
    spelling: scale
    for scale, spellings in {
        1e-3: "ps picosecond",
        1: "ns nsec nano nanosecond",
        1e3: "us μs usec μsec micro microsecond",  # NFKC turns the micro sign into this mu
        1e6: "ms msec milli millisecond",
        1e9: "s sec second",
        60e9: "min minute",
        3600e9: "h hr hour",
    }.items()
    for word in spellings.split()
    for spelling in ([word, word + "s"] if len(word) > 2 else [word])
}
_ONE_RUN = {"op", "operation", "iter", "iteration", "it", "call", "run", "loop"}
_PREFIX = "(?i:([kmgt]i?)?)"
_BYTES = re.compile(_PREFIX + "(?:B|(?i:bytes?))")  # a small b is a bit
_FLOPS = re.compile(_PREFIX + "(?i:flops?)")


class Unit(NamedTuple):
    name: str
    scale: float
    rate: bool = False


@lru_cache(maxsize=1024)
def normalise(written: str) -> Unit:
    """Times become `ns` and rates are per second. Any other unit stays as it is written."""
    written = written.strip()
    top, *rest = PER.split(normalize("NFKC", written).removesuffix("."), maxsplit=1)
    bottom = rest[0].casefold() if rest else None
    if top.casefold() in _NANOSECONDS:
        scale = _NANOSECONDS[top.casefold()]
        return Unit(TIME if bottom is None or bottom in _ONE_RUN else f"{TIME}/{rest[0]}", scale)
    if bottom is None and _FLOPS.fullmatch(top) and top.casefold().endswith("s"):
        bottom = "s"
    if bottom not in _NANOSECONDS:
        return Unit(written, 1, quantity_of(written).is_rate)
    per_second = 1e9 / _NANOSECONDS[bottom]
    for pattern, name in (_BYTES, "GB/s"), (_FLOPS, "GFLOP/s"):
        if match := pattern.fullmatch(top):
            return Unit(name, per_second * PREFIXES[(match[1] or "").casefold()] / 1e9, True)
    return Unit(f"{top}/s", per_second, True)
