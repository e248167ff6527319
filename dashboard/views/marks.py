"""How each status, verdict and state looks. Colour is never alone: a mark also has a sign and a word."""

import re
from typing import NamedTuple

from kernwatch.reports.models import Result


class Mark(NamedTuple):
    tone: str
    """A class and a colour of the style sheet."""
    sign: str
    word: str


_LOOKS = {
    ("slower", "▲"): ["slower", "bad"],
    ("faster", "▼"): ["faster"],
    ("failed", "✕"): ["wrong", "build_failed", "crashed", "timed_out", "failed", "failing", "offline"],
    ("unsure", "?"): ["inconclusive", "mixed", "unclear", "ambiguous", "unconfirmed"],
    ("unsure", "≠"): ["workload_changed"],
    ("unsure", "!"): ["open", "nothing measured", "draining", "drained"],
    ("active", "+"): ["added"],
    ("active", "●"): ["running", "busy"],
    ("active", "✓"): ["acknowledged"],
    ("faster", "✓"): ["done", "online", "worked", "fixed", "found"],
    ("same", "✓"): ["ok", "closed", "good"],
    ("same", "="): ["same", "identical"],
    ("same", "○"): ["queued", "baseline"],
}
_MARKS = {name: Mark(tone, sign, name.replace("_", " ")) for (tone, sign), names in _LOOKS.items() for name in names}
_HASH = re.compile("[0-9a-f]{40,64}")


def mark(name: str) -> Mark:
    return _MARKS.get(name) or Mark("same", "–", name.replace("_", " "))


def result_mark(result: Result, base: object) -> Mark:
    """`base` is the report's base commit, if it has one."""
    if result.status not in ("ok", None):
        return mark(result.status or "")
    if result.verdict == "same" and result.identical:
        return mark("identical")
    if result.verdict:
        return mark(result.verdict)
    if base and result.recovered:
        return mark("fixed")
    return mark("not compared" if base or result.base_status else "baseline")


def short_commit(name: str) -> str:
    """A hash's first digits. Any other name, as an import may give a commit, stays whole."""
    return name[:10] if _HASH.fullmatch(name) else name


def strength(change: float) -> str:
    """How deep a cell's colour is."""
    return "strongest" if abs(change) >= 0.2 else "strong" if abs(change) >= 0.05 else ""
