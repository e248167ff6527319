"""Whether an array is the one expected, and if not, where it first differs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# By the bytes in a float. Loose enough for any order of a long sum, far too tight for a wrong or missing term.
DEFAULT_RTOL = {2: 1e-2, 4: 1e-4, 8: 1e-9}


def _floats_agree(actual: Array, expected: Array, counted: Array, rtol: float | None, atol: float | None) -> Array:
    default = DEFAULT_RTOL.get(expected.real.dtype.itemsize, DEFAULT_RTOL[8])
    wide = np.promote_types(expected.dtype, np.float64)
    with np.errstate(all="ignore"):
        actual, expected = actual.astype(wide), expected.astype(wide)
        rtol = default if rtol is None else rtol
        if atol is None:
            # Scaled to the data: a fixed figure would let an output of all zeros pass where the values are small.
            magnitudes = np.abs(expected[counted & np.isfinite(expected) & (expected != 0)])
            atol = rtol * float(np.median(magnitudes)) if magnitudes.size else 0.0
        return np.asarray(np.isclose(actual, expected, rtol=rtol, atol=atol, equal_nan=True))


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
    actual, expected = np.ma.getdata(actual), np.ma.getdata(expected)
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
