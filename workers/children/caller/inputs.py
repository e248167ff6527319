"""The arrays that a call is given: on its device, laid out as `inputs` made them, and between guards."""

from collections.abc import Collection
from typing import Any

import numpy as np

from kernwatch.kernels import Call
from kernwatch.workers.children.caller.problems import Draw
from kernwatch.workers.children.planner import libraries
from kernwatch.workers.children.planner.libraries import Native, NumPy
from kernwatch.workers.children.planner.on_host import Form
from kernwatch.workers.wire.channel import Failed

_GUARD_BYTES = 4096
_GUARD = 0xFF  # a NaN in every float, so that a read past the end spoils the answer


def _strides(shape: tuple[int, ...], given: list[int]) -> list[int]:
    """As given, unless elements would overlap or run backwards."""
    reach = 1
    for stride, size in sorted((stride, size) for stride, size in zip(given, shape, strict=True) if size > 1):
        if stride < reach:
            return [int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]
        reach = stride * size
    return [max(stride, 1) for stride in given]


class _Slot:
    """One input's memory, which stays in its place while its contents change."""

    def __init__(self, library: NumPy, like: Native, form: Form, gpu: bool) -> None:
        self.library, self.key = library, (tuple(like.shape), library.dtype(like))
        self.value: Native = None
        self._guards: tuple[Native, ...] = ()
        if library.mutable:
            strides = _strides(tuple(like.shape), form.strides)
            span = (1 + sum((size - 1) * step for size, step in zip(like.shape, strides, strict=True))) * like.itemsize
            start = _GUARD_BYTES + form.offset - form.offset % like.itemsize
            memory = library.allocate(start + span + _GUARD_BYTES, gpu)
            library.fill(memory, _GUARD)
            self._guards = memory[:start], memory[start + span :]
            self.value = library.view(memory[start : start + span], like, strides)
            if form.requires_grad and library.name == "torch":
                self.value.requires_grad_()

    def write(self, source: Native) -> None:
        if self.library.mutable:
            self.library.assign(self.value, source)
        else:
            self.value = self.library.copy(source)

    def damage(self, name: str, source: Native | None) -> str | None:
        """source: what it must still hold."""
        for guard, where in zip(self._guards, ("before the start", "past the end"), strict=False):
            if (libraries.to_host(guard) != _GUARD).any():
                return f"it wrote {where} of {name}"
        if source is not None and self.library.mutable and not self.library.same(self.value, source):
            return f"it changed its input {name}; if it may, say so with Call(..., overwrites=[{name!r}])"
        return None


class Inputs:
    def __init__(self, call: Call) -> None:
        self._call, self._gpu = call, call.device == "cuda"
        self._slots: dict[str, _Slot] = {}
        self._sources: dict[str, Native] = {}

    def values(self) -> dict[str, Any]:
        return self._sources | {name: slot.value for name, slot in self._slots.items()}

    def load(self, draw: Draw) -> None:
        self._sources = {}
        for name, value in draw.inputs.items():
            form = draw.input_forms[name]
            if form.library not in libraries.LIBRARIES:
                self._sources[name] = form.restored(value)
                continue
            library = self._library(form)
            source = self._sources[name] = libraries.moved(value, library, self._gpu)
            if name not in self._slots or self._slots[name].key != (tuple(source.shape), library.dtype(source)):
                self._slots[name] = _Slot(library, source, form, self._gpu)
        self.restore(self._slots)

    def forget(self) -> None:
        """Lets the problem's own arrays go, before the next is made."""
        self._sources = {}

    def restore(self, names: Collection[str]) -> None:
        for name in self._slots.keys() & names:
            self._slots[name].write(self._sources[name])

    def require_intact(self, written: Collection[str]) -> None:
        for name, slot in self._slots.items():
            if damage := slot.damage(name, None if name in written else self._sources[name]):
                raise Failed("wrong", damage)

    def _library(self, form: Form) -> NumPy:
        library = libraries.LIBRARIES[self._call.arrays or form.library]
        if self._gpu and library is libraries.NUMPY:
            library = libraries.imported()[0]
        if self._gpu and library is libraries.NUMPY:
            raise TypeError("NumPy's arrays cannot be on a GPU: give Call arrays='torch', 'jax' or 'cupy'")
        return library
