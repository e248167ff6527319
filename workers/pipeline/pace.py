"""How long a comparison's next block samples.

Short blocks decide a clear case soonest, and average over the most loads. Where the case stays open and loads hardly
differ, setting blocks up is time lost, so they become long.
"""

from collections.abc import Sequence

from kernwatch.reports.samples import block_estimate, loads_differ
from kernwatch.reports.statistics import LOOKS
from kernwatch.workers.wire.messages import Samples

_SHORTEST_S = {"cpu": 0.006, "gpu": 0.001}
_FEWEST_SHORT_BLOCKS = 12  # enough to tell whether loads differ
_MOST_SHORT_BLOCKS = 48
_LONG_BLOCKS_IN_A_BUDGET = 64


class Pace:
    def __init__(self, kind: str, budget_s: float) -> None:
        self._shortest_s, self._budget_s = _SHORTEST_S[kind], budget_s
        self._long_s = 0.0
        self._halves: list[tuple[float, float]] = []

    def next_block_s(self, blocks: Sequence[Samples], spent_s: float) -> float:
        if len(blocks) < (_MOST_SHORT_BLOCKS if spent_s < self._budget_s / 6 else _FEWEST_SHORT_BLOCKS):
            return self._shortest_s
        self._long_s = self._long_s or min(2 * spent_s / len(blocks), self._budget_s / _LONG_BLOCKS_IN_A_BUDGET)
        self._halves += map(_halves, blocks[len(self._halves) :])
        using_the_budget = (self._budget_s - spent_s) / (LOOKS[-1] - len(blocks)) / 2  # the other half is set-up
        return max(self._shortest_s, using_the_budget, 0 if loads_differ(self._halves) else self._long_s)


def _halves(block: Samples) -> tuple[float, float]:
    base, head = block.samples
    middle = len(base) // 2
    first = block_estimate(base[:middle], head[:middle], block.tick_ns)
    return first.quick, block_estimate(base[middle:], head[middle:], block.tick_ns).quick
