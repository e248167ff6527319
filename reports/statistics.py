"""From paired samples to a change, its interval and a verdict.

Samples from one load of the code share that load's luck (addresses, physical pages), so the unit of evidence is the
block. Everything about a block is drawn at random and alike for both sides, so equal kernels give block estimates that
are symmetric about zero, whatever the noise. That is all that Wilcoxon's signed-rank test assumes, and the change and
its interval are the Hodges-Lehmann ones that belong to that test.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

ALPHA = 0.05
"""The chance that an interval misses the truth, and that a whole report of equal kernels carries a flag."""

LOOKS = (8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)
"""The numbers of blocks after which sampling may stop. `ALPHA` is divided among them."""

_FIRST_LOOK_SHARE = 0.16  # eight blocks cannot give a p-value under 2/256, which is 0.156 of ALPHA
_CONFIRMING_BLOCKS = 8
_QUIET = 0.01  # so that on a quiet machine every pair counts
_DISTURBED = 0.1  # 5% on each side, or 10% on one


def undisturbed_level(levels: Sequence[float] | Floats) -> float:
    """A pair's level is the sum of its log times. Above this one, it was slowed by more than ordinary scatter."""
    return float(np.sort(levels)[len(levels) // 10]) + _DISTURBED


class BlockEstimate(NamedTuple):
    """Two log ratios of head's time to base's."""

    quick: float
    """From the pairs that nothing disturbed. It is precise, but blind to a kernel that is slow only on some calls."""
    overall: float
    """Of the sides' mean times."""


def block_estimate(base: Sequence[float], head: Sequence[float], tick: float = 0) -> BlockEstimate:
    """Noise only ever adds time, so the slower pairs go first, then those far from the median ratio. Both
    rules treat the sides alike. Under a coarse timer they would leave only equal readings, so they allow two ticks.
    """
    old, new = np.log(np.asarray(base, float)), np.log(np.asarray(head, float))
    slack = 2.1 * tick / min(min(base), min(head))
    levels = old + new
    ratios = (new - old)[levels <= min(float(np.median(levels)) + _QUIET, undisturbed_level(levels)) + slack]
    distance = np.abs(ratios - np.median(ratios))
    quick = ratios[distance <= max(3 * float(np.median(distance)), slack)].mean()
    return BlockEstimate(float(quick), math.log(sum(head) / sum(base)))


@lru_cache(maxsize=64)
def _rank_sum_cdf(n: int) -> Floats:
    chances = np.zeros(n * (n + 1) // 2 + 1)
    chances[0] = 1
    for rank in range(1, n + 1):
        chances[rank:] = chances[rank:] + chances[:-rank]
        chances /= 2
    return np.cumsum(chances)


def _walsh_averages(blocks: Sequence[float]) -> Floats:
    values = np.asarray(blocks, float)
    first, second = np.triu_indices(len(values))
    return np.sort((values[first] + values[second]) / 2)


def _bounds(blocks: Sequence[float], alpha: float) -> tuple[float, float]:
    """Infinite where there are too few blocks for so much confidence."""
    outside = int(np.searchsorted(_rank_sum_cdf(len(blocks)), alpha / 2, side="right"))
    if outside == 0:
        return -math.inf, math.inf
    averages = _walsh_averages(blocks)
    return float(averages[outside - 1]), float(averages[-outside])


def _look_alpha(blocks: int) -> float:
    return ALPHA * (_FIRST_LOOK_SHARE if blocks <= LOOKS[0] else (1 - _FIRST_LOOK_SHARE) / (len(LOOKS) - 1))


def _sign(bounds: tuple[float, float]) -> int:
    return (bounds[0] > 0) - (bounds[1] < 0)


def _z(alpha: float) -> float:
    return -NormalDist().inv_cdf(alpha / 2)


@dataclass(frozen=True)
class Estimate:
    verdict: Literal["slower", "faster", "same", "inconclusive"]
    change: float
    interval: tuple[float, float]
    detectable: float
    """The change that noise of this size would let through nine times in ten."""
    uneven: bool
    """One side is slow on only some calls, so this is the change in mean time."""


class SequentialTest:
    """Takes one block estimate after another, and says when to stop.

    threshold: as a fraction. share: this comparison's part of the report's allowance for false flags.
    """

    def __init__(self, threshold: float, share: float) -> None:
        self._threshold, self._share = threshold, share / 2  # either of a block's two estimates can raise a flag
        self._blocks: list[BlockEstimate] = []
        self._confirming_from: int | None = None
        self._overtime = False

    @property
    def confirming(self) -> bool:
        """It has looked like a change, so the blocks from now on must come from another process."""
        return self._confirming_from is not None

    def add(self, block: BlockEstimate, out_of_time: bool = False) -> Estimate | None:
        """The final estimate, or None while more blocks are wanted."""
        self._blocks.append(block)
        count = len(self._blocks)
        # The look at the end of the budget takes the place, and the allowance, of those that will not happen.
        last_look = out_of_time and count > LOOKS[0] and not self._overtime
        if count not in LOOKS and not last_look:
            return None

        estimate, suspect = self._estimate()
        if estimate.verdict != "inconclusive" or count == LOOKS[-1]:
            return estimate
        if suspect and self._confirming_from is None:
            self._confirming_from = count
        if not out_of_time:
            return None
        # A suspect outlasts the budget until it has had a fair chance, or a slow kernel could never be flagged.
        self._overtime = True
        unanimous = 1 - math.log2(_look_alpha(LOOKS[-1]) * self._share)
        fair = max((self._confirming_from or 0) + _CONFIRMING_BLOCKS, unanimous + 6)
        return None if suspect and count < fair else estimate

    def _estimate(self) -> tuple[Estimate, bool]:
        alpha = _look_alpha(len(self._blocks))
        quick, overall = zip(*self._blocks, strict=True)
        # Neighbours slow both sides alike. Where the slow launches are clearly one side's own, they are the finding.
        (quick_low, quick_high), (overall_low, overall_high) = _bounds(quick, alpha), _bounds(overall, alpha)
        apart = max(overall_low - quick_high, quick_low - overall_high)
        uneven = apart > max(self._threshold, abs(float(np.median(quick))) / 4)
        blocks = overall if uneven else quick
        change = math.expm1(float(np.median(_walsh_averages(blocks))))
        bounds = _bounds(blocks, alpha)
        low, high = map(math.expm1, bounds)
        sign = _sign(bounds) if abs(change) > self._threshold else 0
        confirming = blocks[self._confirming_from :] if self.confirming else ()

        strict = alpha * self._share
        verdict: Literal["slower", "faster", "same", "inconclusive"] = "inconclusive"
        if -self._threshold <= low and high <= self._threshold:
            verdict = "same"
        elif (
            sign
            and len(confirming) >= _CONFIRMING_BLOCKS
            and _sign(_bounds(blocks, strict)) == sign == _sign(_bounds(confirming, ALPHA))
        ):
            verdict = "slower" if sign > 0 else "faster"

        error = (bounds[1] - bounds[0]) / 2 / _z(alpha)
        detectable = math.expm1(error * (_z(strict) + _z(0.2)))
        return Estimate(verdict, change, (low, high), detectable, uneven), bool(sign)
