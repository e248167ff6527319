"""Corrects a block on a CPU driver (PoCL, lavapipe) in which other processes took some of the cores.

A neighbour on one of two cores doubles a launch's wall time, but not the CPU time of the driver's threads. A launch's
"pace" is wall time over CPU time: 0.5 if it had two cores to itself.
"""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

_CROWDED = 1.06
"""A launch whose pace is this much above its side's best had to share a core."""
_TOLERATED = 0.25
"""Up to this fraction of crowded launches, wall time is still the better estimate."""
_ALIKE = 1.1
"""Sides whose best paces are further apart than this differ in how parallel they are, which is part of the result."""
_TELLING_LAUNCHES = 6


class Crowding:
    def __init__(self, sides: int) -> None:
        # The process's own clock leaves out a thread that is still running, so each thread's is read.
        others = {int(task.name) for task in Path("/proc/self/task").iterdir()} - {threading.get_native_id()}
        self._clocks = dict.fromkeys((~thread << 3 | 6 for thread in others), 0)  # as pthread_getcpuclockid does
        self._used: list[list[int]] = [[] for _ in range(sides)]
        self._paces: list[list[float]] = [[] for _ in range(sides)]

    @contextmanager
    def launching(self, side: int) -> Iterator[None]:
        before = self._processor_ns()
        yield
        self._used[side].append(self._processor_ns() - before)

    def remove(self, samples: list[list[float]]) -> list[list[float]]:
        """The samples are those of each side's latest launches."""
        used = [latest[-len(samples[0]) :] for latest in self._used]
        self._used = [[] for _ in samples]
        return self.uncrowded(samples, used)

    def uncrowded(self, samples: list[list[float]], used: Sequence[Sequence[float]]) -> list[list[float]]:
        """The samples, or where many of a side's were crowded, both sides' processor times at the best pace so far."""
        processor = np.array(used)
        if processor.min() <= 0:
            return samples
        paces = np.array(samples) / processor
        for history, latest in zip(self._paces, paces, strict=True):
            history.extend(latest)
        if self._differ_in_parallelism():
            return samples
        best = np.quantile(self._paces, 0.1, axis=1)
        best = np.minimum(best, _ALIKE * best.min())
        crowded = (paces > _CROWDED * best[:, None]).mean(axis=1)
        return samples if crowded.max() <= _TOLERATED else [list(side) for side in processor * best.mean()]

    def _differ_in_parallelism(self) -> bool:
        """Whether one side has nearly all the best paces. On a busy host these are few, so a handful is no proof."""
        paces = np.array(self._paces)
        counts = (paces <= _ALIKE * np.quantile(paces, 0.05)).sum(axis=1)
        return bool(counts.max() >= _TELLING_LAUNCHES * (counts.min() + 1))

    def _processor_ns(self) -> int:
        for clock in self._clocks:
            with suppress(OSError):  # the thread has ended
                self._clocks[clock] = time.clock_gettime_ns(clock)
        return sum(self._clocks.values())
