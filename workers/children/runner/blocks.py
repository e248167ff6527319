"""The timing step: blocks of interleaved samples, each on a fresh load and fresh memory."""

import math
import random
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext

from kernwatch.workers.backends.host import last_level_cache_bytes
from kernwatch.workers.backends.interface import Driver, Program
from kernwatch.workers.children.runner.buffers import Buffers, Memo, steps
from kernwatch.workers.children.runner.crowding import Crowding
from kernwatch.workers.wire.channel import EITHER_SIDE, Failed, Pulse
from kernwatch.workers.wire.messages import Arrange, Block, Outputs, Unseen

_MAX_COPIES = 32
_ROTATION_BYTES = {"cpu": 512 << 10, "gpu": 16 << 20}  # small enough to stay in the second-level cache
_GPU_CACHE_BYTES = 96 << 20  # few APIs tell it; the largest second-level caches are about this size
_MAX_PAIRS = 2000
_STEADY_ROUNDS = 3
_MAX_WARM_UP_S = 0.2


class Blocks:
    def __init__(self, driver: Driver, request: Arrange, memo: Memo, pulse: Pulse) -> None:
        self._driver, self._sides, self._pulse = driver, request.sides, pulse
        self._buffers = Buffers(driver, request.sides, memo)
        on_cpu = driver.device.kind == "cpu"
        self._max_batch, self._rotates = driver.max_batch, False
        self._flush = None
        if request.cache == "cold":
            nbytes = 2 * last_level_cache_bytes() if on_cpu else _GPU_CACHE_BYTES
            self._flush, self._max_batch = (driver.allocate(nbytes), driver.allocate(nbytes)), 1
        elif self._buffers.in_place and not request.harmless_feedback:
            fitting = _ROTATION_BYTES[driver.device.kind] // self._buffers.in_place_bytes
            self._max_batch, self._rotates = max(1, min(self._max_batch, _MAX_COPIES, fitting)), True
        self._batch = self._max_batch  # until the warm-up has chosen
        self._steady = False
        self._watching = False
        self._feeds_back = bool(self._buffers.in_place) and request.harmless_feedback
        self._outputs: list[list[Outputs | None]] = [[] for _ in request.sides]
        self._crowding = Crowding(len(request.sides)) if driver.runs_on_host_threads else None
        self._programs: list[Program] = []
        self._overhead_s = 0.0
        # A GPU is usually quiet, so its first blocks sample for only a fifth of the set-up time.
        self._quick_blocks = 0 if on_cpu else 12

    def time(self, least_s: float) -> Block:
        """Times one block. It samples for about as long as the last set-up took, and at least `least_s`."""
        start = time.perf_counter()
        order = random.sample(range(len(self._sides)), len(self._sides))
        self._pulse.beat(EITHER_SIDE)
        self.unload()
        self._buffers.allocate(self._batch if self._rotates else 1)
        loaded = {}
        for index in order:
            self._pulse.beat(index)
            loaded[index] = self._driver.load(steps(self._sides[index]), self._buffers.regions(index))
        programs = self._programs = [loaded[index] for index in range(len(order))]

        for index in random.sample(order, len(order)):
            self._buffers.reset(index)
        for index in random.sample(order, len(order)):
            self._sample(programs, index, self._batch if self._steady else 1)
        first = not self._steady
        if first:
            self._warm_up(programs, order)

        sampling = time.perf_counter()
        samples = self._interleave(programs, order, max(least_s, self._overhead_s))
        sampling = time.perf_counter() - sampling
        if self._crowding:
            samples = self._crowding.remove(samples)

        damage = self._damage(lambda: self._inspect(order[0]))  # as the last timed launch left them
        # On shared buffers, a side that had stopped writing would inherit the other's answer.
        for index in range(len(programs)):
            self._pulse.beat(index)
            self._buffers.reset(index)
            self._run(programs, index, 1)
            self._outputs[index].append(self._buffers.inspect(index))
        outputs = [list(filter(None, given)) for given in self._outputs]
        self._outputs = [[] for _ in programs]
        if damage := damage or self._damage(self._buffers.require_shared_intact):
            self._watching = True
            self._buffers.forget_outputs()
            self.time(least_s)
            self._pulse.beat(EITHER_SIDE)
            raise Failed(damage.status, f"one of the two sides, and only once: {damage}")
        self._quick_blocks -= 1
        if not first:
            self._overhead_s = (time.perf_counter() - start - sampling) / (5 if self._quick_blocks > 0 else 1)
        return Block(samples=samples, tick_ns=self._driver.tick_ns / self._batch, calls=self._batch, outputs=outputs)

    def try_unseen(self, index: int, unseen: Unseen) -> Outputs | None:
        """Runs new inputs on the load that the last block timed, which still has anything that it cached."""
        self._pulse.beat(index)
        return self._buffers.try_unseen(index, unseen, self._programs[index])

    def unload(self) -> None:
        while self._programs:
            self._pulse.beat(len(self._programs) - 1)
            self._programs.pop().close()
        self._pulse.beat(EITHER_SIDE)

    def _sample(self, programs: Sequence[Program], index: int, batch: int) -> float:
        self._pulse.beat(index)
        self._buffers.restore(index, batch)
        if self._flush:
            self._driver.copy(*self._flush)
        with self._crowding.launching(index) if self._crowding else nullcontext():
            elapsed = self._run(programs, index, batch)
        # A launch within one tick reads as zero, and still took some time.
        return max(elapsed, self._driver.tick_ns / 2, 1) / batch

    def _run(self, programs: Sequence[Program], index: int, batch: int) -> float:
        elapsed = programs[index].run(batch)
        if self._watching:
            self._buffers.require_shared_intact()
            self._inspect(index)
        return elapsed

    def _inspect(self, index: int) -> None:
        if not self._feeds_back:
            self._outputs[index].append(self._buffers.inspect(index))

    def _damage(self, inspection: Callable[[], None]) -> Failed | None:
        """Returns damage that either side could have done. The block is then rerun with a check after every sample."""
        try:
            inspection()
        except Failed as error:
            if len(self._sides) == 1 or self._watching:
                raise
            return error
        return None

    def _warm_up(self, programs: Sequence[Program], order: Sequence[int]) -> None:
        """Runs until times stop falling, as clocks rise and caches fill. Both sides get the slower one's batch size."""
        best, calm, batch = math.inf, 0, 1
        deadline = time.perf_counter() + _MAX_WARM_UP_S
        while calm < _STEADY_ROUNDS and time.perf_counter() < deadline:
            slowest = max(self._sample(programs, index, batch) for index in order)
            calm = 0 if slowest < 0.99 * best else calm + 1
            best = min(best, slowest)
            batch = max(1, min(math.ceil(self._driver.sample_ns / best), self._max_batch))
        self._batch, self._steady = batch, True

    def _interleave(self, programs: Sequence[Program], order: list[int], seconds: float) -> list[list[float]]:
        """ABBA or BAAB at random, so that neither drift nor going first favours a side."""
        samples: list[list[float]] = [[] for _ in programs]
        start = time.perf_counter()
        while True:
            random.shuffle(order)
            for index in (*order, *order[::-1]):
                samples[index].append(self._sample(programs, index, self._batch))
            pairs = len(samples[0])
            halfway_through_another = (time.perf_counter() - start) * (pairs + 1) / pairs
            if halfway_through_another >= seconds or pairs >= _MAX_PAIRS:
                return samples
