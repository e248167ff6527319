"""A verdict on two runs that were not interleaved.

Their samples show the noise within each run, and nothing of what changed on the machine between them. So a change
counts only if its whole interval lies past the threshold.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np

from kernwatch.reports.statistics import ALPHA

UNPAIRED = (
    "Unpaired, and so weaker than `kernwatch compare`: these runs were not interleaved, "
    "so whatever changed on the machine between them shows as a change."
)

_MOST_SAMPLES = 300  # every pair of them is compared


class Judgement(NamedTuple):
    verdict: Literal["slower", "faster", "same", "inconclusive"]
    change: float
    interval: tuple[float, float] | None
    """None with fewer than about four samples a side."""


def judge(base: Sequence[float], head: Sequence[float], threshold: float) -> Judgement:
    """The Hodges-Lehmann shift between the logarithms of two sets of positive times, with a Mann-Whitney interval."""
    old, new = (np.log(side[:: math.ceil(len(side) / _MOST_SAMPLES)]) for side in (base, head))
    changes = np.expm1(np.sort(np.subtract.outer(new, old), axis=None))
    change = math.expm1(float(np.median(np.log1p(changes.clip(-1 + 1e-15)))))
    spread = math.sqrt(changes.size * (len(old) + len(new) + 1) / 12)
    outside = math.floor(changes.size / 2 + NormalDist().inv_cdf(ALPHA / 2) * spread)
    if outside < 1:
        # Nothing shows the noise, so it is taken to be as large as the threshold.
        low, high, interval = change - threshold, change + threshold, None
        same = abs(change) <= threshold
    else:
        interval = low, high = float(changes[outside - 1]), float(changes[-outside])
        same = max(-low, high) <= threshold
    if low > threshold or high < -threshold:
        return Judgement("slower" if change > 0 else "faster", change, interval)
    return Judgement("same" if same else "inconclusive", change, interval)
