"""Whether an array is the one expected, and if not, where it first differs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kernwatch.kernels._kernel import Array
from kernwatch.workers.children.planner.floats import float_type, widened

_MOST_ATOL_SHARE = 2**-6  # fp8 is coarse only in its last rounding, which rtol covers
_LEAST_FILLER = 1e4  # below float16's largest, and the smallest of the figures that stand in for infinity
_CHUNK = 1 << 15  # so that the temporaries, which take ten times its size, stay in the processor's cache
_MOST_FOR_A_MEDIAN = 1 << 22
_MOST_COLUMNS = 16
_ROUNDING_STEPS = 16  # an update smaller than this many may be the reference's own rounding


class Tolerance(NamedTuple):
    rtol: float = 0
    atol: float = 0


def is_float(array: Array) -> bool:
    return float_type(array.dtype) is not None


def fields(name: str, *arrays: Array) -> Iterator[tuple[str, list[Array]]]:
    """Each field of arrays that are structured like the first, or else the arrays whole."""
    if not arrays[0].dtype.names:
        yield name, list(arrays)
    for field in arrays[0].dtype.names or ():
        yield from fields(f"{name}.{field}", *(array[field] for array in arrays))


def columns(name: str, *arrays: Array) -> Iterator[tuple[str, list[Array]]]:
    """Yields the whole arrays, then each column if there are few, since such a row is often used as a struct."""
    yield name, list(arrays)
    *rows, width = arrays[0].shape or (1,)
    if 1 < width <= _MOST_COLUMNS < np.prod(rows):
        for column in range(width):
            yield f"{name}[..., {column}]", [array[..., column] for array in arrays]


def _chunks(*arrays: Array) -> Iterator[list[Array]]:
    flat = [array.reshape(-1) for array in arrays]
    return ([array[start : start + _CHUNK] for array in flat] for start in range(0, flat[0].size, _CHUNK))


def typical_magnitude(array: Array) -> float:
    """The lower median of the non-zero magnitudes, without a fill value such as -1e9, which would excuse any error."""
    step = array.size // _MOST_FOR_A_MEDIAN | 1
    counted = (widened(np.ma.compressed(chunk)) for (chunk,) in _chunks(array))
    magnitudes = np.concatenate([np.abs(part[np.isfinite(part) & (part != 0)][::step]) for part in counted])
    while magnitudes.size:
        middle = (magnitudes.size - 1) // 2
        magnitudes.partition(middle)
        median = magnitudes[middle]
        if median < _LEAST_FILLER or np.count_nonzero(magnitudes == median) <= max(1, magnitudes.size // 10):
            return float(median)
        magnitudes = magnitudes[magnitudes < median]
    return 0


def tolerance_of(expected: Array, rtol: float | None, atol: float | None) -> Tolerance:
    """The tolerance for one field, with defaults filled in. It is zero for anything but floats."""
    if not (kind := float_type(expected.dtype)):
        return Tolerance()
    rtol, share = (kind.rtol, min(kind.rtol, _MOST_ATOL_SHARE)) if rtol is None else (rtol, rtol)
    if atol is None:
        # Scaled to the data: a fixed figure would let an output of all zeros pass where the values are small.
        atol = share * typical_magnitude(expected)
        if atol:  # among subnormals, one step of rounding can be more than rtol
            atol = max(atol, kind.least)
    return Tolerance(rtol, atol)


def _mismatches(actual: Array, expected: Array, tolerance: Tolerance) -> Iterator[Array]:
    """For each chunk, the flat indices that are out of tolerance."""
    for index, (got, masked) in enumerate(_chunks(np.asarray(actual), expected)):
        got, wanted = widened(got), widened(np.asarray(masked))
        if got.dtype == wanted.dtype == bool:  # poison would pass for True
            got, wanted = got.view(np.uint8), wanted.view(np.uint8)
        with np.errstate(all="ignore"):
            wrong = got != wanted
            if is_float(wanted) and wrong.any():
                wide = np.result_type(got.dtype, wanted.dtype, np.float64)
                wrong = ~np.isclose(got.astype(wide), wanted.astype(wide), *tolerance, equal_nan=True)
        yield index * _CHUNK + np.flatnonzero(wrong & ~np.ma.getmaskarray(masked))


def agree(actual: Array, expected: Array, tolerance: Tolerance) -> bool:
    """Whether one field matches within tolerance."""
    return actual.shape == expected.shape and not any(one.size for one in _mismatches(actual, expected, tolerance))


def same(actual: Array, expected: Array, rtol: float | None = 0, atol: float | None = 0) -> bool:
    """Whether all fields match. It stops at the first difference."""
    pairs = fields("", expected, actual)
    return all(agree(got, wanted, tolerance_of(wanted, rtol, atol)) for _, (wanted, got) in pairs)


def none_finite(array: Array) -> bool:
    counted = (widened(np.ma.compressed(chunk)) for (chunk,) in _chunks(array))
    return not any(np.isfinite(part).any() for part in counted) and np.ma.count(array) > 0


def first_difference(
    name: str,
    actual: Array,
    expected: Array,
    rtol: float | None = None,
    atol: float | None = None,
    poison: int | None = None,
) -> str | None:
    """Floats agree within tolerance, all else exactly. What `expected` masks is not compared."""
    if actual.shape != expected.shape:
        return f"{name} has shape {actual.shape}, expected {expected.shape}"
    for field, (wanted, got) in fields(name, expected, actual):
        if agree(got, wanted, Tolerance()):  # which spares finding the typical magnitude
            continue
        mismatches = _mismatches(got, wanted, tolerance_of(wanted, rtol, atol))
        if wrong := [(int(indices[0]), indices.size) for indices in mismatches if indices.size]:
            count = sum(size for _, size in wrong)
            return _describe(field, np.asarray(got), np.asarray(wanted), wrong[0][0], count, poison)
    return None


def missed_update(name: str, before: Array, actual: Array, expected: Array) -> str | None:
    """Names a field or column that was left just as it was, however small its update is beside the tolerance."""
    for field, whole in fields(name, expected, before, actual):
        if not (kind := float_type(whole[0].dtype)):
            continue
        for part, (wanted, old, got) in columns(field, *whole):
            if agree(got, np.ma.MaskedArray(old, np.ma.getmask(wanted)), Tolerance()):
                rounding = tolerance_of(wanted, _ROUNDING_STEPS * kind.step, None)
                if 2 * sum(moved.size for moved in _mismatches(old, wanted, rounding)) > np.ma.count(wanted):
                    return f"{part} was never updated: it is exactly as it went in, and the reference changes it"
    return None


def _describe(name: str, actual: Array, expected: Array, first: int, count: int, poison: int | None) -> str:
    if actual.dtype == expected.dtype == bool:
        actual, expected = actual.view(np.uint8), expected.view(np.uint8)
    index = np.unravel_index(first, actual.shape)
    place = f"{name}[{', '.join(map(str, index))}]" if index else name
    unwritten = poison is not None and set(actual[index].tobytes()) == {poison}
    found = f"was never written (it is still {actual[index]!s})" if unwritten else f"is {actual[index]!s}"
    message = f"{place} {found}, expected {expected[index]!s}; {count} of {actual.size} elements are wrong"
    if poison is not None and expected.dtype.itemsize == 8 and _only_first_half_written(actual, poison):
        message += f". Only half of it was written: is the reference's {expected.dtype} the kernel's type?"
    return message


def _only_first_half_written(actual: Array, poison: int) -> bool:
    first, second = np.split(np.frombuffer(actual.tobytes(), np.uint8), 2)
    return bool((second == poison).all() and (first[-4:] != poison).any())
