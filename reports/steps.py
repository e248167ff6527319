"""Change-point detection in a series of unpaired measurements.

First, hops between two levels are subtracted and spikes are removed. Rank tests then propose steps ("cuts"), because
they work under any distribution of noise. A step is kept if it explains the values better than a random walk of the
level ("wander"), which is how a drifting machine looks.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from kernwatch.reports.hops import Floats, find_hops

MIN_RUN = 3
"""The fewest points that make a new level. Fewer are a spike."""
FEWEST_POINTS = 8
SPIKE = 6
"""A spike is this many times further from its neighbours' median than the 75th percentile of such distances."""
WINDOW = 200
"""Points examined together, which keeps the work linear and the estimate of noise local."""
MARGIN = 40
"""Points at a window's inner edges that only give context. Steps there are left to the neighbouring window."""
LEVEL_POINTS = 30
"""Points on each side of a step from which its levels are estimated."""
FAR_APART = 0.2
"""A gap between two levels, in logarithms, at which no point's level is in doubt."""
LONE_THRESHOLD = 0.03
"""The smallest step in just one of two levels. Such a step has fewer points behind it, and more chances to be false."""
REACH = 10
"""How far, in points, a step may lie from where it was proposed."""
ODDS = 20
"""A step's range covers every position whose likelihood is within this factor of the best."""

# Evidence is minus the logarithm of a p-value. These thresholds allow for the many positions that are tried.
SPLIT_EVIDENCE = 8.0
BUMP_EVIDENCE = 11.0
CLEAR_GAP = 3
"""A rank test has little power on a short stretch, so a jump of this many times each side's range also counts."""
STEP_COST = 8.0
"""The log-likelihood that a step must gain over the best random walk."""
MATURE = 80
YOUNG_COST = 4.0
"""Added to a step's cost in a short series, whose drift is not known yet. It fades to zero at `MATURE` points."""
SETTLED = 8
HASTE_COST = 1.0
"""Added for each point short of `SETTLED` after a step, because the end of a series is retested at every commit."""
WANDER_COST = 3.0
"""The log-likelihood that a random walk must gain over a constant level."""
TAIL = 0.05
"""The share of points at each end of the noise that is treated as spikes."""
PATIENCE = 3
"""One step can mask another, so the search adds this many unprofitable steps before it gives up."""
WANDER = np.array([0, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 30])
"""The rates of drift that are tried: the variance of the level's move per point, over the variance of the noise."""

_LOG_FACTORIAL = np.concatenate([[0.0], np.cumsum(np.log(np.arange(1, WINDOW + 1)))])


@dataclass(frozen=True)
class Step:
    index: int
    """The first point after the step."""
    before: float
    after: float
    earliest: int
    latest: int
    """With `earliest`, the range that `index` could be in."""

    @property
    def change(self) -> float:
        """The step as a fraction of the level before it. From a level of zero it is ±1."""
        return (self.after - self.before) / (abs(self.before) or abs(self.after))


def find_steps(values: Sequence[float] | Floats, *, threshold: float = 0.01) -> list[Step]:
    """The lasting changes of level in finite `values` that exceed `threshold`, oldest first."""
    points = np.asarray(values, dtype=np.float64)
    count = len(points)
    steps: list[Step] = []
    answered = 0 if count >= FEWEST_POINTS else count
    while answered < count:
        start = max(0, min(answered - MARGIN, count - WINDOW))
        end = count if start + WINDOW >= count else start + WINDOW - MARGIN
        # Two windows may place one step slightly differently, so their ranges overlap and the earlier one wins.
        first = answered - MIN_RUN
        if steps:
            first = max(first, steps[-1].index + MIN_RUN * (2 if steps[-1].index >= first else 1))
        steps += [
            replace(step, index=start + step.index, earliest=start + step.earliest, latest=start + step.latest)
            for step in _window_steps(points[start : start + WINDOW])
            if first <= start + step.index < end + MIN_RUN
        ]
        answered = end
    return [step for step in steps if abs(step.after - step.before) > threshold * abs(step.before)]


