"""How long a comparison's next block samples.

Short blocks decide a clear case soonest, and average over the most loads of the code. If the verdict stays open and
loads hardly differ, setting up more blocks wastes time, so blocks become long. They are also long while the mean time
is in doubt: a kernel that is slow on every 25th call after loading never shows that in a block of 10 calls.
"""

from collections.abc import Sequence
from statistics import median

from kernwatch.reports.samples import block_estimate, loads_differ
from kernwatch.reports.statistics import LOOKS
from kernwatch.workers.wire.messages import Samples

_SHORTEST_S = {"cpu": 0.006, "gpu": 0.001}
"""The least sampling time of a block. A GPU is quieter than a CPU, so it needs less."""
_FEWEST_SHORT_BLOCKS = 12  # enough to tell whether loads differ
_MOST_SHORT_BLOCKS = 48
"""Blocks may become long after this many, or once a sixth of the budget is spent."""
_LONG_BLOCKS_IN_A_BUDGET = 64
"""A long block samples for twice as long as a whole block has taken so far, but this many must fit in the budget."""
_CALLS_IN_ALL = 150  # of each side; if 4% of calls are slow, 998 times in 1,000 one of them is among these
_CALLS_IN_A_ROW = 50
"""In one block, to catch a kernel that is slow on every nth call after loading."""
_TRIES_FOR_THE_MEAN = 3
"""A block's length is in seconds, so on a busy machine it may hold far fewer calls than it was meant to."""


class Pace:
    def __init__(self, kind: str, budget_s: float) -> None:
        self._shortest_s, self._budget_s = _SHORTEST_S[kind], budget_s
        self._long_s = 0.0
        self._for_the_mean_s: list[float] = []
        self._looked_for_slow_calls = False
        self._halves: list[tuple[float, float]] = []

    def few_calls(self, blocks: Sequence[Samples]) -> bool:
        """Whether rare slow calls could have been missed so far, and a longer block may yet find them."""
        if blocks[-1].calls is None or self._looked_for_slow_calls:
            return False
        counts = list(map(_calls, blocks))
        return sum(counts) < _CALLS_IN_ALL or max(counts) < _CALLS_IN_A_ROW

    def block_for_the_mean_s(self, blocks: Sequence[Samples], spent_s: float) -> float:
        """Long enough to reach `_CALLS_IN_ALL` and `_CALLS_IN_A_ROW`, if the budget allows."""
        if blocks[-1].calls is None:
            return 0
        asked = self._for_the_mean_s
        calls = max(_CALLS_IN_A_ROW, _CALLS_IN_ALL - sum(map(_calls, blocks)))
        pair_s = max(sum(map(median, blocks[-1].samples)) / 1e9, asked[-1] / _calls(blocks[-1]) if asked else 0)
        wanted_s, left_s = 1.2 * calls * pair_s, 0.8 * (self._budget_s - spent_s)
        asked.append(min(wanted_s, left_s))
        self._looked_for_slow_calls = wanted_s >= left_s or len(asked) >= _TRIES_FOR_THE_MEAN
        return asked[-1]

    def next_block_s(self, blocks: Sequence[Samples], spent_s: float) -> float:
        if len(blocks) < (_MOST_SHORT_BLOCKS if spent_s < self._budget_s / 6 else _FEWEST_SHORT_BLOCKS):
            return self._shortest_s
        self._long_s = self._long_s or min(2 * spent_s / len(blocks), self._budget_s / _LONG_BLOCKS_IN_A_BUDGET)
        self._halves += map(_halves, blocks[len(self._halves) :])
        using_the_budget = (self._budget_s - spent_s) / (LOOKS[-1] - len(blocks)) / 2  # the other half is set-up
        return max(self._shortest_s, using_the_budget, 0 if loads_differ(self._halves) else self._long_s)


def _calls(block: Samples) -> int:
    return len(block.samples[0]) * (block.calls or 1)


def _halves(block: Samples) -> tuple[float, float]:
    """An estimate from each half of a block. Their difference shows the scatter within one load."""
    base, head = block.samples
    middle = len(base) // 2
    first = block_estimate(base[:middle], head[:middle], block.tick_ns)
    return first.quick, block_estimate(base[middle:], head[middle:], block.tick_ns).quick
