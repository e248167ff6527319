"""Figures in any program's printed output, found by a regular expression."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from kernwatch.formats import cells
from kernwatch.formats.entries import BadFile, quote
from kernwatch.formats.namesakes import Namesakes
from kernwatch.formats.units import Unit, normalise
from kernwatch.reports.terms import without_colours

_DIGITS = re.compile(r"(?:\.(\d*))?(?:[eE]([-+]?\d+))?$")


class Figure(NamedTuple):
    name: str
    value: float
    """Scaled to `unit.name`. NaN where the program said that there is none."""
    step: float
    """What the last printed digit is worth."""
    unit: Unit


def find_figures(text: str, pattern: str) -> Iterator[Figure]:
    """`^` and `$` match at each line. Colours and trailing spaces go first, and a repeated name gets a number."""
    text = without_colours(text).removeprefix("\ufeff")
    text = "\n".join(line.rstrip() for line in text.splitlines())
    namesakes = Namesakes()
    for match in re.finditer(pattern, text, re.MULTILINE):
        name, value, written = ((match[group] or "").strip() for group in ("name", "value", "unit"))
        try:
            number, unit = _read(name, value, written)
        except ValueError as error:
            line = text.count("\n", 0, match.start()) + 1
            raise BadFile(f"line {line}, {quote(match[0].strip())}: {error}") from None
        decimals, exponent = next(_DIGITS.finditer(value)).groups()
        step = float(f"1e{exponent or 0}") * 10.0 ** -len(decimals or "") if math.isfinite(number) else 0
        yield Figure(namesakes.name(name, match.start()), number * unit.scale, step * unit.scale, unit)


def _read(name: str, value: str, unit: str) -> tuple[float, Unit]:
    if not name or not unit:
        raise ValueError(f"the pattern found no {'unit' if name else 'name'}")
    try:
        return cells.parse_number(value, "point"), normalise(unit)
    except ValueError:
        raise ValueError(f"the value {quote(value)} is not a number with a decimal point") from None