def hop_size(values: Sequence[float]) -> float | None:
    """If the latest values hop between two levels: upper / lower - 1."""
    points = np.asarray(values[-WINDOW:], dtype=np.float64)
    hops = find_hops(np.log(points)) if len(points) and points.min() > 0 else None
    return float(np.expm1(min(hops.gap, 100))) if hops else None


def _window_steps(given: Floats) -> list[Step]:
    points = given
    # Timing noise is proportional to the level, so logarithms make it constant.
    positive, size = points.min() > 0, np.abs(points).max() or 1
    scaled = even = np.log(points) if positive else points / size
    if hops := find_hops(scaled):
        even = scaled - hops.offsets
        points = np.exp(np.clip(even, scaled.min(), scaled.max())) if positive else even * size

    kept = _without_spikes(even)
    calm, points = even[kept], points[kept]
    # Twice, because a cut's best position depends on where its neighbours end up.
    cuts = _outlast_wander(calm, _settle(calm, _settle(calm, _propose(calm))))

    steps: list[Step] = []
    for start, cut, end in zip([0, *cuts], cuts, [*cuts[1:], len(kept)], strict=False):
        # A step's first point may have been removed as a spike or a hop, so all points are used to place it.
        first = max(kept[start + MIN_RUN - 1] + 1, kept[cut] - REACH, steps[-1].latest + 1 if steps else 0)
        first, last = min(first, kept[cut]), min(kept[end - MIN_RUN], kept[cut] + REACH)
        shift, width = _shift_and_width(*_sides(calm[start:end], cut - start))
        left, right = _sides(scaled[kept[start:end]], cut - start)
        likelihood = _likelihoods(scaled[first:last], np.concatenate([left, right - shift]), shift, width)
        likely = first + np.flatnonzero(likelihood > likelihood.max() - np.log(ODDS))
        left, right = _sides(points[start:end], cut - start)
        before, place = _median(left), int(first + likelihood.argmax())
        steps.append(Step(place, before, before + _shift(left, right), int(likely[0]), int(likely[-1])))
    return _with_each_levels_own(steps, given, hops.upper) if hops and hops.gap > FAR_APART else steps


def _with_each_levels_own(steps: list[Step], points: Floats, upper: NDArray[np.bool_]) -> list[Step]:
    """Adds the steps of one level alone, as when a change slows only one kind of machine."""
    for places in np.flatnonzero(upper), np.flatnonzero(~upper):
        for step in _window_steps(points[places]) if len(places) >= LEVEL_POINTS else ():
            earliest, latest = int(places[step.earliest - 1] + 1), int(places[step.latest])
            alone = all(earliest - REACH > other.latest or latest + REACH < other.earliest for other in steps)
            if alone and abs(step.after - step.before) > LONE_THRESHOLD * abs(step.before):
                steps.append(replace(step, index=int(places[step.index]), earliest=earliest, latest=latest))
    return sorted(steps, key=lambda step: step.index)


