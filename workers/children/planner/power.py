"""Whether a benchmark's check could tell a plainly wrong kernel from a right one, for each output and field.

Where a whole output could be left untouched or zero, the benchmark is refused. Lesser gaps become notes on its results.
"""

from collections.abc import Iterator, Mapping
from itertools import chain, islice

import numpy as np

from kernwatch.kernels._kernel import Array
from kernwatch.workers.children.planner.floats import float_type
from kernwatch.workers.children.planner.problem import BEFORE, Problem, trying
from kernwatch.workers.children.planner.tolerance import (
    Tolerance,
    agree,
    columns,
    fields,
    is_float,
    none_finite,
    same,
    tolerance_of,
    typical_magnitude,
)

_TILE = 32
_MOST_DOUBTS = 4
_MOST_TILE_TRIALS = 3  # each runs the reference again


def judge(problem: Problem) -> list[str]:
    """Raises `ValueError` if the check would pass a kernel that does nothing. Returns notes on lesser weaknesses."""
    if problem.bench._check:
        _require_telling_check(problem)
    else:
        _require_telling_tolerances(problem)
    lax = _lax_check(problem) if problem.bench._check else _lax_tolerances(problem)
    return list(islice(chain(_dull_answers(problem), lax, _dropped_tile(problem)), _MOST_DOUBTS))


def _zeros(like: Array) -> Array:
    return np.broadcast_to(np.zeros((), like.dtype), like.shape)


def _passes(problem: Problem, actual: Mapping[str, Array]) -> bool:
    with trying():  # garbage may well break a check
        return not problem.objection(actual)
    return False


def _untouched(problem: Problem, name: str) -> Array:
    """What a kernel that never writes this output leaves there."""
    dtype, shape = problem.expected.layouts[name]
    if name in problem.inputs:
        return problem.inputs[name]
    return np.full((*shape, dtype.itemsize), 0xFF, np.uint8).view(dtype).reshape(shape)


def _require_telling_tolerances(problem: Problem) -> None:
    """Raises if an untouched or all-zero output would pass, unless that is exactly the right answer."""
    rtol, atol = problem.tolerances

    def excused(actual: Array, expected: Array) -> bool:
        return same(actual, expected, rtol, atol) and not same(actual, expected)

    for name, expected in problem.expected.items():
        if name in problem.inputs and excused(problem.inputs[name], expected):
            raise ValueError(f"a kernel that does nothing would pass for {name!r}: lower rtol, or change it more")
        if (rtol or atol) and excused(_zeros(expected), expected):
            raise ValueError(f"zeros would pass for {name!r}: lower the tolerances, or expect exact zeros")


def _require_telling_check(problem: Problem) -> None:
    idle = {name: _untouched(problem, name) for name in problem.expected}
    if not all(same(idle[name], expected) for name, expected in problem.expected.items()) and _passes(problem, idle):
        fix = "the check must return or assert its answer, and reject NaN"
        raise ValueError(f"a kernel that does nothing would pass: {fix}")


def _dull_answers(problem: Problem) -> Iterator[str]:
    """Notes on expected outputs that a kernel could produce without computing anything."""
    other = next(problem.unseen(BEFORE), None)
    for name, expected in problem.expected.items():
        dull = [field for field, (one,) in fields(name, expected) if is_float(one) and none_finite(one)]
        # A single value beside the real outputs may rightly be constant.
        is_flag = expected.size == 1 < len(problem.expected)
        if dull:
            yield f"all of {dull[0]} is NaN or infinite, so wrong kernels would pass: use inputs that keep it finite"
        elif problem.inputs.digests.get(name) == problem.expected.digests[name]:
            yield f"the reference leaves {name} as it was, so a kernel could ignore it: use inputs that change it"
        elif other and other.expected.digests[name] == problem.expected.digests[name] and not is_flag:
            yield f"{name} is the same for other inputs, so a kernel that ignored them would pass: vary them more"
    if problem.inputs and other is None:
        fix = "draw the inputs from rng, in shapes that the case fixes"
        fix = fix if problem.repeatable else "let inputs and reference change no global variable"
        yield f"a kernel that remembered its answer would pass: {fix}"


def _lax_tolerances(problem: Problem) -> Iterator[str]:
    for name, expected in problem.expected.items():
        for field, arrays in fields(name, expected, problem.inputs.get(name, expected)):
            tolerance = tolerance_of(arrays[0], *problem.tolerances)
            for part, (wanted, before) in columns(field, *arrays) if any(tolerance) else ():
                if _is_excused(_zeros(wanted), wanted, tolerance):
                    yield f"zeros would pass for {part}: lower the tolerances, or make it an output of its own"
                    break
                if name in problem.inputs and _is_excused(before, wanted, tolerance):
                    yield f"{part} changes by less than the tolerance, so a wrong update would pass: lower rtol"
                    break


def _is_excused(actual: Array, expected: Array, tolerance: Tolerance) -> bool:
    return agree(actual, expected, tolerance) and not agree(actual, expected, Tolerance())


def _lax_check(problem: Problem) -> Iterator[str]:
    for name, expected in problem.expected.items():
        for what, wrong in ("were never written", _untouched(problem, name)), ("were zeros", _zeros(expected)):
            for index, (field, (wanted, garbage)) in enumerate(fields(name, expected, wrong)):
                actual = {one: np.asarray(array) for one, array in problem.expected.items()}
                _, (spoilt,) = list(fields(name, actual[name]))[index]
                spoilt[...] = garbage
                if not same(garbage, wanted) and _passes(problem, actual):
                    yield f"the check would pass if {field} {what}: make it compare {field}"
                    return


def _dropped_tile(problem: Problem) -> Iterator[str]:
    """Runs the reference without the end of a long axis, as a kernel with a wrong bound would."""
    looseness = max(
        tolerance.rtol + tolerance.atol / (typical_magnitude(field) or 1) if any(tolerance) else 0
        for name, expected in problem.expected.items()
        for _, (field,) in fields(name, expected)
        for tolerance in [tolerance_of(field, *problem.tolerances)]
    )
    answers = [shape for _, shape in problem.expected.layouts.values()]
    axes = [
        (name, axis)
        for name, (dtype, shape) in problem.inputs.layouts.items()
        if (dtype.kind in "iu" or float_type(dtype)) and not (len(shape) == 1 and shape in answers)
        for axis in reversed(range(len(shape)))
        # The tolerance can hide a missing tile only if the tile is a small enough fraction of the axis.
        if shape[axis] > 2 * _TILE and _TILE / shape[axis] < 2 * looseness
    ]
    axes.sort(key=lambda pair: any(problem.inputs.layouts[pair[0]][1][pair[1]] in shape for shape in answers))
    for name, axis in axes[: 1 if problem.dear else _MOST_TILE_TRIALS] if problem.repeatable else ():
        inputs = dict(problem.inputs)
        np.moveaxis(inputs[name], axis, 0)[-_TILE:] = 0
        with trying():
            short = {one: np.asarray(array) for one, array in problem.reference(inputs).items()}
            changed = not all(same(short[one], wanted) for one, wanted in problem.expected.items())
            if changed and not problem.objection(short):
                yield (
                    f"a kernel that left out the last {_TILE} of {name}'s {inputs[name].shape[axis]} (axis {axis}) "
                    "would pass: draw inputs of both signs, as rng.standard_normal does, or lower the tolerances"
                )
                return
