"""One case's logical inputs and expected outputs, and whether an answer is right. It knows nothing of kernels."""

import random
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from kernwatch.kernels import Benchmark, Parameters
from kernwatch.kernels._benchmark import CheckFunction
from kernwatch.kernels._kernel import Array
from kernwatch.workers.children.planner.arrays import Arrays, named
from kernwatch.workers.children.planner.floats import storable
from kernwatch.workers.children.planner.tolerance import (
    Tolerance,
    agree,
    fields,
    first_difference,
    is_float,
    missed_update,
    same,
    tolerance_of,
)

SEED = 0
TURNS = BEFORE, AFTER = 1, 2
"""Each side runs on unseen inputs twice: before it is timed, and after."""

# A larger or slower case uses the same unseen inputs for both turns. The timed code is loaded afresh, so they are still
# new to it.
_DEAR_BYTES = 64 << 20
_DEAR_S = 2
# A tolerance is often tuned until the timed inputs just pass, so other inputs get this many times as much.
SLACK = 4
_RTOL_BESIDE_A_CHECK = 0.01


def seed_global_generators(seed: int = SEED) -> None:
    """For a `bench.py` that draws from `np.random.rand`: both commits, and a restarted planner, must get the same."""
    np.random.seed(seed)
    random.seed(seed)


def make_inputs(bench: Benchmark, case: Parameters, seed: int = SEED) -> dict[str, Array]:
    seed_global_generators(seed)
    return named("inputs", bench._inputs(case, np.random.default_rng(seed)) if bench._inputs else {})


@contextmanager
def trying() -> Iterator[None]:
    """Ignores errors while users' code runs on data that it was not written for. The host's own errors still raise."""
    try:
        with np.errstate(all="ignore"):
            yield
    except (MemoryError, OSError):
        raise
    except Exception:
        return


def module_state(bench: Benchmark) -> list[object]:
    """The objects in which one function of a `bench.py` could leave something for another."""
    functions = (bench._inputs, bench._reference)
    values = [
        one for function in functions for name, one in getattr(function, "__globals__", {}).items() if name[:2] != "__"
    ]
    nested = (one.values() if isinstance(one, dict) else one for one in values if isinstance(one, dict | list))
    return [*values, *(item for items in nested for item in items)]


def run_check(
    check: CheckFunction,
    case: Parameters,
    inputs: Mapping[str, Array],
    actual: Mapping[str, Array],
    expected: Mapping[str, Array],
) -> str | None:
    """Why the benchmark's own check rejects the outputs, if it does."""
    try:
        answer = check(case, inputs, actual, expected)
    except AssertionError as error:
        answer = str(error).strip() or False
    if answer is None or isinstance(answer, str):
        return answer or None
    if not isinstance(answer, bool | np.bool_):  # an error's size or a tuple would count as true
        raise TypeError(f"a check returns a bool, a message or None, not {type(answer).__name__}")
    return None if answer else "the benchmark's check() rejected the output"


