"""The pipeline's handles on callers, the processes that run Python calls, and on the parents that fork them.

Importing torch takes seconds, so a parent does it once. Sides with the same interpreter share a parent, so that any
bias from its memory layout affects both.
"""

import itertools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from kernwatch.workers.host.child import Answer, Child, ChildFailed, Interpreter
from kernwatch.workers.host.nvml import nvidia_uuid
from kernwatch.workers.pipeline.calls.side import Side
from kernwatch.workers.pipeline.planning import PLAN_TIMEOUT_S
from kernwatch.workers.pipeline.work import Work
from kernwatch.workers.wire import calls as m
from kernwatch.workers.wire.channel import Said, encode

_FRAMEWORKS = ("torch", "triton", "jax", "jaxlib", "cupy")
_VARIABLES = {
    "TRITON_CACHE_AUTOTUNING": "1",  # or every process would tune again, and could choose differently
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # or the first side takes three quarters of the GPU's memory
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",  # so that asking whether there is a GPU leaves a process fit to be forked
    "CUDA_LAUNCH_BLOCKING": "0",
}
_numbers = itertools.count()


class Caller:
    """Frozen between its requests."""

    def __init__(
        self, parent: Child, side: Side, rehearse: Sequence[m.Subject] = (), foresee: Sequence[m.Subject] = ()
    ) -> None:
        """It starts while others do. Its first answer is `Done`."""
        self._parent, self._number, self._ended = parent, next(_numbers), False
        self.side = side
        self.tell(side.start(list(rehearse), list(foresee)))

    @property
    def alive(self) -> bool:
        """A caller that crashes or hangs takes its parent along, and so the parent's other callers."""
        return self._parent.alive and not self._ended

    def tell(self, request: Said) -> None:
        self._parent.ask(m.Tell(caller=self._number, line=encode(request).decode()), m.Done, PLAN_TIMEOUT_S)

    def hear(self, answer: type[Answer], timeout: float = PLAN_TIMEOUT_S) -> Answer:
        return self._parent.ask(m.Hear(caller=self._number), answer, timeout)

    def ask(self, request: Said, answer: type[Answer], timeout: float = PLAN_TIMEOUT_S) -> Answer:
        return self._parent.ask(m.Hear(caller=self._number, line=encode(request).decode()), answer, timeout)

    def end(self) -> None:
        with suppress(ChildFailed):
            if self.alive:
                self._parent.ask(m.End(caller=self._number), m.Done, PLAN_TIMEOUT_S)
        self._ended = True


class Parents:
    def __init__(self, work: Work, sides: Sequence[Side]) -> None:
        self._work, self._sides = work, sides
        self._parents: dict[Interpreter, Child] = {}
        self._preloaded: dict[Child, int] = {}
        self._unforkable: dict[Interpreter, int] = {}

    @property
    def shared(self) -> bool:
        return len({side.interpreter for side in self._sides}) == 1

    def of(self, side: Side) -> Child:
        """With the libraries imported that all its sides are known to use."""
        interpreter = side.interpreter
        parent = self._parents.get(interpreter)
        if not (parent and parent.alive):
            parent = self._parents[interpreter] = self._start(interpreter)
        request = self._preload(interpreter)
        if len(request.modules) > self._preloaded.get(parent, 0):
            self._preloaded[parent] = len(request.modules)
            if (harmless := parent.ask(request, m.Preloaded, PLAN_TIMEOUT_S).harmless) is not None:
                self._unforkable[interpreter] = min(harmless, len(request.modules) - 1)
                parent.close()
                return self.of(side)
        return parent

    def close(self) -> None:
        """They are started again when next needed."""
        for parent in self._parents.values():
            parent.close()

    def _preload(self, interpreter: Interpreter) -> m.Preload:
        known = [side.imports for side in self._sides if side.interpreter == interpreter]
        if not (imports := list(filter(None, known))) or len(imports) < len(known):
            return m.Preload(modules=[], project=[])
        common = set.intersection(*(set(one.libraries) for one in imports))
        modules = sorted(
            (name for name in imports[0].libraries if name in common),
            key=lambda name: name.partition(".")[0] not in _FRAMEWORKS,  # first, as they matter most and do no harm
        )
        project = [name for one in imports for name in one.project]
        return m.Preload(modules=modules[: self._unforkable.get(interpreter)], project=project)

    def _start(self, interpreter: Interpreter) -> Child:
        device = self._work.device
        if gpu := device.kind == "gpu":
            visible = {"CUDA_VISIBLE_DEVICES": nvidia_uuid(device.hardware) or ""}
        else:  # work on a GPU would not be waited for
            visible = {"CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu"}
        python = replace(interpreter, variables=(*_VARIABLES.items(), *interpreter.variables, *visible.items()))
        roots = [side.planner.checkout.root for side in self._sides]
        return Child("kernwatch.workers.children.caller", self._work.workspace, roots, gpu=gpu, python=python)
