"""The `Benchmark` object that a `bench.py` makes and decorates its functions with."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeVar

import numpy as np

from kernwatch.kernels._kernel import Array, Kernel

BACKENDS = ("c", "opencl", "vulkan", "cuda")
MAX_CASES = 256
MAX_VARIANTS = 1024

Value = bool | int | float | str


class Parameters:
    """A case or a variant. Read a value as `case.n` or `case["n"]`."""

    def __init__(self, values: Mapping[str, Value]) -> None:
        self.__dict__.update(values)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"there is no {name!r} here, only {', '.join(vars(self)) or 'nothing'}")

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __repr__(self) -> str:
        return f"Parameters({vars(self)})"


Arrays = Mapping[str, Array]
InputsFunction = Callable[[Parameters, np.random.Generator], Arrays]
ReferenceFunction = Callable[[Parameters, Arrays], Arrays]
CheckFunction = Callable[[Parameters, Arrays, Arrays, Arrays], bool | np.bool_ | str | None]
KernelFunction = Callable[[Parameters, Parameters], Kernel | Sequence[Kernel] | None]
K = TypeVar("K", bound=KernelFunction)


def _plain(where: str, value: object) -> Value:
    value = value.item() if isinstance(value, np.generic) else value
    if not isinstance(value, Value) or (isinstance(value, float) and not math.isfinite(value)):
        raise TypeError(f"{where} is {value!r}: use a string, a finite number or a bool")
    return value


def _cases(cases: Sequence[Mapping[str, Value]]) -> list[dict[str, Value]]:
    if isinstance(cases, Mapping) or not all(isinstance(case, Mapping) for case in cases):
        raise TypeError('cases must be a list of dicts, such as [{"n": 1024}]')
    return [{name: _plain(f"the case's {name}", value) for name, value in case.items()} for case in cases]


def _axes(axes: Mapping[str, Sequence[Value]]) -> dict[str, list[Value]]:
    for name, values in axes.items():
        if isinstance(values, str) or not hasattr(values, "__len__") or len(values) == 0:
            raise TypeError(f"the axis {name!r} must be a list of at least one value, not {values!r}")
        if len(set(map(str, values))) != len(values):
            raise ValueError(f"the axis {name!r} repeats a value")
    return {name: [_plain(f"a value of {name}", value) for value in values] for name, values in axes.items()}


class Benchmark:
    """One operation, its problem sizes, and the choices in how its kernels are built.

    cases: the problem sizes.
    axes: the values of each choice. The first combination that a backend does not skip is its baseline variant.
    name: the folder's name by default.
    full_cases, full_axes: more cases, and more values for existing axes, that only `--full` runs.
    rtol, atol: replace the default float tolerances.
    threshold: the smallest change that counts, in percent.
    bytes, operations: functions of the case, for GB/s and GFLOP/s.
    cache: whether launches find the caches warm, or flushed.
    harmless_feedback: in-place buffers need no restoring between the launches of a batch.
    """

    def __init__(
        self,
        cases: Sequence[Mapping[str, Value]],
        axes: Mapping[str, Sequence[Value]] | None = None,
        *,
        name: str | None = None,
        full_cases: Sequence[Mapping[str, Value]] = (),
        full_axes: Mapping[str, Sequence[Value]] | None = None,
        rtol: float | None = None,
        atol: float | None = None,
        threshold: float | None = None,
        bytes: Callable[[Parameters], float] | None = None,
        operations: Callable[[Parameters], float] | None = None,
        cache: Literal["warm", "cold"] = "warm",
        harmless_feedback: bool = False,
    ) -> None:
        self._cases = _cases(cases)
        self._all_cases = self._cases + _cases(full_cases)
        self._axes = _axes(axes or {})
        more = _axes(full_axes or {})
        if unknown := more.keys() - self._axes.keys():
            raise ValueError(f"full_axes adds values to axes, but there is no axis {min(unknown)!r}")
        self._all_axes = _axes({axis: values + more.get(axis, []) for axis, values in self._axes.items()})

        if not self._cases or len(self._all_cases) > MAX_CASES:
            raise ValueError(f"a benchmark has 1 to {MAX_CASES} cases, not {len(self._cases and self._all_cases)}")
        if any(case in self._all_cases[:index] for index, case in enumerate(self._all_cases)):
            raise ValueError("a case is listed twice")
        if (count := math.prod(map(len, self._all_axes.values()))) > MAX_VARIANTS:
            raise ValueError(f"the axes make {count} variants; the limit is {MAX_VARIANTS}")
        if cache not in ("warm", "cold"):
            raise ValueError(f"cache is 'warm' or 'cold', not {cache!r}")
        if threshold is not None and not 0 < threshold <= 1000:
            raise ValueError(f"threshold is a percentage above 0, not {threshold!r}")
        if any(tolerance is not None and not 0 <= tolerance < math.inf for tolerance in (rtol, atol)):
            raise ValueError("rtol and atol must be finite and not negative")
        if any(count is not None and not callable(count) for count in (bytes, operations)):
            raise TypeError("bytes and operations are functions of the case, such as lambda case: 8 * case.n")

        self._name, self._threshold, self._cache = name, threshold, cache
        self._rtol, self._atol = rtol, atol
        self._bytes, self._operations = bytes, operations
        self._harmless_feedback = harmless_feedback
        self._inputs: InputsFunction | None = None
        self._reference: ReferenceFunction | None = None
        self._check: CheckFunction | None = None
        self._kernels: dict[str, KernelFunction] = {}

    def inputs(self, function: InputsFunction) -> InputsFunction:
        """Decorates `(case, rng) -> {name: array}`."""
        self._inputs = function
        return function

    def reference(self, function: ReferenceFunction) -> ReferenceFunction:
        """Decorates `(case, inputs) -> {name: expected array}`. Masked elements (`numpy.ma`) are not compared."""
        self._reference = function
        return function

    def check(self, function: CheckFunction) -> CheckFunction:
        """Decorates `(case, inputs, actual, expected)`, which replaces the comparison of outputs.

        It rejects by returning False or a message, or by a failed `assert`.
        """
        self._check = function
        return function

    def kernel(self, backend: str) -> Callable[[K], K]:
        """Decorates `(case, variant) -> Kernel`, a list of them to run in order, or None to skip the combination."""
        if backend not in BACKENDS:
            raise ValueError(f'write @bench.kernel("c"), with one of {", ".join(BACKENDS)}; not {backend!r}')

        def register(function: K) -> K:
            if backend in self._kernels:
                raise ValueError(f"there is already a kernel function for {backend}")
            self._kernels[backend] = function
            return function

        return register

    def _variants(self, full: bool) -> list[dict[str, Value]]:
        axes = self._all_axes if full else self._axes
        return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
