"""Finds a series' steps and creep, and which of them were later undone.

A "link" is a paired comparison of two commits. A "position" is a commit's place in the history, and a "shift" is a
change as a log ratio.
"""

import math
from bisect import bisect_left, bisect_right, insort
from collections.abc import Collection, Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from kernwatch.reports.steps import find_steps
from kernwatch.service.history.series.index import PairedChange, shift_of
from kernwatch.service.history.tables import AlertKind

DEFAULT_THRESHOLD = 0.01
# A change that no single verdict supports must exceed its threshold by this many standard errors.
Z_CREEP = 3.0
# Two measurements of one change can differ by this fraction of it, beyond their intervals, because code and memory land
# differently.
REPEATABILITY = 0.2
# A large change can differ by more: it moves the kernel's bottleneck, so its size depends on the machine's load.
LARGE_REPEATABILITY = 0.5
# Commits at either end of a creep are left out of its range if they add less than this fraction of it.
NO_PART = 0.05
# A step counts as undone once only this fraction of it remains.
REMNANT = 0.1
MIN_POINTS_FOR_NOISE = 8
# 80% of normal values lie within this many standard deviations. A median would be zero for coarsely rounded values.
Z80 = 1.2816


class Finding(NamedTuple):
    """A change that happened after position `base`, and no later than `head`."""

    kind: AlertKind
    base: int
    head: int
    shift: float
    """The log of the value after over the value before."""
    variance: float
    threshold: float
    job_id: int | None = None
    before: float | None = None
    after: float | None = None
    """With `before`, the levels of an unpaired step."""


_HEAD = attrgetter("head")


def _decisive(links: Iterable[PairedChange]) -> list[PairedChange]:
    """For each pair of commits, the latest link that reached a verdict, if any did.

    Inner links come before outer ones.
    """
    chosen: dict[tuple[int, int], PairedChange] = {}
    for link in sorted(links, key=lambda link: (link.verdict != "inconclusive", link.job_id or 0)):
        chosen[link.base, link.head] = link
    return sorted(chosen.values(), key=lambda link: (link.head, -link.base))


def _route(link: PairedChange, onward: dict[int, list[PairedChange]]) -> list[PairedChange]:
    """Shorter links that lead all the way from its base to its head, the shortest preferred; empty if none do."""
    arrivals: dict[int, PairedChange] = {}
    open_ends = [step for step in reversed(onward[link.base]) if step is not link]
    while open_ends and link.head not in arrivals:
        step = open_ends.pop()
        if step.head not in arrivals:
            arrivals[step.head] = step
            open_ends += reversed(onward.get(step.head, ()))
    route = [arrivals[link.head]] if link.head in arrivals else []
    while route and route[-1].base != link.base:
        route.append(arrivals[route[-1].base])
    return route[::-1]


def _quiet(route: Sequence[PairedChange], shift: float) -> int:
    """How many links at the start of a route clearly had no part in `shift`."""
    level = variance = 0.0
    for count, step in enumerate(route):
        level, variance = level + step.shift, variance + step.variance
        if step.verdict != "same" or abs(level) + 2 * math.sqrt(variance) > NO_PART * abs(shift):
            return count
    return 0


def _cleared(link: PairedChange, shift: float, inside: Sequence[Finding], onward: dict[int, list[PairedChange]]) -> int:
    """The furthest position that shorter links reach from the link's base without showing the unexplained `shift`."""
    levels = {link.base: 0.0}
    open_ends = [link.base]
    while open_ends:
        for step in onward.get(open_ends.pop(), ()):
            if step.head not in levels and step.head < link.head and step.verdict != "inconclusive":
                levels[step.head] = levels[step.base] + step.shift
                open_ends.append(step.head)
    return max(
        position
        for position, level in levels.items()
        if abs(level - sum(finding.shift for finding in inside if finding.head <= position)) <= abs(shift) / 3
    )


def _locate(
    link: PairedChange, shift: float, inside: Sequence[Finding], onward: dict[int, list[PairedChange]]
) -> tuple[AlertKind, int, int]:
    """Where within a link its unexplained `shift` lies."""
    route = _route(link, onward)
    if not route:
        return "paired", _cleared(link, shift, inside, onward), link.head
    crept = max((finding.head for finding in inside if finding.kind == "creep"), default=link.base)
    route = [step for step in route if step.head > crept] or route
    route = route[_quiet(route, shift) :]
    route = route[: len(route) - _quiet(route[::-1], shift)]
    # If only one inconclusive link remains, the longer link has confirmed its change.
    alone = len(route) == 1 and route[0].verdict == "inconclusive"
    return "paired" if alone else "creep", route[0].base, route[-1].head


