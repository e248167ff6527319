"""The `Benchmark` object that a `bench.py` makes and decorates its functions with."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeVar

import numpy as np

from kernwatch.kernels._call import Call
from kernwatch.kernels._kernel import Array, Build, Kernel
from kernwatch.reports.backends import BACKENDS

MAX_CASES = 256
MAX_COMBINATIONS = 10_000_000

Value = bool | int | float | str


class Parameters(Mapping[str, Any]):
    """A case or a variant: a read-only mapping, whose values are attributes too. `case.n` is `case["n"]`."""

    def __init__(self, values: Mapping[str, Value]) -> None:
        vars(self).update(values)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(self._lacks(name))

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{name!r} cannot be set: no other function would see it")

    def __getitem__(self, name: str) -> Any:
        if name not in vars(self):
            raise KeyError(self._lacks(name))
        return vars(self)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))

    def __eq__(self, other: object) -> bool:
        # Not through `items`, which a case may use as a name.
        return vars(self) == (vars(other) if isinstance(other, Parameters) else other)

    def __hash__(self) -> int:
        return hash(frozenset(vars(self).items()))

    def __repr__(self) -> str:
        return f"Parameters({vars(self)})"

    def _lacks(self, name: str) -> str:
        return f"there is no {name!r} here, only {', '.join(self) or 'nothing'}"


Arrays = Mapping[str, Array]
InputsFunction = Callable[[Parameters, np.random.Generator], Arrays]
ReferenceFunction = Callable[[Parameters, Arrays], Arrays]
CheckFunction = Callable[[Parameters, Arrays, Arrays, Arrays], bool | np.bool_ | str | None]
KernelFunction = Callable[[Parameters, Parameters], Kernel | Sequence[Kernel] | Call | None]
K = TypeVar("K", bound=KernelFunction)


def _plain(where: str, value: object) -> Value:
    value = value.item() if isinstance(value, np.generic) else value
    if not isinstance(value, Value) or (isinstance(value, float) and not math.isfinite(value)):
        raise TypeError(f"{where} is {value!r}: use a string, a finite number or a bool")
    return value


def _name(name: object) -> str:
    """Filters and labels spell a case or variant as `a=1,b=2`."""
    if not isinstance(name, str) or not name.strip() or {",", "="} & set(name):
        raise ValueError(f"{name!r} cannot name an axis or a part of a case: use a string without ',' or '='")
    return name


def _cases(cases: Iterable[Mapping[str, Value]]) -> list[dict[str, Value]]:
    listed = list(cases) if isinstance(cases, Iterable) else None
    if listed is None or not all(isinstance(case, Mapping) for case in listed):
        raise TypeError('cases must be a list of dicts, such as [{"n": 1024}]')
    return [{_name(name): _plain(f"the case's {name}", value) for name, value in case.items()} for case in listed]


def _axis(name: str, values: Iterable[Value]) -> list[Value]:
    ordered = isinstance(values, Iterable) and not isinstance(values, str | set | frozenset)
    listed = [_plain(f"a value of {name}", value) for value in values] if ordered else []
    if not listed:
        raise TypeError(f"the axis {name!r} must be a list of at least one value, not {values!r}")
    if len(set(map(str, listed))) != len(listed):
        raise ValueError(f"the axis {name!r} repeats a value")
    return listed


def _axes(axes: Mapping[str, Iterable[Value]]) -> dict[str, list[Value]]:
    if not isinstance(axes, Mapping):
        raise TypeError('axes must be a dict of lists, such as {"unroll": [1, 4]}')
    return {_name(name): _axis(name, values) for name, values in axes.items()}


def _require_first(earlier: object, what: str) -> None:
    if earlier is not None:
        raise ValueError(f"there is already {what}")


class Benchmark:
    """One operation, its problem sizes, and the choices in how its kernels are built.

    cases: the problem sizes.
    axes: the values of each choice. The first combination that a backend does not skip is its baseline variant.
    where: a function of the case and the variant, which says whether that variant exists.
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
        cases: Iterable[Mapping[str, Value]],
        axes: Mapping[str, Iterable[Value]] | None = None,
        *,
        name: str | None = None,
        full_cases: Iterable[Mapping[str, Value]] = (),
        full_axes: Mapping[str, Iterable[Value]] | None = None,
        rtol: float | None = None,
        atol: float | None = None,
        threshold: float | None = None,
        bytes: Callable[[Parameters], float] | None = None,
        operations: Callable[[Parameters], float] | None = None,
        cache: Literal["warm", "cold"] = "warm",
        harmless_feedback: bool = False,
        where: Callable[[Parameters, Parameters], object] | None = None,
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
        spelled = {frozenset((key, str(value)) for key, value in case.items()) for case in self._all_cases}
        if len(spelled) != len(self._all_cases):
            raise ValueError("a case is listed twice")
        if (count := math.prod(map(len, self._all_axes.values()))) > MAX_COMBINATIONS:
            raise ValueError(f"the axes make {count} variants; the limit is {MAX_COMBINATIONS}, even for a search")
        if where is not None and not callable(where):
            raise TypeError("where is a function, such as lambda case, variant: variant.tile <= case.n")
        if name is not None and not (isinstance(name, str) and name.strip()):
            raise ValueError(f"name must be a string that is not blank, not {name!r}")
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
        self._harmless_feedback, self._where = harmless_feedback, where
        self._inputs: InputsFunction | None = None
        self._reference: ReferenceFunction | None = None
        self._check: CheckFunction | None = None
        self._kernels: dict[str, KernelFunction] = {}
        self._build: Build | None = None

    def inputs(self, function: InputsFunction) -> InputsFunction:
        """Decorates `(case, rng) -> {name: array}`."""
        _require_first(self._inputs, "an inputs function")
        self._inputs = function
        return function

    def reference(self, function: ReferenceFunction) -> ReferenceFunction:
        """Decorates `(case, inputs) -> {name: expected array}`. Masked elements (`numpy.ma`) are not compared."""
        _require_first(self._reference, "a reference function")
        self._reference = function
        return function

    def check(self, function: CheckFunction) -> CheckFunction:
        """Decorates `(case, inputs, actual, expected)`, which replaces the comparison of outputs.

        It rejects by returning False or a message, or by a failed `assert`, and accepts with True or None.
        """
        _require_first(self._check, "a check function")
        self._check = function
        return function

    def kernel(self, backend: str, *, build: Build | None = None) -> Callable[[K], K]:
        """Decorates `(case, variant) -> Kernel`, a list of them to run in order, or None to skip the combination.

        For `python` it gives a `Call`, and `build` makes the compiled extensions that it imports.
        """
        known = [name for name in BACKENDS if name != "command"]  # which a `Suite` stands for
        if backend not in known:
            raise ValueError(f'write @bench.kernel("c"), with one of {", ".join(known)}; not {backend!r}')
        if build is not None and not (backend == "python" and isinstance(build, Build)):
            raise TypeError('only @bench.kernel("python") takes a build, as Build("make"); a Kernel takes its own')
        self._build = build or self._build

        def register(function: K) -> K:
            _require_first(self._kernels.get(backend), f"a kernel function for {backend}")
            self._kernels[backend] = function
            return function

        return register
