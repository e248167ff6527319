"""Blocks of Python calls. A new pair of processes gives one block of every comparison that is still open."""

import math
import os
import random
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from statistics import median
from typing import TypeVar

from kernwatch.workers.host.child import Answer, ChildFailed
from kernwatch.workers.pipeline.calls.callers import Caller, Parents
from kernwatch.workers.pipeline.calls.candidate import CallCandidate
from kernwatch.workers.pipeline.calls.verifier import first_call_timeout_s
from kernwatch.workers.pipeline.source import BlockSource, Sides
from kernwatch.workers.pipeline.work import Work
from kernwatch.workers.wire import calls as m
from kernwatch.workers.wire.channel import EITHER_SIDE, Said
from kernwatch.workers.wire.messages import Samples

Calls = Sides[CallCandidate]
T = TypeVar("T")

_SAMPLE_NS = 50_000  # short calls are batched up to this
_TURN_NS = 1_500_000  # one side's turn: switching sides takes a tenth of this, and a burst of noise lasts far longer
_LEAD_IN_NS = 3_000_000  # a longer call hardly notices that it finds the caches cold
_MOST_SAMPLES = 2000
_GPU_TICK_NS = 32
_FIRST_UNSEEN_SEED = 1000
_LARGE_BYTES = 256 << 20  # of a problem that is not rehearsed
_ONE_SIDES_SHARE = 0.4  # of a GPU's memory; the sides make a problem that needs more one after the other
_MOST_PAIRS_AHEAD = 4


def _on_side(index: int, step: Callable[[], T]) -> T:
    try:
        return step()
    except ChildFailed as error:
        error.side = index
        raise


