"""Times calls: on the host's clock, and on a GPU also by the device's own record of when it was busy."""

import ctypes
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from statistics import median
from time import perf_counter_ns, sleep  # bound now, so that the timed code cannot replace them
from typing import Any

from kernwatch.reports.terms import clip
from kernwatch.workers.backends.python.cuda import Context
from kernwatch.workers.backends.python.cupti import Activity, Tracer
from kernwatch.workers.wire.calls import MAX_ACTIVITIES, Traced
from kernwatch.workers.wire.channel import Failed

_BEGIN, _END, _MARK_BYTES = 0xB7, 0xE7, 3
_MARKS = {f"with {byte:#04x}" for byte in (_BEGIN, _END)}
_MAX_NAME = 300  # C++ templates run to thousands of characters
LATE = "it went on working after it had returned, as on a background thread, and that work would not be timed"


@dataclass
class Window:
    """One sample."""

    call_ns: float
    activities: list[Activity] = field(default_factory=list)

    @property
    def device_ns(self) -> float:
        """Work that overlaps, on several streams, counts once."""
        busy = reached = 0
        for start, end in sorted((one.start, one.end) for one in self.activities if one.kind != "sync"):
            busy += max(0, end - max(start, reached))
            reached = max(reached, end)
        return busy


class Clock:
    gpu = False

    def __init__(self, cold: bool, host_cache_bytes: int) -> None:
        self.cold = cold
        self._windows: list[Window] = []
        self._flush = [ctypes.create_string_buffer(2 * host_cache_bytes) for _ in range(2 * cold)]

    @property
    def gpu_share(self) -> float:
        return 0

    def time(self, run: Callable[[], Any]) -> Any:
        if self.cold:
            ctypes.memmove(self._flush[0], self._flush[1], len(self._flush[0]))
        start = perf_counter_ns()
        outputs = run()
        self._windows.append(Window(max(1, perf_counter_ns() - start)))
        return outputs

    def take(self, after_s: float = 0) -> list[Window]:
        """Those since the last time. after_s: waits so long first, and objects to work that came after the last."""
        if after_s:
            sleep(after_s)
        windows, self._windows = self._windows, []
        return windows


class GpuClock(Clock):
    """Each call lies between two tiny fills, by which its work is told from the copies that restore its inputs."""

    gpu = True

    def __init__(self, cold: bool, host_cache_bytes: int) -> None:
        super().__init__(cold, 0)
        self._tracer, self._context = Tracer(), Context()
        self._mark = self._context.allocate(_MARK_BYTES)
        self._flush_bytes = 2 * self._context.cache_bytes
        self._flushed = [self._context.allocate(self._flush_bytes) for _ in range(2 * cold)]

    @property
    def gpu_share(self) -> float:
        return self._context.share_in_use

    def time(self, run: Callable[[], Any]) -> Any:
        context = self._context
        context.wait()
        if self.cold:
            context.copy(self._flushed[0], self._flushed[1], self._flush_bytes)
        context.fill(self._mark, _BEGIN, _MARK_BYTES)
        context.wait()
        start = perf_counter_ns()
        outputs = run()
        context.wait()
        self._windows.append(Window(perf_counter_ns() - start))
        context.fill(self._mark, _END, _MARK_BYTES)
        return outputs

    def take(self, after_s: float = 0) -> list[Window]:
        windows = super().take(after_s)
        self._context.wait()
        late = share_out(self._tracer.take(), windows)
        if after_s and late:
            raise Failed("wrong", f"{LATE}: {clip(late[0].name, _MAX_NAME)}")
        if not all(window.device_ns for window in windows):
            raise Failed("wrong", 'it did no work on the GPU: it remembers its answer, or needs device="cpu"')
        return windows


def share_out(activities: list[Activity], windows: list[Window]) -> list[Activity]:
    """Gives each window the activities between its marks, and returns the device's work after the last."""
    marks = [one for one in activities if one.kind == "fill" and one.nbytes == _MARK_BYTES and one.name in _MARKS]
    if len(marks) != 2 * len(windows) or not all(one.start for one in activities):
        raise Failed("unsupported", "CUPTI lost records of its work on the GPU; does it start a profiler of its own?")
    starts, orders = sorted(mark.start for mark in marks), sorted(mark.order for mark in marks)
    late = []
    for one in sorted(set(activities) - set(marks), key=lambda one: one.start):
        passed = bisect(orders, one.order) if one.kind == "sync" else bisect(starts, one.start)
        if passed % 2:
            windows[passed // 2].activities.append(one)
        elif marks and passed == len(marks) and one.kind != "sync":
            late.append(one)
    for window in windows:
        waits = [one for one in window.activities if (one.kind, one.name) == ("sync", "device")]
        window.activities = [one for one in window.activities if one not in waits[:1] + waits[-1:]]  # the clock's own
    return late


def table(windows: Iterable[Window]) -> list[Traced]:
    """What one call does, the longest first."""
    found: dict[tuple[str, str], list[list[Activity]]] = defaultdict(list)
    calls = 0
    for window in windows:
        calls += 1
        groups = defaultdict(list)
        for one in window.activities:
            groups[one.kind, one.name].append(one)
        for key, group in groups.items():
            found[key].append(group)
    rows = [_row(groups, calls) for groups in found.values()]
    return sorted(rows, key=lambda row: -row.time_ns)[:MAX_ACTIVITIES]


def _row(groups: list[list[Activity]], calls: int) -> Traced:
    longest = max(groups[-1], key=lambda one: one.end - one.start)
    registers, shared_bytes, count, size = longest.launch or (None,) * 4
    return Traced(
        kind=longest.kind,
        name=clip(longest.name, _MAX_NAME),
        count=sum(map(len, groups)) / calls,
        time_ns=median(sum(one.end - one.start for one in group) for group in groups) * len(groups) / calls,
        bytes=longest.nbytes and sum(one.nbytes or 0 for one in groups[-1]),
        registers=registers,
        shared_bytes=shared_bytes,
        groups=count,
        group_size=size,
    )
