"""Whether an array is the one expected, and if not, where it first differs."""

import numpy as np

from kernwatch.kernels._kernel import Array

# By the bytes in a float. Loose enough for any order of a long sum, far too tight for a wrong or missing term.
DEFAULT_RTOL = {2: 1e-2, 4: 1e-4, 8: 1e-9}
_LEAST_FILLER = 1e4  # below float16's largest, and the smallest of the figures that stand in for infinity
_CHUNK = 1 << 20


def _typical_magnitude(values: Array) -> float:
    """The lower median of those that are not zero. A filler such as -1e9 is left out, or it would excuse any error."""
    magnitudes = np.abs(values[np.isfinite(values) & (values != 0)])
    while magnitudes.size:
        middle = (magnitudes.size - 1) // 2
        magnitudes.partition(middle)
        median = magnitudes[middle]
        if median < _LEAST_FILLER or np.count_nonzero(magnitudes == median) <= max(1, magnitudes.size // 10):
            return float(median)
        magnitudes = magnitudes[magnitudes < median]
    return 0


def _floats_agree(actual: Array, expected: Array, counted: Array, rtol: float | None, atol: float | None) -> Array:
    rtol = DEFAULT_RTOL.get(expected.real.dtype.itemsize, DEFAULT_RTOL[8]) if rtol is None else rtol
    wide = np.result_type(actual.dtype, expected.dtype, np.float64)
    agree, got, wanted = np.empty(expected.size, bool), actual.reshape(-1), expected.reshape(-1)
    with np.errstate(all="ignore"):
        if atol is None:
            # Scaled to the data: a fixed figure would let an output of all zeros pass where the values are small.
            atol = rtol * _typical_magnitude(expected[counted])
            if atol:  # among subnormals, one step of rounding can be more than rtol
                atol = max(atol, float(np.finfo(expected.dtype).smallest_subnormal))
        # In parts, as the temporaries for a whole output would take ten times its size.
        for part in (slice(start, start + _CHUNK) for start in range(0, expected.size, _CHUNK)):
            agree[part] = np.isclose(got[part].astype(wide), wanted[part].astype(wide), rtol, atol, equal_nan=True)
    return agree.reshape(expected.shape)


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
    if expected.dtype.names:
        fields = (
            first_difference(f"{name}.{field}", actual[field], expected[field], rtol, atol, poison)
            for field in expected.dtype.names
        )
        return next(filter(None, fields), None)

    counted = ~np.ma.getmaskarray(expected)
    actual, expected = np.asarray(actual), np.asarray(expected)
    if actual.dtype == expected.dtype == bool:  # poison would pass for True
        actual, expected = actual.view(np.uint8), expected.view(np.uint8)
    if expected.dtype.kind in "fc":
        wrong = counted & ~_floats_agree(actual, expected, counted, rtol, atol)
    else:
        wrong = counted & (actual != expected)
    if not wrong.any():
        return None

    first = int(np.argmax(wrong))
    index = np.unravel_index(first, wrong.shape)
    place = f"{name}[{', '.join(map(str, index))}]" if index else name
    unwritten = poison is not None and set(actual[index].tobytes()) == {poison}
    found = f"was never written (it is still {actual[index]!s})" if unwritten else f"is {actual[index]!s}"
    message = f"{place} {found}, expected {expected[index]!s}; {int(wrong.sum())} of {wrong.size} elements are wrong"
    if poison is not None and expected.dtype.itemsize == 8 and _only_first_half_written(actual, poison):
        message += f". Only half of it was written: is the reference's {expected.dtype} the kernel's type?"
    return message


def _only_first_half_written(actual: Array, poison: int) -> bool:
    first, second = np.split(np.frombuffer(actual.tobytes(), np.uint8), 2)
    return bool((second == poison).all() and (first[-4:] != poison).any())