def _without_spikes(values: Floats) -> NDArray[np.intp]:
    """The indices of the points near their running median. That follows a lasting level, but not a spike."""
    count, width = len(values), 2 * MIN_RUN - 1
    starts = np.clip(np.arange(count) - width // 2, 0, count - width)
    distances = np.abs(values - np.sort(values[starts[:, None] + np.arange(width)])[:, width // 2])
    return np.flatnonzero(distances <= SPIKE * np.sort(distances)[count * 3 // 4])


def _median(values: Floats) -> float:
    """Several times quicker than `np.median` on short arrays."""
    ordered = np.sort(values, axis=None)
    return float(ordered[ordered.size // 2] / 2 + ordered[(ordered.size - 1) // 2] / 2)


def _sides(values: Floats, cut: int) -> tuple[Floats, Floats]:
    return values[max(0, cut - LEVEL_POINTS) : cut], values[cut : cut + LEVEL_POINTS]


def _shift(left: Floats, right: Floats) -> float:
    """The Hodges-Lehmann estimate. A difference of medians would jump between the states of two-state noise."""
    return _median(right[:, None] - left)


def _rank_sums(values: Floats) -> Floats:
    """Running sums of ranks, scaled to lie between 0 and 1. Ties share a rank."""
    ordered = np.sort(values)
    ranks = (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")) / (2 * len(values))
    return np.concatenate([[0.0], ranks.cumsum()])


def _evidence(total: Floats, size: NDArray[np.intp], count: int) -> Floats:
    """Minus the log of the chance that `size` ranks out of `count` add up to something as extreme as `total`."""
    excess = np.abs(total - size / 2)
    size = np.minimum(size, count - size)
    z_squared = 12 * excess**2 * count / (size * (count - size))
    # The normal approximation understates the evidence when a few points beat all others. The tail of a sum of uniform
    # variables is right for that case.
    uniform = _LOG_FACTORIAL[size] - size * np.log(size / 2 - excess)
    evidence: Floats = np.maximum((z_squared + np.log1p(2 * np.pi * z_squared)) / 2, uniform)
    return evidence


def _best_split(values: Floats, sums: Floats) -> int | None:
    count = len(values)
    cuts = np.arange(MIN_RUN, count - MIN_RUN + 1)
    jump = int(cuts[np.abs(values[cuts] - values[cuts - 1]).argmax()])
    if abs(values[jump] - values[jump - 1]) > CLEAR_GAP * max(np.ptp(values[:jump]), np.ptp(values[jump:])):
        return jump
    evidence = _evidence(sums[cuts], cuts, count)
    return int(cuts[evidence.argmax()]) if evidence.max() > SPLIT_EVIDENCE else None


@lru_cache(maxsize=WINDOW)
def _bumps(count: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Starts and lengths of the inner stretches worth trying."""
    lengths = np.array([4, 6, 9, 13, 20, 30, 45, 70, 100])
    starts, which = np.nonzero(np.arange(count)[:, None] + lengths <= count - 2 * MIN_RUN)
    return starts + MIN_RUN, lengths[which]


def _propose(values: Floats) -> list[int]:
    """Binary segmentation, ranking each part afresh. A change that was reverted is cut out as a bump."""
    count = len(values)
    if count < FEWEST_POINTS:
        return []
    sums = _rank_sums(values)
    if (cut := _best_split(values, sums)) is not None:
        cuts = [cut]
    elif count < 4 * MIN_RUN:
        return []
    else:
        starts, lengths = _bumps(count)
        evidence = _evidence(sums[starts + lengths] - sums[starts], lengths, count)
        best = evidence.argmax()
        if evidence[best] <= BUMP_EVIDENCE:
            return []
        cuts = [int(starts[best]), int(starts[best] + lengths[best])]
    inner = [start + cut for start, end in pairwise([0, *cuts, count]) for cut in _propose(values[start:end])]
    return sorted(cuts + inner)


def _settle(values: Floats, cuts: list[int]) -> list[int]:
    """Moves each cut to its best position between its neighbours, and drops those that are not significant there."""
    settled = [0]
    for end in [*cuts[1:], len(values)][: len(cuts)]:
        part = values[settled[-1] : end]
        if len(part) >= 2 * MIN_RUN and (cut := _best_split(part, _rank_sums(part))) is not None:
            settled.append(settled[-1] + _likeliest_place(part, cut))
    return settled[1:]


def _likeliest_place(values: Floats, cut: int) -> int:
    """Refines a cut by likelihood, since the rank test can miss by a few points."""
    left, right = _sides(values, cut)
    shift, width = _shift_and_width(left, right)
    if not shift:
        return cut
    first, last = max(MIN_RUN, cut - REACH), min(len(values) - MIN_RUN, cut + REACH)
    return first + int(_likelihoods(values[first:last], np.concatenate([left, right - shift]), shift, width).argmax())


def _shift_and_width(left: Floats, right: Floats) -> tuple[float, float]:
    """The step's size, and the bandwidth for a kernel density estimate of the noise."""
    shift = _shift(left, right)
    noise = np.concatenate([left, right - shift])
    return shift, max(_median(np.abs(np.diff(noise))) / 2, abs(shift) / 6, 1e-12)


def _likelihoods(near: Floats, noise: Floats, shift: float, width: float) -> Floats:
    """The log-likelihood of a step before each value, and after the last, under a kernel density of the noise."""
    as_left, as_right = ((1 + ((near[:, None] - level - noise) / width) ** 2 / 4) ** -2.5 for level in (0, shift))
    # The floor keeps a spike from favouring either side.
    leaning = np.log((as_left.mean(axis=1) + 0.003) / (as_right.mean(axis=1) + 0.003))
    return np.concatenate([[0.0], leaning.cumsum()])


def _tame(values: Floats, cuts: list[int]) -> Floats:
    """Winsorises: clips each value's distance from its level to the range of the ordinary noise."""
    levels = np.concatenate([np.full(len(part), _median(part)) for part in np.split(values, cuts)])
    noise = np.sort(values - levels)
    tail = max(1, int(len(values) * TAIL))
    tamed: Floats = levels + np.clip(values - levels, noise[tail], noise[-1 - tail])
    return tamed


@lru_cache(maxsize=8)
def _wander_model(moves: int) -> tuple[Floats, Floats, Floats]:
    """The sine basis, which decorrelates the differences of a random walk plus noise.

    Also returns, for each rate in `WANDER`, the precisions in that basis and half the covariance's log-determinant.
    """
    order = np.arange(1, moves + 1)
    angles = order * np.pi / (moves + 1)
    variances = 2 - 2 * np.cos(angles) + WANDER[:, None]
    return np.sin(np.outer(order, angles)) * np.sqrt(2 / (moves + 1)), 1 / variances, np.log(variances).sum(axis=1) / 2


def _outlast_wander(values: Floats, cuts: list[int]) -> list[int]:
    """Chooses the steps and the rate of wander together, by penalised likelihood, adding one step at a time."""
    if not cuts:
        return []
    moves = np.diff(_tame(values, cuts))
    basis, precisions, spread = _wander_model(len(moves))
    # Row 0 is the data and each other row a step. `products` holds their inner products under each rate of wander.
    rows = np.vstack([basis @ moves, basis[np.array(cuts) - 1]])
    products = (rows * precisions[:, None]) @ rows.T
    floor = products[-1, 0, 0] * 1e-6 + 1e-300
    lacking = np.maximum(0, SETTLED - (len(values) - np.array([0, *cuts])))
    step_costs = STEP_COST + YOUNG_COST * max(0, 1 - len(values) / MATURE) + HASTE_COST * lacking
    base_cost = spread + WANDER_COST * (WANDER > 0)

    def cost(unexplained: Floats) -> Floats:
        least: Floats = (len(moves) / 2 * np.log(np.maximum(unexplained, floor)) + base_cost[:, None]).min(axis=0)
        return least

    left, added = list(range(1, len(rows))), list[int]()
    lowest, kept, paid = cost(products[:, :1, 0])[0], 0, 0.0
    while left and len(added) - kept <= PATIENCE:
        unexplained = products[:, :1, 0] - products[:, 0, left] ** 2 / products[:, left, left]
        costs = cost(unexplained) + paid + step_costs[left]
        row = left.pop(int(costs.argmin()))
        paid += step_costs[row]
        added.append(cuts[row - 1])
        products = products - products[:, :, row, None] * products[:, None, row] / products[:, row, row, None, None]
        if costs.min() < lowest:
            lowest, kept = costs.min(), len(added)
    return sorted(added[:kept])
