"""How a series stands at the end of a branch."""

import math
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from kernwatch.service.history.alerts.detection import Finding, noise_of
from kernwatch.service.history.series.index import fit, shift_of
from kernwatch.service.history.series.windows import Window
from kernwatch.service.history.tables import Direction, PointStatus

RECENT = 20
NOISE_POINTS = 160


class Head(NamedTuple):
    """The columns of a `SeriesHead`."""

    position: int
    status: PointStatus
    latest: float
    paired: bool
    recent_change: float | None
    recent_verdict: Direction | None
    noise: float | None


def _change(before: float, after: float) -> float | None:
    """The relative change, or None for a change from zero."""
    return (after - before) / abs(before) if before else None if after else 0.0


def head_of(window: Window, values: list[float], findings: Sequence[Finding], higher_is_better: bool) -> Head:
    recent = [reading.position for reading in window.readings[-RECENT - 1 :]]
    links = [link for link in window.links if link.head >= recent[0]]
    flagged = [finding for finding in findings if finding.head > recent[0]]
    unpaired = [finding for finding in flagged if finding.kind == "unpaired"]
    change = None
    if any(link.head > recent[0] for link in links):
        level, _ = fit(recent, links)[-1]
        change = math.expm1(level + sum(finding.shift for finding in unpaired))
    elif unpaired:
        # A step near either end leaves too few points there for a median.
        change = _change(unpaired[0].before or 0, unpaired[-1].after or 0)
    elif len(shown := values[-RECENT - 1 :]) > 1:
        few = min(5, len(shown) // 2)
        change = _change(median(shown[:few]), median(shown[-few:]))
    net = sum(finding.shift for finding in flagged) if change is None or not unpaired else shift_of(change)
    verdict: Direction | None = None
    if flagged and abs(net) > max(finding.threshold for finding in flagged):
        verdict = "slower" if (net > 0) != higher_is_better else "faster"
    return Head(
        position=recent[-1],
        status=window.readings[-1].status,
        latest=values[-1],
        paired=bool(links),
        recent_change=change if change is not None and math.isfinite(change) else None,
        recent_verdict=verdict,
        noise=noise_of(values[-NOISE_POINTS:]),
    )
