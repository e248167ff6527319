"""From raw samples to a time, and to one block's estimate of a change. Noise only ever adds time."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_SCATTER = 0.02  # added to every block's gap, so that on a quiet machine all blocks weigh about the same
_DISTURBED = 0.07
"""A sample this much slower than the 10th percentile counts as disturbed, and not as ordinary scatter."""


def undisturbed_time(samples: Sequence[float], tick: float = 0) -> float:
    """The median of the samples that nothing disturbed. On a quiet machine, that is all of them."""
    times = np.sort(samples)
    return float(np.median(times[times <= times[len(times) // 10] * (1 + _DISTURBED) + 2 * tick]))


class BlockEstimate(NamedTuple):
    """Two log ratios of head's time to base's, and how sure the first is."""

    quick: float
    """From the undisturbed samples. Precise, but it misses a kernel that is slow on only some calls."""
    overall: float
    """Of the sides' mean times."""
    doubt: float = 1
    """Proportional to the expected error of `quick`. It grows if the quick samples are few or far apart."""
    weight: float = 1
    """The weight of `overall`: the number of samples in each mean."""


def block_estimate(base: Sequence[float], head: Sequence[float], tick: float = 0) -> BlockEstimate:
    """Pairs the sides' samples by rank: quickest with quickest, second with second, and so on.

    Pairing in time order would lose a good sample with each disturbed one. Pairs that are much slower than the quickest
    are dropped, then pairs far from the median ratio. Both rules treat the sides alike. Both allow two ticks of slack,
    or a coarse timer would leave only equal readings.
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
    """Whether blocks differ more between them than within them. Takes an estimate from each half of each block."""
    first, second = np.transpose(halves)
    total = first + second
    within, overall = np.median(np.abs(first - second)), np.median(np.abs(total - np.median(total)))
    return bool(within**2 < overall**2 / 2)
