"""The float types, among them those of `ml_dtypes`, which are known by name so that it need not be installed."""

from typing import Any, NamedTuple

import numpy as np

from kernwatch.kernels._kernel import Array


class FloatType(NamedTuple):
    rtol: float
    """The default: loose enough for any order of a long sum, too tight for a wrong or missing term."""
    step: float
    """From 1 to the next value."""
    least: float
    """The smallest above zero."""


_RTOL = {2: 1e-2, 4: 1e-4, 8: 1e-9}  # by the bytes in one of NumPy's own floats
# Kernels sum in a wider type and round once, so they can be a step from the reference. bfloat16 is given two.
_NARROW = {
    "bfloat16": FloatType(2**-6, 2**-7, 2**-133),
    "float8_e3m4": FloatType(2**-4, 2**-4, 2**-6),
    "float8_e4m3": FloatType(2**-3, 2**-3, 2**-9),
    "float8_e4m3fn": FloatType(2**-3, 2**-3, 2**-9),
    "float8_e4m3fnuz": FloatType(2**-3, 2**-3, 2**-10),
    "float8_e4m3b11fnuz": FloatType(2**-3, 2**-3, 2**-13),
    "float8_e5m2": FloatType(2**-2, 2**-2, 2**-16),
    "float8_e5m2fnuz": FloatType(2**-2, 2**-2, 2**-17),
    "float8_e5m3fnu": FloatType(2**-3, 2**-3, 2**-17),
}


def float_type(dtype: np.dtype[Any]) -> FloatType | None:
    """A float32 that stands in for a narrower type names that in its metadata."""
    if narrow := _NARROW.get(dtype.metadata.get("narrow", dtype.name) if dtype.metadata else dtype.name):
        return narrow
    if dtype.kind not in "fc":
        return None
    limits = np.finfo(dtype)
    return FloatType(_RTOL.get(limits.bits // 8, _RTOL[8]), float(limits.eps), float(limits.smallest_subnormal))


def widened(array: Array) -> Array:
    """In a type that all of NumPy's functions take."""
    return array.astype(np.float32) if array.dtype.name in _NARROW else array


def storable(array: Array) -> Array:
    """NumPy's files cannot name a narrow type, so it goes as bare bytes."""
    return array.view(f"V{array.itemsize}") if array.dtype.name in _NARROW else array
