"""The timing step: blocks of interleaved samples, each on a fresh load and fresh memory."""

import math
import random
import time
from collections.abc import Sequence

from kernwatch.workers.backends.host import last_level_cache_bytes
from kernwatch.workers.backends.interface import Driver, Program
from kernwatch.workers.channel import Failed, Pulse
from kernwatch.workers.messages import Arrange, Block
from kernwatch.workers.runner.buffers import Buffers, Memo, steps

_MAX_COPIES = 32
_ROTATION_BYTES = {"cpu": 512 << 10, "gpu": 16 << 20}  # small enough to stay in the second-level cache
_GPU_CACHE_BYTES = 96 << 20  # few APIs tell it; the largest second-level caches are about this size
_MAX_PAIRS = 400
_STEADY_ROUNDS = 3
_MAX_WARM_UP_S = 0.2


class Blocks:
    def __init__(self, driver: Driver, request: Arrange, memo: Memo, pulse: Pulse) -> None:
        self._driver, self._sides, self._pulse = driver, request.sides, pulse
        self._buffers = Buffers(driver, request.sides, memo)
        on_cpu = driver.device.hardware == "cpu"
        self._max_batch, self._rotates = driver.max_batch, False
        self._flush = None
        if request.cache == "cold":
            nbytes = 2 * last_level_cache_bytes() if on_cpu else _GPU_CACHE_BYTES
            self._flush, self._max_batch = (driver.allocate(nbytes), driver.allocate(nbytes)), 1
        elif self._buffers.in_place and not request.harmless_feedback:
            fitting = _ROTATION_BYTES["cpu" if on_cpu else "gpu"] // self._buffers.in_place_bytes
            self._max_batch, self._rotates = max(1, min(self._max_batch, _MAX_COPIES, fitting)), True
        self._batch = self._max_batch  # until the warm-up has chosen
        self._steady = False
        self._watching = False  # a shared input was changed, and by which side is still to be seen
        self._overhead_s = 0.0
        self._quick_blocks = 0 if on_cpu else 12  # a GPU is usually quiet enough to decide on a few pairs a block

    def time(self, least_s: float) -> Block:
        """Sampling lasts as long as setting the block up did, or `least_s` if that is longer."""
        start = time.perf_counter()
        order = random.sample(range(len(self._sides)), len(self._sides))
        self._buffers.allocate(self._batch if self._rotates else 1)
        loaded = {}
        for index in order:
            self._pulse.beat(index)
            loaded[index] = self._driver.load(steps(self._sides[index]), self._buffers.regions(index))
        programs = [loaded[index] for index in range(len(order))]

        for index in random.sample(order, len(order)):
            self._buffers.reset(index)
        for index in random.sample(order, len(order)):
            self._sample(programs, index, self._batch if self._steady else 1)
        first = not self._steady
        if first:
            self._warm_up(programs, order)

        sampling = time.perf_counter()
        samples = self._interleave(programs, order, sampling + max(least_s, self._overhead_s))
        sampling = time.perf_counter() - sampling

        # On shared buffers, a side that had stopped writing would inherit the other's answer.
        outputs = []
        for index, program in enumerate(programs):
            self._pulse.beat(index)
            self._buffers.reset(index)
            self._run(program, 1)
            outputs.append(self._buffers.inspect(index))
            program.close()
        try:
            self._buffers.require_shared_intact()
        except Failed:
            if len(programs) == 1:
                raise
            self._watching = True
            return self.time(least_s)
        self._quick_blocks -= 1
        if not first:
            self._overhead_s = (time.perf_counter() - start - sampling) / (5 if self._quick_blocks > 0 else 1)
        return Block(samples=samples, tick_ns=self._driver.tick_ns / self._batch, outputs=outputs)

    def _sample(self, programs: Sequence[Program], index: int, batch: int) -> float:
        self._pulse.beat(index)
        self._buffers.restore(index, batch)
        if self._flush:
            self._driver.copy(*self._flush)
        # A launch within one tick reads as zero, and still took some time.
        return max(self._run(programs[index], batch), self._driver.tick_ns / 2, 1) / batch

    def _run(self, program: Program, batch: int) -> float:
        elapsed = program.run(batch)
        if self._watching:
            self._buffers.require_shared_intact()
        return elapsed

    def _warm_up(self, programs: Sequence[Program], order: Sequence[int]) -> None:
        """Until times stop falling, as clocks rise and caches fill. Both sides get the batch that suits the slower."""
        best, calm, batch = math.inf, 0, 1
        deadline = time.perf_counter() + _MAX_WARM_UP_S
        while calm < _STEADY_ROUNDS and time.perf_counter() < deadline:
            slowest = max(self._sample(programs, index, batch) for index in order)
            calm = 0 if slowest < 0.99 * best else calm + 1
            best = min(best, slowest)
            batch = max(1, min(math.ceil(self._driver.sample_ns / best), self._max_batch))
        self._batch, self._steady = batch, True

    def _interleave(self, programs: Sequence[Program], order: list[int], deadline: float) -> list[list[float]]:
        """ABBA or BAAB at random, so that neither drift nor going first favours a side."""
        samples: list[list[float]] = [[] for _ in programs]
        while not samples[0] or (time.perf_counter() < deadline and len(samples[0]) < _MAX_PAIRS):
            random.shuffle(order)
            for index in (*order, *reversed(order)):
                samples[index].append(self._sample(programs, index, self._batch))
        return samples
