"""From blocks to a change, its interval and a verdict.

Samples from one load of the code share that load's luck (addresses, physical pages), so the unit of evidence is the
block. Everything about a block is drawn at random and alike for both sides, so equal kernels give block estimates that
are symmetric about zero, whatever the noise. That is all that Wilcoxon's signed-rank test assumes, and the change and
its interval are the Hodges-Lehmann ones that belong to that test.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from statistics import NormalDist
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from kernwatch.reports.samples import BlockEstimate

Floats = NDArray[np.float64]

ALPHA = 0.05
"""The chance that an interval misses the truth, and that a whole report of equal kernels carries a flag."""

LOOKS = (8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)
"""The numbers of blocks after which sampling may stop. `ALPHA` is divided among them."""

_FIRST_LOOK = 0.16 * ALPHA  # eight blocks cannot give a p-value under 2/256, which is 0.156 of ALPHA
_LATER_LOOK = (ALPHA - _FIRST_LOOK) / (len(LOOKS) - 1)
_CONFIRMING_BLOCKS = 8
_SPARE_BLOCKS = 2  # so that one disturbed block does not undo an otherwise unanimous flag
_MEAN_LEEWAY = 0.1
"""Means are far noisier than the usual call. Before time is up, this is how closely they must be known to agree."""


@lru_cache(maxsize=64)
def _rank_sum_cdf(n: int) -> Floats:
    chances = np.zeros(n * (n + 1) // 2 + 1)
    chances[0] = 1
    for rank in range(1, n + 1):
        chances[rank:] = chances[rank:] + chances[:-rank]
        chances /= 2
    return np.cumsum(chances)


class _SignedRanks:
    """The test of `(value - change) / scale`, for every change at once. A scale must not depend on its value's sign."""

    def __init__(self, values: Floats, scales: Floats) -> None:
        self._values, self._scales = values, scales
        first, second = np.triu_indices(len(values))
        # The rank sum moves by one where two values' scaled distances from the change cancel.
        crossings = (values[first] * scales[second] + values[second] * scales[first]) / (scales[first] + scales[second])
        self._crossings = np.sort(crossings)

    @property
    def centre(self) -> float:
        return float(np.median(self._crossings))

    def bounds(self, alpha: float) -> tuple[float, float]:
        """Infinite where there are too few values for so much confidence."""
        outside = int(np.searchsorted(_rank_sum_cdf(len(self._values)), alpha / 2, side="right"))
        if outside == 0:
            return -math.inf, math.inf
        return float(self._crossings[outside - 1]), float(self._crossings[-outside])

    def sign(self, alpha: float) -> int:
        low, high = self.bounds(alpha)
        return (low > 0) - (high < 0)

    def since(self, start: int) -> "_SignedRanks":
        return _SignedRanks(self._values[start:], self._scales[start:])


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
    mean_change: float | None = None
    """Set where the verdict is `inconclusive` because the mean time tells another story than the usual call."""


