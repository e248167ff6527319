"""Series that hop between two levels, as results from a mixed pool of machines do.

The hops would drown any step that is smaller than they are. So each point is assigned to the lower or the upper level,
by a hidden Markov model in which both levels may also move together, and the gap can then be taken out.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

MIN_HOPS = 8
"""Fewer could be a few changes that were reverted."""
SEPARATION = 3.2
"""The least gap, in standard deviations of the difference between neighbouring points on one level."""
HOPS_PER_MOVE = 4
"""The least number of hops for each shift of both levels. With fewer, the series is a wave or a staircase."""
MIN_GAP = 0.02
"""Smaller hops hide no step worth an alert."""
MAX_TICK = 0.045
"""Up to this size, a gap between values that are otherwise equal is one tick of a coarse timer."""
RESOLUTION = 12
"""The grid of possible levels has this many cells for each gap."""
# Costs are minus the logarithm of a probability.
MOVE_COST = 12.0
SPIKE_COST = 7.0


class Hops(NamedTuple):
    gap: float
    upper: NDArray[np.bool_]
    """Which points are at the upper level."""

    @property
    def offsets(self) -> Floats:
        """How far each point is from the level that most points are at."""
        return self.gap * (self.upper - float(self.upper.mean() > 0.5))


def find_hops(values: Floats) -> Hops | None:
    """Takes a few hundred values whose noise does not depend on the level, such as the logarithms of times."""
    if len(values) <= 2 * MIN_HOPS or (found := _gap(np.abs(np.diff(values)))) is None:
        return None
    gap, noise, rate = found
    upper, levels = _decode(values, gap, max(noise, gap / RESOLUTION), rate)
    residuals = values - levels
    fitting = np.abs(residuals - gap * upper) < gap / 2
    hops, moves = (int(np.count_nonzero(np.diff(path))) for path in (upper[fitting], levels))
    if hops < max(MIN_HOPS, HOPS_PER_MOVE * moves):
        return None
    return Hops(float(np.median(residuals[fitting & upper]) - np.median(residuals[fitting & ~upper])), upper)


def _gap(moves: Floats) -> tuple[float, float, float] | None:
    """The gap, the noise of a point, and the fraction of moves that are hops.

    A move is the difference between neighbouring points. None unless the moves are either small or all of one size.
    """
    ordered = np.sort(moves)
    gaps = ordered[np.linspace(len(moves) // 4, len(moves) - MIN_HOPS // 2, 24).astype(int), None]
    # A move that fits neither size is a spike or a step. Its error is capped, so that it cannot dominate.
    misses = np.minimum(np.minimum(moves, np.abs(moves - gaps)), gaps / 2)
    hopping = np.abs(moves - gaps) < gaps / 2
    counts = hopping.sum(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        spread = np.sqrt(((misses / gaps) ** 2).mean(axis=1))
        among_hops = np.sqrt(((misses / gaps) ** 2 * hopping).sum(axis=1) / counts)
    spread = np.where((counts >= MIN_HOPS) & (ordered[0] < gaps[:, 0] / 2) & (among_hops < 0.24), spread, np.inf)
    if not (clear := spread < 1 / SEPARATION).any():
        return None
    # Rare spikes of one height also look like a second level. Prefer frequent hops, which hide more steps.
    best = int(np.where(clear, spread - counts / len(moves) / 2, np.inf).argmin())
    gap = float(np.median(moves[hopping[best]]))
    noise = float(np.median(misses[best])) / 0.954  # the median move of normal noise, in its standard deviations
    if gap < (MIN_GAP if np.median(moves[moves < gaps[best] / 2]) > 1e-12 else MAX_TICK):
        return None
    return gap, noise, min(float(counts[best] / len(moves)), 0.5)


def _decode(values: Floats, gap: float, noise: float, rate: float) -> tuple[NDArray[np.bool_], Floats]:
    """Viterbi decoding. For each point: whether it is at the upper level, and the value of the lower level."""
    cell = gap / RESOLUTION
    grid = np.asarray(np.unique(np.round(np.concatenate([values, values - gap]) / cell)) * cell, np.float64)
    expected = np.stack([grid, grid + gap])
    misfit = np.minimum(((values[:, None, None] - expected) / noise) ** 2 / 2, SPIKE_COST)
    hop_cost = np.log((1 - rate) / rate)

    totals = np.empty_like(misfit)
    totals[0] = misfit[0]
    for at in range(1, len(values)):
        last = totals[at - 1]
        totals[at] = misfit[at] + np.minimum(np.minimum(last, last[::-1] + hop_cost), last.min() + MOVE_COST)

    side, level = divmod(int(totals[-1].argmin()), len(grid))
    path = [(side, level)]
    for last in totals[-2::-1]:
        stay, hop = last[side, level], last[1 - side, level] + hop_cost
        if last.min() + MOVE_COST < min(stay, hop):
            side, level = divmod(int(last.argmin()), len(grid))
        elif hop < stay:
            side = 1 - side
        path.append((side, level))
    sides, levels = np.array(path[::-1]).T
    return sides.astype(bool), grid[levels]
