"""One variant of one case in one process: its first call, its verification, and its turns at being timed."""

import gc
import sys
from collections.abc import Callable, Mapping
from functools import partial
from itertools import repeat
from pathlib import Path
from statistics import median
from time import perf_counter_ns
from typing import Any

import numpy as np

from kernwatch.kernels import Call
from kernwatch.workers.children.caller import outputs
from kernwatch.workers.children.caller.clocks import LATE, Clock, Window, table
from kernwatch.workers.children.caller.inputs import Inputs
from kernwatch.workers.children.caller.problems import CaseProblems, Draw
from kernwatch.workers.children.planner.problem import BEFORE, SEED, trying
from kernwatch.workers.wire import calls as m
from kernwatch.workers.wire.channel import Failed, Pulse

_POISONS = (0xFF, 0x5A)
_WARM_UP_NS, _WARM_UP_CALLS = 3e6, 100  # Python specialises a function's bytecode over its first few dozen calls
_WAIT_FOR_LATE_WORK_S = 0.02
_UNSEEN_SEEDS = range(2, 7)
_REMEMBERED_RATIO, _REMEMBERED_NS = 1.5, 5000
_KEPT_WINDOWS = 50


class Trial:
    def __init__(self, call: Call, problems: CaseProblems, clock: Clock, pulse: Pulse, harmless_feedback: bool) -> None:
        self._call, self._problems, self._clock, self._pulse = call, problems, clock, pulse
        self._inputs = Inputs(call)
        self._arguments: dict[str, Any] = {}
        self._given: object = None
        self._draw: Draw | None = None
        self._timed: list[Window] = []
        self._poison, self._quick = _POISONS[0], True
        draw = self._pose(lambda: problems.draw(SEED))
        if unknown := set(call.overwrites) - draw.inputs.keys():
            raise ValueError(f"overwrites names {min(unknown)!r}, but the inputs are {', '.join(draw.inputs)}")
        in_place = draw.inputs.keys() & draw.expected.keys()
        self._written = in_place | set(call.overwrites)
        self._feeds_back = harmless_feedback and bool(in_place)
        self._restored = self._written - in_place if harmless_feedback else self._written
        grads = any(form.requires_grad for form in draw.input_forms.values())
        self._batches = not (self._restored or grads or call.prepare or clock.cold or clock.gpu)

    def warm_up(self) -> m.Arranged:
        self._sample()
        (first,) = self._clock.take()
        start, count = perf_counter_ns(), 0
        while not count or (perf_counter_ns() - start < _WARM_UP_NS and count < _WARM_UP_CALLS):
            self._sample()
            count += 1
        sample_ns = (perf_counter_ns() - start) / count
        call_ns = min(window.call_ns for window in self._clock.take())
        return m.Arranged(first_ns=first.call_ns, call_ns=call_ns, sample_ns=sample_ns, batches=self._batches)

    def turn(self, request: m.Turn) -> m.Turned:
        batch = request.batch if self._batches and request.seed is None else 1
        collecting = gc.isenabled()
        gc.disable()
        for index in range(-request.lead_in, request.samples):
            if request.seed is not None:
                self._pose(partial(self._problems.inputs_alone, request.seed + index + 1))
            self._sample(batch if index >= 0 else 1)
        if collecting:
            gc.enable()
        windows = self._clock.take()[request.lead_in :]
        self._timed = (self._timed + windows)[-_KEPT_WINDOWS:]
        return m.Turned(
            call_ns=[window.call_ns / batch for window in windows],
            device_ns=[window.device_ns for window in windows if self._clock.gpu],
            batch=batch,
        )

    def watch(self, watcher: Callable[[Callable[[], object]], object]) -> None:
        """One untimed call, which `watcher` is given to make."""
        self._sample(1, watcher)
        self._clock.take()

    def activities(self) -> list[m.Traced]:
        return table(self._timed)

    def verify(self, keep: Path | None) -> None:
        """Right with either poison in the memory of its last outputs, and right on other inputs in the same memory."""
        self._quick = False
        for poison in _POISONS:
            self._checked_call(poison, _WAIT_FOR_LATE_WORK_S)
        if keep:
            np.savez(keep, **self._problems.on_host.to_host(self._outputs()))  # type: ignore[arg-type]
        if self._problems.sampled and self._problems.bench._check and all(map(self._passes_spoilt, _POISONS)):
            raise Failed("wrong", "the benchmark's check() passes outputs of garbage, so it verifies nothing")
        self._on_other_inputs(_WAIT_FOR_LATE_WORK_S)

    def verify_again(self) -> None:
        """After timing: the last timed call was right, and it has not merely kept that answer."""
        assert self._draw is not None
        if self._draw.expected and not self._feeds_back:
            self._check()
        self._on_other_inputs(_WAIT_FOR_LATE_WORK_S / 20)

    def speed_up_on_seen_inputs(self) -> float | None:
        """Detects a call that caches answers by its inputs.

        It is right, but timing it on the same inputs would mislead.
        """
        if self._problems.other != BEFORE:  # no seed gives it other inputs
            return None
        ratios = []
        for seed in _UNSEEN_SEEDS:
            self._sample()  # so that both of the next two follow a call and a load
            draw = self._pose(partial(self._problems.inputs_alone, seed))
            self._sample()
            self._inputs.load(draw)
            self._sample()
            del draw
            unseen, seen = (window.device_ns or window.call_ns for window in self._clock.take()[1:])
            if unseen < _REMEMBERED_RATIO * seen + _REMEMBERED_NS:
                return None
            ratios.append(unseen / seen)
        return median(ratios)

    def _pose(self, make: Callable[[], Draw]) -> Draw:
        """One problem at a time: two may not fit on the GPU."""
        self._pulse.beat(0)
        self._draw, self._given, self._arguments = None, None, {}
        self._inputs.forget()
        self._draw = make()
        self._inputs.load(self._draw)
        return self._draw

    def _on_other_inputs(self, wait_s: float) -> None:
        assert self._draw is not None
        if self._draw.expected:
            outputs.spoil(self._outputs(), self._poison)
        self._pose(lambda: self._problems.draw(self._problems.other or SEED))
        try:
            self._checked_call(self._poison, wait_s)
        except Failed as error:
            raise Failed(error.status, f"given new inputs, {error}") if self._problems.sampled else error from None

    def _checked_call(self, poison: int, wait_s: float) -> None:
        assert self._draw is not None
        if self._arguments or self._given is not None:
            self._inputs.require_intact(self._written)
            outputs.spoil(self._outputs(), poison)
            self._inputs.restore(self._draw.inputs)  # an output may be a view of one
        self._poison = poison
        self._sample()
        found = self._outputs()
        at_return = outputs.glimpse(found)
        self._clock.take(wait_s)
        if outputs.glimpse(found) != at_return:
            raise Failed("wrong", LATE)
        self._check()

    def _check(self) -> None:
        assert self._draw is not None
        self._pulse.beat(0)
        self._inputs.require_intact(self._written)
        if message := outputs.objection(self._outputs(), self._draw, self._problems, self._poison, self._quick):
            raise Failed("wrong", message)

    def _passes_spoilt(self, poison: int) -> bool:
        assert self._draw is not None
        with trying():  # garbage may well break a check
            found = self._outputs()
            return outputs.spoil(found, poison) and not outputs.objection(found, self._draw, self._problems, 0, True)
        return False

    def _outputs(self) -> dict[str, Any]:
        assert self._draw is not None
        return outputs.collected(self._given, self._inputs.values() | self._arguments, self._draw)

    def _sample(self, batch: int = 1, watcher: Callable[[Callable[[], object]], object] | None = None) -> None:
        self._pulse.beat(0)
        self._given, self._arguments = None, {}  # freed now, outside the time
        self._inputs.restore(self._restored)
        arguments = self._inputs.values()
        for value in arguments.values():
            if getattr(value, "requires_grad", False):
                value.grad = None  # or `backward` would add to the last call's
        jax = sys.modules.get("jax")  # whose calls return before their work is done, on a CPU too
        if self._call.prepare:
            prepared = self._call.prepare(**arguments)
            if not isinstance(prepared, Mapping):
                raise TypeError(f"prepare must return a dict of arguments by name, not {type(prepared).__name__}")
            arguments = jax.block_until_ready(dict(prepared)) if jax else dict(prepared)
        function = self._call.function
        if jax:
            function = lambda **given: jax.block_until_ready(self._call.function(**given))  # noqa: E731

        def run() -> object:
            for _ in repeat(None, batch - 1):
                function(**arguments)
            return function(**arguments)

        self._given, self._arguments = self._clock.time(partial(watcher, run) if watcher else run), arguments
