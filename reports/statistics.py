"""The sequential test that turns blocks into a change, its confidence interval and a verdict.

Samples from one load of the code share a bias (addresses, physical pages), so the unit of evidence is the block, not
the sample. Each block is randomised alike for both sides, so for equal kernels the blocks' log ratios are symmetric
about zero under any noise. Wilcoxon's signed-rank test assumes nothing more. The change and its interval are the
Hodges-Lehmann estimates that go with that test.

A "look" is one run of the test on the blocks so far. Each look spends a part of `ALPHA` (alpha spending).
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
"""The chance that an interval misses the true change, and that a whole report of equal kernels has a false flag."""

LOOKS = (8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)
"""The numbers of blocks after which sampling may stop. `ALPHA` is divided among them."""

_FIRST_LOOK = 0.16 * ALPHA  # eight blocks cannot give a p-value under 2/256, which is 0.156 of ALPHA
_LATER_LOOK = (ALPHA - _FIRST_LOOK) / (len(LOOKS) - 1)
_CONFIRMING_BLOCKS = 8
_SPARE_BLOCKS = 2  # so that one disturbed block does not undo an otherwise unanimous flag
_MEAN_LEEWAY = 0.1
"""To stop early, the mean time must be known to agree this closely. Loose, because means are noisy."""


@lru_cache(maxsize=64)
def _rank_sum_cdf(n: int) -> Floats:
    """The exact null distribution of Wilcoxon's rank sum for `n` values."""
    chances = np.zeros(n * (n + 1) // 2 + 1)
    chances[0] = 1
    for rank in range(1, n + 1):
        chances[rank:] = chances[rank:] + chances[:-rank]
        chances /= 2
    return np.cumsum(chances)


class _SignedRanks:
    """The signed-rank test of `(value - change) / scale`, inverted to give a confidence interval for `change`.

    A larger scale gives a value less weight. For the test to hold, a scale must not depend on its value's sign.
    """

    def __init__(self, values: Floats, scales: Floats) -> None:
        self._values, self._scales = values, scales
        first, second = np.triu_indices(len(values))
        # Weighted Walsh averages: the rank sum changes by one each time `change` crosses one of these.
        crossings = (values[first] * scales[second] + values[second] * scales[first]) / (scales[first] + scales[second])
        self._crossings = np.sort(crossings)

    @property
    def centre(self) -> float:
        return float(np.median(self._crossings))

    def bounds(self, alpha: float) -> tuple[float, float]:
        """The confidence interval. It is infinite if there are too few values for this `alpha`."""
        outside = int(np.searchsorted(_rank_sum_cdf(len(self._values)), alpha / 2, side="right"))
        if outside == 0:
            return -math.inf, math.inf
        return float(self._crossings[outside - 1]), float(self._crossings[-outside])

    def sign(self, alpha: float) -> int:
        """1 or -1 if the interval excludes zero, otherwise 0."""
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
    """The smallest change that would be found nine times in ten, at this level of noise."""
    uneven: bool
    """One side is slow on only some calls, so this is the change in mean time."""
    mean_change: float | None = None
    """Set if the verdict is `inconclusive` because the mean time disagrees with the typical call's."""


class SequentialTest:
    """Takes one block's estimate after another, and says when to stop.

    threshold: the smallest change that counts, as a fraction.
    share: this comparison's fraction of `ALPHA` for flags, which is divided over the whole report (Bonferroni).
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
        """A look has suspected a change, so further blocks must come from a fresh process."""
        return self._confirming_from is not None

    @property
    def watching_the_mean(self) -> bool:
        """The typical call has a verdict, and only the mean time is still in doubt. Long blocks settle that soonest."""
        return self._held is not None

    def add(self, block: BlockEstimate, out_of_time: bool = False, few_calls: bool = False) -> Estimate | None:
        """The final estimate, or None while more blocks are needed.

        few_calls: so few calls have been timed that an occasional slow one could have been missed.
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

        A rank test would miss rare slow calls, because most blocks contain none.
        """
        _, overall, _, weights = np.array(self._blocks).T
        shares = weights / weights.sum()
        mean = float(shares @ overall)
        return mean, float(np.linalg.norm(shares * (overall - mean) / np.sqrt(1 - shares)))

    def _mean_agrees(self, estimate: Estimate, last: bool, few_calls: bool) -> bool:
        """Whether the mean time supports the typical call's verdict. last: no more blocks will come."""
        if estimate.uneven or estimate.verdict == "inconclusive":
            return True
        mean, error = self._mean()
        against = {"same": abs(mean) - self._threshold, "faster": mean, "slower": -mean}[estimate.verdict]
        if against > 2.5 * error:
            return False
        if estimate.verdict == "slower":  # a regression is reported without waiting for a precise mean
            return True
        leeway = max(0, _MEAN_LEEWAY - abs(estimate.change))
        if last:
            return against <= (leeway if estimate.verdict == "same" else 0)
        # The gap between the mean and the typical call may come from one slow call, so the error is at least that gap.
        return not few_calls and against + 2 * max(error, abs(mean - math.log1p(estimate.change))) <= leeway

    def _look_if_due(self, out_of_time: bool) -> Estimate | None:
        """An estimate to stop with, or None if no look is due or this one decided nothing."""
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
        """Alpha spending: when time runs out, this look gets the error budget of the skipped ones.

        A third is kept for one last look. A suspected change goes into overtime, past the budget, until it has enough
        blocks to be confirmed. Otherwise a slow kernel could never be flagged.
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
        """Runs the test and spends `alpha`. Returns the estimate, and whether a change is suspected."""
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
        """The ranks to test, and whether they are those of the mean times.

        The quickest samples are the most precise. Noise raises both sides' means alike, so if the means' ratio clearly
        differs from theirs, one side has slow calls of its own, and the means are used.
        """
        quick, overall, doubts, _ = np.array(self._blocks).T
        precise, means = _SignedRanks(quick, doubts), _SignedRanks(overall, np.ones_like(overall))
        (precise_low, precise_high), (means_low, means_high) = precise.bounds(alpha), means.bounds(alpha)
        apart = max(means_low - precise_high, precise_low - means_high)
        uneven = apart > max(self._threshold, abs(precise.centre) / 4)
        return (means if uneven else precise), uneven

    def _confirmed_sign(self, ranks: _SignedRanks) -> int:
        """The direction of the change that the fresh process's blocks show by themselves, or 0."""
        if self._confirming_from is None or len(self._blocks) - self._confirming_from < _CONFIRMING_BLOCKS:
            return 0
        alone = ranks.since(self._confirming_from)
        return alone.sign(ALPHA) if abs(math.expm1(alone.centre)) > self._threshold else 0