class SequentialTest:
    """Takes one block estimate after another, and says when to stop.

    threshold: as a fraction. share: this comparison's part of the report's allowance for false flags.
    """

    def __init__(self, threshold: float, share: float) -> None:
        self._threshold, self._share = threshold, share / 2  # either of a block's two estimates can raise a flag
        self._blocks: list[BlockEstimate] = []
        self._confirming_from: int | None = None
        self._unspent = ALPHA
        self._overtime_until: int | None = None
        self._held: Estimate | None = None

    @property
    def confirming(self) -> bool:
        """It has looked like a change, so the blocks from now on must come from another process."""
        return self._confirming_from is not None

    @property
    def watching_the_mean(self) -> bool:
        """The usual call has its verdict, and only the mean time is in doubt. Long blocks settle that soonest."""
        return self._held is not None

    def add(self, block: BlockEstimate, out_of_time: bool = False, few_calls: bool = False) -> Estimate | None:
        """The final estimate, or None while more blocks are wanted.

        few_calls: so few have been timed that a slow one in every few dozen could have been missed.
        """
        self._blocks.append(block)
        estimate = self._look_if_due(out_of_time)
        last = len(self._blocks) >= (self._overtime_until or LOOKS[-1]) or (out_of_time and not self._overtime_until)
        self._held = estimate or self._held
        if self._held is None:
            return None
        if self._mean_agrees(self._held, last, few_calls):
            return self._held
        return replace(self._held, verdict="inconclusive", mean_change=math.expm1(self._mean()[0])) if last else None

    def _mean(self) -> tuple[float, float]:
        """The log ratio of the mean times over all blocks, and its standard error.

        Ranks would not do here: most blocks can be without one of a side's rare slow calls.
        """
        _, overall, _, weights = np.array(self._blocks).T
        shares = weights / weights.sum()
        mean = float(shares @ overall)
        return mean, float(np.linalg.norm(shares * (overall - mean) / np.sqrt(1 - shares)))

    def _mean_agrees(self, estimate: Estimate, last: bool, few_calls: bool) -> bool:
        if estimate.uneven or estimate.verdict == "inconclusive":
            return True
        mean, error = self._mean()
        against = {"same": abs(mean) - self._threshold, "faster": mean, "slower": -mean}[estimate.verdict]
        if against > 2.5 * error:
            return False
        if estimate.verdict == "slower":  # a warning need not wait for proof that nothing makes up for it
            return True
        leeway = max(0, _MEAN_LEEWAY - abs(estimate.change))
        if last:
            return against <= (leeway if estimate.verdict == "same" else 0)
        # What the mean has over the usual call may come from one slow call, and is then no surer than its own size.
        return not few_calls and against + 2 * max(error, abs(mean - math.log1p(estimate.change))) <= leeway

    def _look_if_due(self, out_of_time: bool) -> Estimate | None:
        count = len(self._blocks)
        if self._overtime_until is not None:
            return self._look(self._unspent)[0] if count == self._overtime_until else None
        if count == LOOKS[-1]:
            return self._look(self._unspent)[0]
        if out_of_time and count >= LOOKS[0]:
            return self._look_at_the_deadline()
        if count not in LOOKS:
            return None
        estimate, _ = self._look(_FIRST_LOOK if count == LOOKS[0] else _LATER_LOOK)
        return None if estimate.verdict == "inconclusive" else estimate

    def _look_at_the_deadline(self) -> Estimate | None:
        """Takes the allowance of the looks that will not happen, less a part for one more.

        That one is for a suspect, which must outlast the budget, or a slow kernel could never be flagged.
        """
        estimate, suspect = self._look(self._unspent * 2 / 3)
        if estimate.verdict != "inconclusive" or not suspect:
            return estimate
        self._held = None
        unanimous = math.ceil(1 - math.log2(self._unspent * self._share))
        assert self._confirming_from is not None
        fair = max(self._confirming_from + _CONFIRMING_BLOCKS, unanimous + _SPARE_BLOCKS)
        self._overtime_until = min(max(fair, len(self._blocks) + _CONFIRMING_BLOCKS), LOOKS[-1])
        return None

    def _look(self, alpha: float) -> tuple[Estimate, bool]:
        """The estimate so far, and whether it looks like a change."""
        self._unspent -= alpha
        ranks, uneven = self._ranks(alpha)
        change, (low, high) = math.expm1(ranks.centre), ranks.bounds(alpha)
        interval = math.expm1(low), math.expm1(high)
        suspected = ranks.sign(ALPHA) if abs(change) > self._threshold else 0
        strict = alpha * self._share

        verdict: Literal["slower", "faster", "same", "inconclusive"] = "inconclusive"
        if max(map(abs, interval)) <= self._threshold:
            verdict = "same"
        elif suspected and ranks.sign(strict) == suspected == self._confirmed_sign(ranks):
            verdict = "slower" if suspected > 0 else "faster"
        if suspected and not self.confirming:
            self._confirming_from = len(self._blocks)

        error = (high - low) / 2 / _z(alpha)
        detectable = math.expm1(error * (_z(strict) + _z(0.2)))
        return Estimate(verdict, change, interval, detectable, uneven), bool(suspected)

    def _ranks(self, alpha: float) -> tuple[_SignedRanks, bool]:
        """Neighbours slow both sides alike. Slow launches that are clearly one side's own are the finding."""
        quick, overall, doubts, _ = np.array(self._blocks).T
        precise, means = _SignedRanks(quick, doubts), _SignedRanks(overall, np.ones_like(overall))
        (precise_low, precise_high), (means_low, means_high) = precise.bounds(alpha), means.bounds(alpha)
        apart = max(means_low - precise_high, precise_low - means_high)
        uneven = apart > max(self._threshold, abs(precise.centre) / 4)
        return (means if uneven else precise), uneven

    def _confirmed_sign(self, ranks: _SignedRanks) -> int:
        if self._confirming_from is None or len(self._blocks) - self._confirming_from < _CONFIRMING_BLOCKS:
            return 0
        alone = ranks.since(self._confirming_from)
        return alone.sign(ALPHA) if abs(math.expm1(alone.centre)) > self._threshold else 0
