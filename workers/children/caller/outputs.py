"""Whether what a call gave is the answer. Large arrays are compared where they are, on the GPU too."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from kernwatch.workers.children.caller.problems import CaseProblems, Draw
from kernwatch.workers.children.planner import libraries
from kernwatch.workers.children.planner.libraries import NUMPY, Native, NumPy
from kernwatch.workers.children.planner.on_host import plain_answer, restored
from kernwatch.workers.children.planner.problem import run_check
from kernwatch.workers.children.planner.tolerance import first_difference
from kernwatch.workers.wire.channel import Failed

_HOST_PART, _GPU_PART = 1 << 15, 1 << 25
_GLIMPSED = 256  # NumPy lets other threads run while it copies more than 500


def collected(given: object, arguments: Mapping[str, Any], draw: Draw) -> dict[str, Native]:
    """Each expected output: as it was returned, or else the argument of its name."""
    if given is not None and type(given) is not dict:
        example = next(iter(draw.expected))
        raise Failed("wrong", f"it must return a dict such as {{{example!r}: …}}, not a {type(given).__name__}")
    found = {name: value for name, value in arguments.items() if name in draw.inputs} | (given or {})
    for name in draw.expected:
        if name not in found:
            raise Failed("wrong", f"it did not return {name!r}, only {', '.join(map(repr, given or {})) or 'nothing'}")
        value = found[name]
        library = libraries.library_of(value)
        eager = library and (type(value) in library.types() or not library.mutable)
        if not (eager or type(value) in (bool, int, float, complex) or isinstance(value, np.generic)):
            kind = type(value).__name__
            raise Failed("wrong", f"{name} is a {kind}, not a plain array: a lazy result's work would not be timed")
    return {name: found[name] for name in draw.expected}


def glimpse(outputs: Mapping[str, Native]) -> list[bytes]:
    """A few elements of each output on the host, read so quickly that a thread still at work cannot finish first."""
    seen = []
    for value in outputs.values():
        library = libraries.library_of(value)
        if library and library.mutable and not library.on_gpu(value):
            flat = np.asarray(library.bits(value) if library.name == "torch" else value).flat
            seen.append(flat[:: -max(1, len(flat) // _GLIMPSED)].tobytes())
    return seen


def spoil(outputs: Mapping[str, Native], poison: int) -> bool:
    """So that memory which is kept, or freed and given out again, holds no answer. False if none can be written to."""
    arrays = [(library, value) for value in outputs.values() if (library := libraries.library_of(value))]
    for library, value in arrays:
        library.fill(value, poison)
    return any(library.mutable for library, _ in arrays)


def objection(outputs: dict[str, Native], draw: Draw, problems: CaseProblems, poison: int, quick: bool) -> str | None:
    """quick: the rule for kernels, which is slow, sees only what is not plainly right."""
    if misfit := _misfit(outputs, draw):
        return misfit
    if problems.sampled:
        return _on_gpu(outputs, draw, problems, poison)
    if quick and _plainly_right(outputs, draw, problems):
        return None
    problem = problems.problem.drawn(draw.number)
    assert problem is not None
    return problem.objection(problems.on_host.to_host(outputs), poison)


def _misfit(outputs: dict[str, Native], draw: Draw) -> str | None:
    for name, expected in draw.expected.items():
        value = outputs[name]
        given, wanted = libraries.dtype_of(value), libraries.dtype_of(expected)
        if given != wanted and hasattr(value, "dtype"):
            return f"{name} is {given}, expected {wanted}: the reference must give the dtype that the call is to give"
        if (shape := tuple(np.shape(value))) != tuple(np.shape(expected)):
            return f"{name} has shape {shape}, expected {tuple(np.shape(expected))}"
    return None


def _own_check(outputs: dict[str, Native], draw: Draw, problems: CaseProblems) -> str | None:
    check, inputs = problems.bench._check, restored(draw.inputs, draw.input_forms)
    assert check is not None
    actual, expected = (restored(values, draw.expected_forms) for values in (outputs, draw.expected))
    return run_check(lambda *given: plain_answer(check(*given)), problems.case, inputs, actual, expected)


def _plainly_right(outputs: dict[str, Native], draw: Draw, problems: CaseProblems) -> bool:
    if problems.bench._check:
        return not _own_check(outputs, draw, problems)
    for name, expected in draw.expected.items():
        actual, wanted = np.asarray(libraries.to_host(outputs[name])), libraries.to_host(expected)
        if np.ma.isMaskedArray(wanted):
            actual, wanted = actual[~np.ma.getmaskarray(wanted)], np.ma.compressed(wanted)
        parts, limits = _parts(actual, wanted, _HOST_PART), draw.limits.get(name)
        if actual.dtype != wanted.dtype or not all(_close(NUMPY, one, other, limits) for _, one, other in parts):
            return False
    return True


def _on_gpu(outputs: dict[str, Native], draw: Draw, problems: CaseProblems, poison: int) -> str | None:
    """Only a part that is not plainly right is fetched."""
    if problems.bench._check:
        return _own_check(outputs, draw, problems)
    for name, expected in draw.expected.items():
        actual, limits = outputs[name], draw.limits.get(name)
        library, parts = libraries.library_of(actual), [(name, actual, expected)]
        if library and library.on_gpu(actual) and actual.ndim and not np.ma.isMaskedArray(expected):
            parts = (  # type: ignore[assignment]
                (f"{name}.flatten()" + f"[{start}:]" * bool(start), one, wanted)
                for start, one, wanted in _parts(actual, libraries.moved(expected, library, gpu=True), _GPU_PART)
                if not _close(library, one, wanted, limits)
            )
        for where, one, wanted in parts:
            rtol, atol = limits or (None, None)
            if found := first_difference(where, libraries.to_host(one), libraries.to_host(wanted), rtol, atol, poison):
                return found
    return None


def _parts(actual: Native, expected: Native, size: int) -> Iterator[tuple[int, Native, Native]]:
    actual, expected = actual.reshape(-1), expected.reshape(-1)
    for start in range(0, len(expected), size):
        yield start, actual[start : start + size], expected[start : start + size]


def _close(library: NumPy, actual: Native, expected: Native, limits: tuple[float, float] | None) -> bool:
    if limits is None:
        return library.same(actual, expected)
    got, wanted = library.wide(actual), library.wide(expected)
    with np.errstate(all="ignore"):
        close = abs(got - wanted) < limits[1] + limits[0] * abs(wanted)
        return bool(close.all() or (close | (got == wanted) | ((got != got) & (wanted != wanted))).all())
