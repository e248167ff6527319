"""Lets a `Problem`, which knows only NumPy, use a benchmark whose functions give and take other libraries' arrays."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from math import prod

import numpy as np

from kernwatch.kernels import Benchmark, Parameters
from kernwatch.kernels._kernel import Array
from kernwatch.workers.children.planner import libraries
from kernwatch.workers.children.planner.libraries import LIBRARIES, NUMPY, Native

_LARGE_BYTES = 8 << 20
_SAMPLE = 1 << 18


@dataclass(frozen=True)
class Form:
    """A value's library, device and layout: everything but its numbers."""

    library: str
    """The array library's name, or `number` for a Python number, or `scalar` for a NumPy scalar."""
    gpu: bool
    strides: list[int]
    offset: int
    requires_grad: bool

    @classmethod
    def of(cls, value: Native) -> "Form":
        if library := libraries.library_of(value):
            grad = bool(getattr(value, "requires_grad", False))
            return cls(library.name, library.on_gpu(value), *library.layout(value), grad)
        return cls("scalar" if isinstance(value, np.generic) else "number", False, [], 0, False)

    def restored(self, value: Native) -> Native:
        """A copy, as the benchmark's own functions gave it."""
        if self.library not in LIBRARIES:
            return libraries.to_host(value).tolist() if self.library == "number" else libraries.to_host(value)[()]
        value = libraries.copied(libraries.moved(value, LIBRARIES[self.library], self.gpu))
        return value.requires_grad_() if self.requires_grad else value


def forms_of(values: Mapping[str, Native]) -> dict[str, Form]:
    return {name: Form.of(value) for name, value in values.items()}


def restored(values: Mapping[str, Native], forms: Mapping[str, Form]) -> dict[str, Native]:
    return {name: form.restored(values[name]) for name, form in forms.items()}


def _named(what: str, given: object) -> dict[str, Native]:
    if not isinstance(given, Mapping):
        raise TypeError(f"{what} must return a dict of arrays by name, not {type(given).__name__}")
    return {name: np.asarray(value) if isinstance(value, list | tuple) else value for name, value in given.items()}


def native_inputs(bench: Benchmark, case: Parameters, rng: np.random.Generator) -> dict[str, Native]:
    """The libraries' own generators follow `rng`."""
    start = copy.deepcopy(rng)
    while True:
        known = libraries.imported()
        for library in known:
            library.seed(int(copy.deepcopy(start).integers(1 << 31)))
        inputs = _named("inputs", bench._inputs(case, copy.deepcopy(start)) if bench._inputs else {})
        if libraries.imported() == known:  # else it imported one itself, which was not seeded
            return inputs


def native_expected(bench: Benchmark, case: Parameters, inputs: Mapping[str, Native]) -> dict[str, Native]:
    """The reference's outputs, detached from the autograd graph, which would keep its temporaries alive."""
    assert bench._reference is not None
    given = _named("reference", bench._reference(case, inputs))
    return {name: one.detach() if getattr(one, "requires_grad", False) else one for name, one in given.items()}


def sample(value: Native) -> Array:
    """An evenly spaced sample of a large array on a GPU. Any other array comes whole."""
    if libraries.on_gpu(value) and (size := prod(value.shape)) > _SAMPLE:
        value = value.reshape(-1)[:: size // _SAMPLE | 1]  # odd, so that it does not keep to one column
    return libraries.to_host(value)


class OnHost:
    """For one case. `bench` is the benchmark with functions that give and take NumPy's arrays.

    for_kernels: arrays keep their very bytes, and come whole however large they are.
    """

    def __init__(self, bench: Benchmark, for_kernels: bool = False) -> None:
        self._own, self._for_kernels = bench, for_kernels
        self.input_forms: dict[str, Form] = {}
        self.expected_forms: dict[str, Form] = {}
        self.nbytes = 0
        self.sampled = False
        """The problem is large and on the GPU. It stays there, and `bench` gives samples of it."""
        self._on_gpu: dict[str, Native] = {}
        self.bench = copy.copy(bench)
        self.bench._inputs, self.bench._reference = self._inputs, self._reference
        self.bench._check = bench._check and self._check

    def to_host(self, values: Mapping[str, Native]) -> dict[str, Array]:
        host = {name: (sample if self.sampled else libraries.to_host)(value) for name, value in values.items()}
        return {name: NUMPY.from_host(array, False) if self._for_kernels else array for name, array in host.items()}

    def let_go(self) -> None:
        self._on_gpu = {}

    def _inputs(self, case: Parameters, rng: np.random.Generator) -> dict[str, Array]:
        self.let_go()
        inputs = native_inputs(self._own, case, rng)
        if not self.input_forms:
            self.input_forms = forms_of(inputs)
            self.nbytes = sum(getattr(value, "nbytes", 0) for value in inputs.values())
            on_gpu = sum(value.nbytes for value in inputs.values() if libraries.on_gpu(value))
            self.sampled = on_gpu > _LARGE_BYTES and not self._for_kernels
        self._on_gpu = inputs if self.sampled else {}
        return self.to_host(inputs)

    def _reference(self, case: Parameters, inputs: Mapping[str, Array]) -> dict[str, Array]:
        expected = native_expected(self._own, case, restored(self._on_gpu or inputs, self.input_forms))
        self.expected_forms = forms_of(expected)
        return self.to_host(expected)

    def _check(self, case: Parameters, *parts: Mapping[str, Array]) -> bool | np.bool_ | str | None:
        """A user's check cannot run on samples, so this then rejects.

        A caller tests it on corrupted outputs instead.
        """
        assert self._own._check is not None
        forms = self.input_forms, self.expected_forms, self.expected_forms
        return not self.sampled and plain_answer(self._own._check(case, *map(restored, parts, forms)))


def plain_answer(answer: Native) -> Native:
    """A check's `(a == b).all()` is an array in every library but NumPy."""
    return bool(answer) if libraries.library_of(answer) and libraries.dtype_of(answer) == "bool" else answer
