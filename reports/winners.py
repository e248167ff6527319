"""A search's winners in words, and as a C header."""

import json
import re
from collections.abc import Iterator, Sequence

from kernwatch.reports.models import Value, Values, Winner, label
from kernwatch.reports.units import format_change, format_interval, format_time

_TIES_NAMED = 4
_AXES_NAMED = 5
_AXIS_MATTERS = 0.03  # less is within the scatter of a search's short timings


def differences(variant: Values, other: Values) -> str:
    return label({name: value for name, value in variant.items() if other.get(name) != value})


def gain(winner: Winner) -> str:
    if winner.verdict == "faster" and winner.change is not None:
        return f"{format_change(winner.change)} against the baseline variant ({format_interval(winner.interval)})"
    if winner.base_variant is None:
        return "no other variant was shown to be faster than this one"
    return "the baseline variant does not work, so no gain was measured"


def axes_that_matter(winner: Winner) -> dict[str, float]:
    return {axis: cost for axis, cost in winner.axis_costs.items() if cost >= _AXIS_MATTERS}


def findings(winner: Winner) -> Iterator[tuple[str, str]]:
    """The lines that describe a winner, each as a label and its text."""
    yield "winner", label(winner.variant) or "default"
    yield "time", f"{format_time(winner.time_ns)}; {gain(winner)}"
    ties = [differences(tie, winner.variant) for tie in winner.ties]
    more = f"; and {len(ties) - _TIES_NAMED} more" * (len(ties) > _TIES_NAMED)
    yield "ties", f"the same but for {'; '.join(ties[:_TIES_NAMED])}{more}" if ties else "none"
    yield "tried", f"{winner.evaluations:,} of {winner.legal:,} variants"
    if axes := list(axes_that_matter(winner).items())[:_AXES_NAMED]:
        yield "matters", ", ".join(f"{axis} ({cost:+.0%})" for axis, cost in axes)
    if (overall := winner.overall) and overall.variant == winner.variant:
        yield "all cases", "the winner is also the best single variant"
    elif overall:
        loss = f"{format_change(overall.change)} here ({format_interval(overall.interval)})"
        yield "all cases", f"{label(overall.variant)} is the best single variant: {loss}"


def _identifier(text: str) -> str:
    return re.sub(r"[^A-Z0-9]+", "_", text.upper()).strip("_")


def _literal(value: Value) -> str:
    """A word stays a word, as in a kernel's `defines`. Other text is quoted, so that it cannot become code."""
    if isinstance(value, str):
        return value if re.fullmatch(r"[\w.+-]+", value, re.ASCII) else json.dumps(value).replace("?", r"\?")
    return str(int(value) if isinstance(value, bool) else value)


def c_header(winners: Sequence[Winner]) -> str:
    """A define for each axis. Where there are several winners, each name starts with what tells its winner apart."""
    sections: dict[tuple[str, ...], Values] = {}
    for one in winners:
        sections[one.benchmark, one.backend or "", one.device, label(one.case)] = one.variant
        if one.overall:
            sections[one.benchmark, one.backend or "", one.device, ""] = one.overall.variant
    telling = [len(set(column)) > 1 for column in zip(*sections, strict=True)]
    lines, taken = ["/* The best variants that `kernwatch tune` found. */", "#pragma once"], set()
    for where, variant in sections.items():
        title = re.sub(r"[^\w =,.:()@+-]", " ", f"{where[0]} on {where[1]}: {where[2]}, {where[3] or 'all cases'}")
        lines += ["", f"/* {title} */"]
        prefix = [part for part, tells in zip(where, telling, strict=True) if tells]
        for axis, value in variant.items():
            name = _identifier(" ".join([*prefix, axis]))
            name = name if name[:1].isalpha() else f"TUNED_{name}"
            while name in taken:  # such as for n=1.5 and n=1_5
                name += "_"
            taken.add(name)
            lines.append(f"#define {name} {_literal(value)}")
    return "\n".join(lines) + "\n"
