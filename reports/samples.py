"""From raw samples to a time, and to one block's estimate of a change. Noise only ever adds time."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_SCATTER = 0.02  # gaps well under this say little, so on a quiet machine all blocks count alike
_DISTURBED = 0.07
"""A launch that is this much slower than the quickest tenth was slowed by more than ordinary scatter."""


def undisturbed_time(samples: Sequence[float], tick: float = 0) -> float:
    """The median of the samples that nothing disturbed. On a quiet machine, that is all of them."""
    times = np.sort(samples)
    return float(np.median(times[times <= times[len(times) // 10] * (1 + _DISTURBED) + 2 * tick]))


class BlockEstimate(NamedTuple):
    """Two log ratios of head's time to base's, and how sure the first is."""

    quick: float
    """From the samples that nothing disturbed. It is precise, but blind to a kernel that is slow only on some calls."""
    overall: float
    """Of the sides' mean times."""
    doubt: float = 1
    """In proportion to the error expected of `quick`. A quick sample far from its next may itself be disturbed."""
    weight: float = 1
    """How much `overall` counts: in proportion to the calls that it is the mean of."""


def block_estimate(base: Sequence[float], head: Sequence[float], tick: float = 0) -> BlockEstimate:
    """Sets the sides' quickest samples against each other, then their second quickest, and so on, so that a disturbed
    launch does not take its neighbour out with it. The disturbed ranks go, then those far from the median ratio. Both
    rules treat the sides alike. Under a coarse timer they would leave only equal readings, so they allow two ticks.
    """
    old, new = np.log(np.sort(base)), np.log(np.sort(head))
    slack = 2.1 * tick / min(min(base), min(head))
    levels, tenth = (old + new) / 2, len(old) // 10
    ratios = (new - old)[levels <= levels[tenth] + _DISTURBED + slack]
    distance = np.abs(ratios - np.median(ratios))
    quick = ratios[distance <= max(3 * float(np.median(distance)), slack)].mean()
    gap = max(slack, *(float(np.ptp(side[tenth : tenth + 2])) for side in (old, new)))
    doubt = (gap + _SCATTER) / math.sqrt(len(old))
    return BlockEstimate(float(quick), math.log(sum(head) / sum(base)), doubt, len(old))


def loads_differ(halves: Sequence[tuple[float, float]]) -> bool:
    """Given an estimate from each half of each block: whether most of the scatter is between loads, not within them."""
    first, second = np.transpose(halves)
    total = first + second
    within, overall = np.median(np.abs(first - second)), np.median(np.abs(total - np.median(total)))
    return bool(within**2 < overall**2 / 2)
