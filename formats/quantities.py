"""What a unit measures, however it is spelt and scaled: `MiB` and `kilobytes` are one quantity."""

import re
from functools import lru_cache
from typing import NamedTuple
from unicodedata import normalize

PER = re.compile(r"\s*/\s*|[\s_-]per[\s_-]", re.IGNORECASE)
PREFIXES = {"": 1.0} | {
    spelling: scale
    for power, word in enumerate(["kilo", "mega", "giga", "tera", "peta", "exa"], 1)
    for spellings, scale in [((word, word[0]), 1e3**power), ((f"{word[:2]}bi", f"{word[0]}i"), 1024.0**power)]
    for spelling in spellings
}

_SYNONYMS = {
    word: words.split()[0]
    for words in (
        "op operation iter iteration it call run loop",
        "byte b",
        "s sec second",
        "req request",
        "tok token",
        "elem element",
        "img image",
        "msg message",
        "tx txn transaction",
        "alloc allocation",
        "instr instruction inst",
        "% percent pct",
        "query querie",
        "bit",
        "flop",
        "mac",
        "item",
        "row",
        "cycle",
        "sample",
        "pixel px",
    )
    for word in words.split()
}
# Rates that are written as one word, and what each counts in a second. Any of them may have a prefix.
_RATES = {
    **{"ops": "op", "hz": "op", "flops": "flop", "bps": "bit", "fps": "frame", "qps": "query", "rps": "req"},
    **{name: name for name in ("tps", "iops", "ips", "pps", "nps", "sps", "wps", "eps", "ups", "lups", "teps")},
    **{name: name for name in ("rpm", "qpm", "tpm", "opm", "wpm", "baud")},
}
_EFFICIENCIES = {"ipc", "speedup", "throughput", "bandwidth"}
# Work per one of these is a rate too.
_COSTS = {"s", "cycle", "clock", "clk", "tick", "day", "w", "watt", "j", "joule"}
_TIMES = {"ns", "cycle", "s"}
_BIT = re.compile(r"[KMGTPE]i?b")


class Quantity(NamedTuple):
    parts: tuple[str, ...]
    """What is counted, then each thing that it is divided by."""
    scale: float

    @property
    def is_rate(self) -> bool:
        top, *bottom = self.parts
        return top.casefold() in _EFFICIENCIES or (top not in _TIMES and not _COSTS.isdisjoint(bottom))


def _part(written: str) -> Quantity:
    if _BIT.fullmatch(written):
        return Quantity(("bit",), PREFIXES[written[:-1].lower()])
    word = written.casefold().replace(" ", "")
    for prefix in sorted(PREFIXES, key=len):
        stem = word.removeprefix(prefix)
        if stem in _RATES:
            return Quantity(("byte" if written.endswith("Bps") else _RATES[stem], "s"), PREFIXES[prefix])
        known = _SYNONYMS.get(stem) or _SYNONYMS.get(stem.removesuffix("s"))
        if known and not (prefix and known == "s"):
            return Quantity((known,), PREFIXES[prefix])
    # A short word is a symbol, whose case matters: mW is not MW.
    return Quantity((written if len(word) <= 3 else word.removesuffix("s"),), 1)


@lru_cache(maxsize=1024)
def quantity_of(unit: str) -> Quantity:
    """Of a unit that `normalise` gave, in which times are nanoseconds and rates are per second."""
    top, *bottom = map(_part, PER.split(normalize("NFKC", unit).strip()))
    parts, scale = list(top.parts[:1] if bottom and _counts(top, bottom) else top.parts), top.scale
    for each in bottom:
        parts.append(each.parts[0].casefold())
        scale /= each.scale
    return Quantity(("ns",) if parts == ["ns", "op"] else tuple(parts), scale)


def _counts(top: Quantity, bottom: list[Quantity]) -> bool:
    """Whether `ops` or `flops` is a plural, as in `ops/s` and `flops/byte`, and no rate in itself."""
    return top.parts[0] in ("op", "flop") and bottom[0].parts[0].casefold() not in ("w", "watt")


def conversion(unit: str, target: str) -> float | None:
    """What a value in `unit` is multiplied by to be in `target`. None if they measure different things."""
    one, other = quantity_of(unit), quantity_of(target)
    return one.scale / other.scale if one.parts == other.parts else None