class CallSource(BlockSource[CallCandidate]):
    def __init__(self, parents: Parents, work: Work, wanted: Sequence[Calls]) -> None:
        self.device = work.device
        self._parents, self._work = parents, work
        candidates = [one for sides in wanted for one in sides]
        self._on_host = self.device.kind == "cpu" or any(one.whole_call for one in candidates)
        self._ready: list[list[Caller]] = []
        self._setup_s: dict[Calls, float] = {}
        # Opening a GPU takes most of a second, and disturbs it, so several pairs do that at once between the timings.
        # One that waits holds at most what it has rehearsed, and the pair at work holds the largest problem.
        rehearsed = max((one.gpu_share for one in candidates if not _is_large((one,))), default=0)
        room = 1 + int((_ONE_SIDES_SHARE - max(one.gpu_share for one in candidates)) / max(0.02, rehearsed))
        cores = len(os.sched_getaffinity(0)) // 4
        forked = self.device.kind == "gpu" and not self._new_parents
        self._ahead = max(1, min(_MOST_PAIRS_AHEAD, room, cores)) if forked else 1

    @property
    def _new_parents(self) -> bool:
        """Whether each block needs new parents: unshared ones would each bias their side. GPU time is not affected."""
        return self._on_host and not self._parents.shared

    def blocks(self, wanted: Mapping[Calls, float]) -> Mapping[Calls, Samples | ChildFailed]:
        found: dict[Calls, Samples | ChildFailed] = {}
        pairs: dict[int, list[Caller]] = {}  # by their size: what is timed alone has a process to itself
        for sides in sorted(random.sample(list(wanted), len(wanted)), key=len):
            try:
                if len(sides) not in pairs or not all(caller.alive for caller in pairs[len(sides)]):
                    _end(pairs.pop(len(sides), []))
                    pairs[len(sides)] = self._pair(sides, [other for other in wanted if len(other) == len(sides)])
                found[sides] = self._block(pairs[len(sides)], sides, wanted[sides])
            except ChildFailed as error:
                found[sides] = error
                _end(pairs.pop(len(sides), []))
        for pair in pairs.values():
            _end(pair)
        if self._new_parents:
            self._parents.close()
        return found

    @contextmanager
    def afresh(self) -> Iterator[None]:
        if self._on_host:
            self._parents.close()
        yield

    def close(self) -> None:
        while self._ready:
            _end(self._ready.pop())

    def _pair(self, sides: Calls, others: Sequence[Calls]) -> list[Caller]:
        self._ready = [pair for pair in self._ready if all(caller.alive for caller in pair)]
        if len(sides) == 2 and self._ahead > 1 and not self._ready:
            try:
                self._start(self._ready, self._ahead, sides, others)
            except ChildFailed:  # it will fail again in its own turn, where it is clear whose failure it is
                self._ahead = 1
                self.close()
        if len(sides) == 2 and self._ready:
            return self._ready.pop()
        pairs: list[list[Caller]] = []
        try:
            self._start(pairs, 1, sides, [])
        except ChildFailed:
            _end(pairs[0])
            raise
        return pairs[0]

    def _start(self, pairs: list[list[Caller]], count: int, sides: Calls, coming: Sequence[Calls]) -> None:
        order = range(len(sides))
        for _ in range(count):
            pairs.append(pair := [])
            shuffled = random.sample(order, len(order))
            for index in shuffled:
                side = sides[index].side
                small = [other[index].subject for other in coming if not _is_large(other)]
                large = [other[index].subject for other in coming if _is_large(other)][:1]
                pair.append(_on_side(index, lambda: Caller(self._parents.of(side), side, small, large)))  # noqa: B023
            pair[:] = [pair[shuffled.index(index)] for index in order]
        for pair in pairs:
            for index, caller in enumerate(pair):
                _on_side(index, lambda: caller.hear(m.Done))  # noqa: B023

    def _block(self, pair: list[Caller], sides: Calls, least_s: float) -> Samples:
        start = time.perf_counter()
        arranged = self._ask_both(pair, sides, [m.Arrange(subject=one.subject) for one in sides], m.Arranged)
        sampling = time.perf_counter()
        on_host = self.device.kind == "cpu" or any(one.whole_call for one in sides)
        share = 0.5 if on_host else 0.2  # a GPU's own times scatter little within one process
        turns = self._interleave(pair, sides, arranged, max(least_s, share * self._setup_s.get(sides, 0)))
        sampling = time.perf_counter() - sampling
        concluded = self._ask_both(pair, sides, [m.Conclude()] * len(sides), m.Concluded)
        self._setup_s[sides] = min(self._setup_s.get(sides, math.inf), time.perf_counter() - start - sampling)

        calls = [[sample for turn in side for sample in turn.call_ns] for side in turns]
        devices = [[sample for turn in side for sample in turn.device_ns] for side in turns]
        samples = calls if on_host else devices
        if len(set(map(len, (*calls, *samples)))) != 1 or len(samples[0]) < 2:
            raise ChildFailed("crashed", "its process gave an unusable answer", EITHER_SIDE)
        for candidate, call_ns, device_ns, summary in zip(sides, calls, devices, concluded, strict=True):
            candidate.concluded = summary
            candidate.call_ns.append(median(call_ns))
            candidate.device_ns += [median(device_ns)] if device_ns else []
        batch = min(side[0].batch for side in turns)
        return Samples(samples=samples, tick_ns=1 / batch if on_host else _GPU_TICK_NS, calls=batch)

    def _ask_both(
        self, pair: list[Caller], sides: Calls, requests: Sequence[Said], answer: type[Answer]
    ) -> list[Answer]:
        timeout, answers = first_call_timeout_s(self._work), {}
        order = random.sample(range(len(pair)), len(pair))
        # At once, unless that takes too much memory. A crash ends both, and is seen on the side that it was.
        on_gpu = self.device.kind == "gpu"
        crowded = any(one.gpu_share > _ONE_SIDES_SHARE for one in sides) if on_gpu else _is_large(sides)
        for group in [[index] for index in order] if crowded else [order]:
            for index in group:
                _on_side(index, lambda: pair[index].tell(requests[index]))  # noqa: B023
            for index in group:
                answers[index] = _on_side(index, lambda: pair[index].hear(answer, timeout))  # noqa: B023
        return [answers[index] for index in range(len(pair))]

    def _interleave(
        self, pair: list[Caller], sides: Calls, arranged: Sequence[m.Arranged], seconds: float
    ) -> list[list[m.Turned]]:
        """ABBA or BAAB at random, with the batch and the turn that suit the slower side."""
        call_ns, sample_ns = max(one.call_ns for one in arranged), max(one.sample_ns for one in arranged)
        batch = math.ceil(_SAMPLE_NS / call_ns) if all(one.batches for one in arranged) else 1
        unseen = any(one.remembers for one in sides)
        turn = m.Turn(
            samples=1 if unseen else max(1, round(_TURN_NS / max(sample_ns, batch * call_ns))),
            batch=batch,
            lead_in=sample_ns < _LEAD_IN_NS,
        )
        timeout = first_call_timeout_s(self._work) if unseen else self._work.method.timeout_s
        turns: list[list[m.Turned]] = [[] for _ in pair]
        order, start = list(range(len(pair))), time.perf_counter()
        while True:
            random.shuffle(order)
            for index in (*order, *order[::-1]):
                if unseen:
                    turn = turn.model_copy(update={"seed": _FIRST_UNSEEN_SEED + len(turns[index]) * 2})
                turns[index].append(_on_side(index, lambda: pair[index].ask(turn, m.Turned, timeout)))  # noqa: B023
            count = len(turns[0])
            halfway_through_another = (time.perf_counter() - start) * (count + 1) / count
            if halfway_through_another >= seconds or count * turn.samples >= _MOST_SAMPLES:
                return turns


def _is_large(sides: Calls) -> bool:
    return any(one.problem and one.problem.nbytes > _LARGE_BYTES for one in sides)


def _end(pair: Sequence[Caller]) -> None:
    for caller in pair:
        caller.end()