class Problem:
    """folder: where its arrays are kept; in memory without one."""

    draw = 0
    """Tells a case's problems apart: 0 is the one that is timed."""
    repeatable = True
    """Whether `inputs` and `reference` can run again without overwriting a global that other functions may read."""

    def __init__(
        self, bench: Benchmark, case: Parameters, inputs: Mapping[str, Array], folder: Path | None = None
    ) -> None:
        self.bench, self.case, self._folder = bench, case, folder
        self.inputs = Arrays(inputs, folder)
        start = time.perf_counter()
        expected = self.reference(dict(self.inputs))
        seconds = time.perf_counter() - start
        if not any(array.dtype.names or np.ma.count(array) for array in expected.values()):
            raise ValueError("reference gives no element to compare, so no kernel could be verified")
        self.expected = Arrays(expected, folder)
        for name in self.inputs.keys() & self.expected.keys():
            before, after = self.inputs.layouts[name], self.expected.layouts[name]
            if before != after:
                raise ValueError(
                    f"{name!r} is updated in place, but goes in as {before[0]} {before[1]} "
                    f"and the reference gives {after[0]} {after[1]}"
                )
        self.dear = seconds > _DEAR_S or self.nbytes > _DEAR_BYTES
        self._others: dict[int, Problem | None] = {}

    @property
    def nbytes(self) -> int:
        return self.inputs.nbytes + self.expected.nbytes

    @property
    def tolerances(self) -> tuple[float | None, float | None]:
        """`rtol` and `atol` as given. A check function's tolerance is unknown, so a typical one stands in for it."""
        return (_RTOL_BESIDE_A_CHECK, None) if self.bench._check else (self.bench._rtol, self.bench._atol)

    def reference(self, inputs: dict[str, Array]) -> dict[str, Array]:
        assert self.bench._reference is not None
        return named("reference", self.bench._reference(self.case, inputs))

    def objection(self, actual: Mapping[str, Array], poison: int | None = None) -> str | None:
        """Why these outputs are wrong, if they are."""
        if self.bench._check:
            return run_check(self.bench._check, self.case, dict(self.inputs), dict(actual), dict(self.expected))
        for name, expected in self.expected.items():
            if message := first_difference(name, actual[name], expected, self.bench._rtol, self.bench._atol, poison):
                return message
            if name in self.inputs and (message := missed_update(name, self.inputs[name], actual[name], expected)):
                return message
        return None

    def unseen(self, turn: int) -> Iterator["Problem"]:
        """The case with other inputs of the same shapes, for one of `TURNS`. Take the first that fits, if any."""
        turn = BEFORE if self.dear else turn
        return filter(None, map(self.drawn, (turn, -turn)))

    def drawn(self, draw: int) -> "Problem | None":
        """A positive draw is a seed. A negative one scales the floats, for inputs that no seed suits."""
        if draw == self.draw:
            return self
        if self.repeatable and draw not in self._others:
            other = None
            with trying():
                other = self._draw(draw)
            self._others[draw] = other
        return self._others.get(draw)

    def _draw(self, draw: int) -> "Problem | None":
        inputs = make_inputs(self.bench, self.case, draw) if draw > 0 else dict(self.inputs)
        for name, array in inputs.items() if draw < 0 else ():
            for _, (field,) in fields(name, array):
                if is_float(field):
                    field *= 1 + draw / 4  # which keeps signs, zeros, order and bounds
        if {name: (array.dtype, array.shape) for name, array in inputs.items()} != self.inputs.layouts:
            return None
        if all(same(array, self.inputs[name]) for name, array in inputs.items()):
            return None
        other = _Unseen(self.bench, self.case, inputs, self._folder)
        other.draw, other.timed = draw, self
        return other if other.expected.layouts == self.expected.layouts else None

    def export(self, path: Path) -> None:
        with path.open("wb") as file:
            np.savez(file, **{name: storable(array) for name, array in self._labelled().items()})  # type: ignore[arg-type]

    def differs_from(self, path: str) -> str | None:
        """How another commit's exported problem differs. Floats may vary with NumPy's version and the order of sums."""
        ours = self._labelled()
        with np.load(path, allow_pickle=False) as file:
            if odd := ours.keys() ^ set(file):
                return f"only one commit has the {min(odd)}"
            for name, array in ours.items():
                theirs = file[name]
                theirs = theirs.view(array.dtype) if theirs.dtype == storable(array).dtype else theirs
                if array.dtype != theirs.dtype:
                    return f"the {name} went from {theirs.dtype} to {array.dtype}"
                tolerances = (self.bench._rtol, self.bench._atol) if name.startswith("expected") else ()
                if first_difference(name, theirs, array, *tolerances):
                    return f"the {name} changed"
        return None

    def _labelled(self) -> dict[str, Array]:
        arrays = {f"input {name}": array for name, array in self.inputs.items()}
        return arrays | {f"expected output {name}": np.ma.filled(array, 0) for name, array in self.expected.items()}


class _Unseen(Problem):
    timed: Problem

    def objection(self, actual: Mapping[str, Array], poison: int | None = None) -> str | None:
        if not (message := super().objection(actual, poison)):
            return None
        if stale := self._remembered(actual):
            return f"given new inputs, it repeated its earlier answer for {stale}: {message}"
        # Scaled inputs may break a promise that the kernel relies on, such as unit length.
        if self.draw < 0 or self._is_near(actual):
            return None
        return f"given new inputs from another seed, {message}"

    def _remembered(self, actual: Mapping[str, Array]) -> str | None:
        for name, got in actual.items():
            if got.shape == self.expected.layouts[name][1]:
                for field, (old, new, one) in fields(name, self.timed.expected[name], self.expected[name], got):
                    tolerance = tolerance_of(old, *self.tolerances)
                    if agree(one, old, tolerance) and not agree(one, new, tolerance_of(new, *self.tolerances)):
                        return field
        return None

    def _is_near(self, actual: Mapping[str, Array]) -> bool:
        return all(
            agree(got, new, self._loose(old, new))
            for name in self.expected
            for _, (old, new, got) in fields(name, self.timed.expected[name], self.expected[name], actual[name])
        )

    def _loose(self, old: Array, new: Array) -> Tolerance:
        """A tolerance scaled to the larger of both answers, since a single sum may be near zero for one seed."""
        one, other = tolerance_of(old, *self.tolerances), tolerance_of(new, *self.tolerances)
        return Tolerance(SLACK * one.rtol, SLACK * max(one.atol, other.atol))
