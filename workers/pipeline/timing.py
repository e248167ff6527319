"""Asks a source for blocks until the verdict is clear or the budget is spent."""

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from statistics import fmean, median
from typing import Generic

from kernwatch.reports.models import Cache, Conditions, Device
from kernwatch.reports.samples import block_estimate, undisturbed_time
from kernwatch.reports.statistics import Estimate, SequentialTest
from kernwatch.workers.backends import traits
from kernwatch.workers.host.child import ChildFailed
from kernwatch.workers.host.conditions import Monitor
from kernwatch.workers.pipeline.pace import Pace
from kernwatch.workers.pipeline.source import BlockSource, C, Sides
from kernwatch.workers.wire.messages import Samples

_COMPILING_S = 20
_BLOCKS_ALONE = 3


@dataclass(frozen=True)
class Glance:
    """Replaces the sequential test while a search ranks variants: a few blocks give a rough change, and no verdict."""

    blocks: int
    hopeless: float
    """Stop after the first block if head takes this many times as long as base."""

    def estimate(self, blocks: list[Samples]) -> Estimate | None:
        ratios = [math.exp(block_estimate(one.samples[0], one.samples[1], one.tick_ns).quick) for one in blocks]
        if len(ratios) < self.blocks and min(ratios) < self.hopeless:
            return None
        return Estimate("inconclusive", median(ratios) - 1, (min(ratios) - 1, max(ratios) - 1), 0, False)


@dataclass(frozen=True)
class Method:
    """How to measure: the task's options merged with the benchmark's own settings."""

    cache: Cache
    harmless_feedback: bool
    threshold: float
    share: float
    measure_identical: bool
    budget_s: float
    timeout_s: float
    glance: Glance | None = None

    def first_timeout_s(self, device: Device) -> float:
        """The timeout for a process's first launch, with extra time for a driver that compiles then."""
        return self.timeout_s + min(_COMPILING_S, 2 * self.timeout_s) * traits(device.backend).compiles_at_launch


@dataclass
class Timing:
    blocks: list[Samples] = field(default_factory=list)
    estimate: Estimate | None = None
    seconds: float = 0
    """Spent on blocks, without starting a confirming process. Comparisons that share blocks share their time."""
    conditions: Conditions = field(default_factory=Conditions)

    @property
    def time_ns(self) -> float:
        """The last side's time: its mean if the verdict used means, otherwise its undisturbed median."""
        samples = [sample for block in self.blocks for sample in block.samples[-1]]
        if self.estimate and self.estimate.uneven:
            return fmean(samples)
        return undisturbed_time(samples, self.blocks[-1].tick_ns)

    def of_base(self) -> "Timing":
        blocks = [block.model_copy(update={"samples": block.samples[:1]}) for block in self.blocks]
        return Timing(blocks, conditions=self.conditions)


class _Tally:
    """The blocks so far of one candidate alone, or of one comparison."""

    def __init__(self, device: Device, method: Method) -> None:
        self.timing = Timing()
        self.test = SequentialTest(method.threshold, method.share)
        self._pace = Pace(device.kind, method.budget_s)
        self._budget_s, self._glance = method.budget_s, method.glance

    def next_block_s(self) -> float:
        so_far = self.timing.blocks, self.timing.seconds
        for_the_mean = self._pace.block_for_the_mean_s(*so_far) if self.test.watching_the_mean else 0
        return max(self._pace.next_block_s(*so_far), for_the_mean)

    def add(self, block: Samples, seconds: float) -> bool:
        """Returns whether that was the last block needed."""
        timing = self.timing
        timing.blocks.append(block)
        timing.seconds += seconds
        out_of_time = timing.seconds + seconds > self._budget_s  # one more would overrun
        if len(block.samples) == 1:
            return len(timing.blocks) == _BLOCKS_ALONE or out_of_time
        if self._glance:
            timing.estimate = self._glance.estimate(timing.blocks)
            return timing.estimate is not None
        base, head = block.samples
        few_calls = self._pace.few_calls(timing.blocks)
        timing.estimate = self.test.add(block_estimate(base, head, block.tick_ns), out_of_time, few_calls)
        return timing.estimate is not None


class Sampler(Generic[C]):
    """Times candidates alone or in pairs. Each round asks the source for a block of all that are still undecided."""

    def __init__(self, source: BlockSource[C], method: Method, wanted: Iterable[Sides[C]]) -> None:
        self._source = source
        self._open = {sides: _Tally(source.device, method) for sides in wanted}
        self._monitor = Monitor(source.device.hardware)
        self.timings: dict[Sides[C], Timing] = {}
        """The finished timings. If a side fails there is none, and its candidate's status says why."""
        self.failures: list[ChildFailed] = []

    @property
    def undecided(self) -> int:
        return len(self._open)

    def run(self) -> dict[Sides[C], Timing]:
        for _ in self.rounds():
            pass
        return self.timings

    def rounds(self) -> Iterator[None]:
        """As `run`, but pauses after each round, for a caller that shows progress."""
        while self._open and not any(tally.test.confirming for tally in self._open.values()):
            self._round()
            yield
        if self._open:
            try:
                with self._source.afresh():
                    while self._open:
                        self._round()
                        yield
            except ChildFailed as error:
                for sides in list(self._open):
                    self._fail(sides, error)

    def _round(self) -> None:
        start = time.perf_counter()
        blocks = self._source.blocks({sides: tally.next_block_s() for sides, tally in self._open.items()})
        seconds = (time.perf_counter() - start) / len(blocks)
        for sides, block in blocks.items():
            if isinstance(block, ChildFailed):
                self._fail(sides, block)
            elif self._open[sides].add(block, seconds):
                self.timings[sides] = self._open.pop(sides).timing
                self.timings[sides].conditions = self._monitor.read()

    def _fail(self, sides: Sides[C], error: ChildFailed) -> None:
        del self._open[sides]
        self.failures.append(error)
        # If either side could be at fault, blame head. Failing both would look like a failure that base had too.
        either = sides if error.status == "unsupported" else sides[-1:]
        for candidate in sides[error.side : error.side + 1] or either:
            candidate.status, candidate.message = error.status, f"on a later call, {error}"