def _unrepeatable(shift: float) -> float:
    return abs(shift) * min(max(abs(shift), REPEATABILITY), LARGE_REPEATABILITY)


def paired_findings(links: Iterable[PairedChange], settled: Collection[int] = ()) -> list[Finding]:
    """Blames each change on the shortest link that shows it.

    A long link may show more than the findings inside it explain. If shorter links cover its whole span, the rest is
    creep. Otherwise it is a step among commits not yet measured. Successive creep merges into one finding, except past
    a position in `settled`.
    """
    found: list[Finding] = []
    onward: dict[int, list[PairedChange]] = {}
    for link in _decisive(links):
        onward.setdefault(link.base, []).append(link)
        inside = found[bisect_right(found, link.base, key=_HEAD) :]
        # With a finding partly inside, there is no telling how much of it this link has seen.
        if not (link.verdict in ("slower", "faster") or inside) or any(each.base < link.base for each in inside):
            continue
        shift = link.shift - sum(finding.shift for finding in inside)
        variance = link.variance + sum(finding.variance for finding in inside)
        slack = Z_CREEP * math.sqrt(variance) + sum(_unrepeatable(finding.shift) for finding in inside)
        if inside and abs(shift) <= link.threshold + slack:
            continue
        kind, base, head = _locate(link, shift, inside, onward)
        last = inside[-1] if inside else None
        if last and last.kind == kind == "creep" and last.shift * shift > 0 and last.head not in settled:
            found.pop()
            base, shift, variance = last.base, shift + last.shift, variance - last.variance
        insort(found, Finding(kind, base, head, shift, variance, link.threshold, link.job_id), key=_HEAD)
    return found


def noise_of(values: Sequence[float]) -> float | None:
    """The standard deviation of the log ratio of two neighbouring values, leaving out steps and spikes.

    It errs high for a short series, whose noise is itself uncertain.
    """
    levels = np.abs(np.asarray(values, float))
    levels = levels[levels > 0]
    if len(levels) < MIN_POINTS_FOR_NOISE:
        return None
    moves = np.sort(np.abs(np.diff(np.log(levels))))
    return float(moves[len(moves) * 4 // 5]) / Z80 * (1 + 2 / math.sqrt(len(moves)))


def unpaired_findings(positions: Sequence[int], values: Sequence[float]) -> list[Finding]:
    """The change points in values that were each measured alone, under one driver, compiler and workload."""
    steps = find_steps(values, threshold=DEFAULT_THRESHOLD)
    if not steps:
        return []
    point_variance = (noise_of(values) or 0) ** 2 / 2
    bounds = [0, *(step.index for step in steps), len(values)]
    return [
        Finding(
            "unpaired",
            base=positions[step.earliest - 1],
            head=positions[step.latest],
            shift=shift_of(step.change),
            # A level is a median, whose variance is π/2 times that of a mean.
            variance=point_variance * math.pi / 2 * (1 / (step.index - start) + 1 / (end - step.index)),
            threshold=DEFAULT_THRESHOLD,
            before=step.before,
            after=step.after,
        )
        for start, step, end in zip(bounds, steps, bounds[2:], strict=False)
    ]


def distance(one: int, other: int, positions: Sequence[int]) -> int:
    """How many points of the series lie between two positions."""
    return abs(bisect_left(positions, one) - bisect_left(positions, other))


def _left_by_levels(step: Finding, later: Finding, left: float) -> float:
    """How much of a step remains. Log ratios do not add up across a level of zero, so there the levels are used."""
    if step.before is None or step.after is None or later.after is None or min(step.before, step.after) > 0:
        return left
    return step.shift * (later.after - step.before) / (step.after - step.before)


def undone(findings: Sequence[Finding], higher_is_better: bool) -> dict[int, int]:
    """The findings that need no attention, as {index: index of the finding that ended it}. Takes them oldest first.

    Those are steps that were later undone, and improvements that only undid a regression.
    """
    ended: dict[int, int] = {}
    for first, step in enumerate(findings):
        left, variance = step.shift, step.variance
        for last in range(first + 1, len(findings)):
            left += findings[last].shift
            variance += findings[last].variance
            left = _left_by_levels(step, findings[last], left)
            allowed = max(step.threshold, REMNANT * abs(step.shift), 2 * math.sqrt(variance))
            allowed = min(allowed, abs(step.shift) / 2)
            if left * math.copysign(1, step.shift) <= allowed:
                ended[first] = last
                if (step.shift > 0) != higher_is_better and abs(left) <= allowed:
                    ended.setdefault(last, last)
                break
    return ended
