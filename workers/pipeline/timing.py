"""Asks the runners for blocks until the verdict is clear or the budget is spent."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from kernwatch.reports.models import Cache, Conditions, Device
from kernwatch.reports.samples import block_estimate, undisturbed_time
from kernwatch.reports.statistics import Estimate, SequentialTest
from kernwatch.workers.host.child import Child, ChildFailed
from kernwatch.workers.host.conditions import Monitor
from kernwatch.workers.pipeline.kernels.candidate import Candidate
from kernwatch.workers.pipeline.kernels.runners import OPEN_TIMEOUT_S, Runners
from kernwatch.workers.pipeline.pace import Pace
from kernwatch.workers.wire import messages as m
from kernwatch.workers.wire.channel import EITHER_SIDE, Failed

_COMPILING_S = 20
_BLOCKS_ALONE = 3


@dataclass(frozen=True)
class Method:
    """What the task's options and the benchmark's own choices come to."""

    cache: Cache
    harmless_feedback: bool
    threshold: float
    share: float
    measure_identical: bool
    budget_s: float
    timeout_s: float

    def first_timeout_s(self, device: Device) -> float:
        """A driver may compile at a process's first launch, which is not the kernel's time."""
        return self.timeout_s + (0 if device.backend == "c" else min(_COMPILING_S, 2 * self.timeout_s))


@dataclass
class Timing:
    blocks: list[m.Block] = field(default_factory=list)
    estimate: Estimate | None = None
    seconds: float = 0
    """Spent on blocks, without starting a process or opening its device."""
    conditions: Conditions = field(default_factory=Conditions)

    @property
    def time_ns(self) -> float:
        """The last side's, of the same kind as the times that were compared."""
        samples = [sample for block in self.blocks for sample in block.samples[-1]]
        if self.estimate and self.estimate.uneven:
            return fmean(samples)
        return undisturbed_time(samples, self.blocks[-1].tick_ns)

    def of_base(self) -> "Timing":
        blocks = [block.model_copy(update={"samples": block.samples[:1]}) for block in self.blocks]
        return Timing(blocks, conditions=self.conditions)


class Sampler:
    """The timing of one candidate alone, or of base and head. A failure is a `ChildFailed`, which names the side."""

    def __init__(self, runners: Runners, candidates: Sequence[Candidate], method: Method) -> None:
        self._runners, self._candidates, self._method = runners, candidates, method
        self._test = SequentialTest(method.threshold, method.share)
        self._pace = Pace(runners.device.kind, method.budget_s)
        self._monitor = Monitor(runners.device.hardware)
        self._timing = Timing()
        self._out_of_time = False

    def run(self) -> Timing:
        timing, main = self._timing, self._runners.main()
        if len(self._candidates) == 1:
            self._take_blocks(main, until=lambda: len(timing.blocks) == _BLOCKS_ALONE or self._out_of_time)
            return timing
        self._take_blocks(main, until=lambda: bool(timing.estimate) or self._test.confirming)
        if timing.estimate is None:
            self._arrange(main, [])  # there may be no room for both processes' buffers
            with self._runners.fresh() as fresh:
                self._take_blocks(fresh, until=lambda: bool(timing.estimate))
        return timing

    def _take_blocks(self, runner: Child, until: Callable[[], bool]) -> None:
        timing = self._timing
        start = time.perf_counter() - timing.seconds
        self._arrange(runner, self._candidates)
        timeout = self._method.first_timeout_s(self._runners.device)
        while not until():
            request = m.TimeBlock(least_s=self._pace.next_block_s(timing.blocks, timing.seconds))
            block = runner.ask(request, m.Block, timeout)
            timeout = self._method.timeout_s
            self._check(block)
            timing.blocks.append(block)
            before, timing.seconds = timing.seconds, time.perf_counter() - start
            self._out_of_time = 2 * timing.seconds - before > self._method.budget_s  # one more would overrun
            if len(self._candidates) == 2:
                base, head = block.samples
                timing.estimate = self._test.add(block_estimate(base, head, block.tick_ns), self._out_of_time)
        timing.conditions = self._monitor.read()

    def _arrange(self, runner: Child, candidates: Sequence[Candidate]) -> None:
        sides, method = [one.side() for one in candidates], self._method
        request = m.Arrange(sides=sides, cache=method.cache, harmless_feedback=method.harmless_feedback)
        runner.ask(request, m.Done, OPEN_TIMEOUT_S)

    def _check(self, block: m.Block) -> None:
        sizes, sides = set(map(len, block.samples)), len(self._candidates)
        if len(block.outputs) != sides or len(block.samples) != sides or len(sizes) != 1 or min(sizes) < 2:
            raise ChildFailed("crashed", "its process gave an unusable answer", EITHER_SIDE)
        for side, (candidate, given) in enumerate(zip(self._candidates, block.outputs, strict=True)):
            try:
                for outputs in given:
                    candidate.check(outputs)
            except Failed as error:
                raise ChildFailed(error.status, str(error), side) from None
