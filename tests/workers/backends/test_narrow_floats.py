"""bf16 and fp8 arrays, as `ml_dtypes` has them."""

import ml_dtypes
import numpy as np
import pytest

from kernwatch.workers.children.planner.floats import float_type
from kernwatch.workers.children.planner.tolerance import first_difference
from tests.workers import scale
from tests.workers.running import compare_files, run_files

TYPES = ["bfloat16", *(name for name in dir(ml_dtypes) if name.startswith("float8") and "e8m0" not in name)]


@pytest.mark.parametrize("name", TYPES)
def test_a_step_of_rounding_passes_and_a_wrong_value_does_not(name):
    dtype = np.dtype(getattr(ml_dtypes, name))
    limits = ml_dtypes.finfo(dtype)
    assert float_type(dtype)[1:] == (float(limits.eps), float(limits.smallest_subnormal))
    expected = np.random.default_rng(0).uniform(0.5, 4, 1000).astype(dtype)

    def moved(steps):
        return (expected.view(f"i{dtype.itemsize}") + steps).view(dtype)

    assert first_difference("y", moved(1), expected) is first_difference("y", moved(-1), expected) is None
    for wrong in moved(4 if dtype.itemsize == 1 else 24), np.zeros_like(expected):
        assert first_difference("y", wrong, expected).endswith("1000 of 1000 elements are wrong")
    assert first_difference("y", moved(9), np.ma.masked_array(expected, np.arange(1000) > 0)).startswith("y[0] is")


def narrow_bench(backend, name, factor="1.7", **parts):
    cast = f'.astype(getattr(__import__("ml_dtypes"), {name}))'
    inputs, expected = f'{{"x": (x + 0.5){cast}}}', f"({factor} * x.astype(float)){cast}"
    return scale.bench(backend, inputs=inputs, expected=expected, **parts)


TRUNCATING = """
void k(const unsigned short *x, unsigned short *y, int n) {
    for (int i = 0; i < n; i++) { union { unsigned u; float f; } v = {x[i] << 16}; v.f *= FACTOR; y[i] = v.u >> 16; }
}
"""


def test_a_kernel_that_rounds_otherwise_is_right(tmp_path):
    files = narrow_bench("c", '"bfloat16"', axes={"factor": [1.7, 1.8]}) | {"scale/k.c": TRUNCATING}
    right, wrong = run_files(tmp_path, files, budget=0.05).results
    assert (right.status, right.notes, wrong.status) == ("ok", [], "wrong"), right.message


def test_a_reference_that_rounds_otherwise_is_the_same_workload(tmp_path):
    base = narrow_bench("c", '"bfloat16"', axes={"factor": [1.7]}) | {"scale/k.c": TRUNCATING}
    (result,) = compare_files(tmp_path, base, narrow_bench("c", '"bfloat16"', "1.699", axes={"factor": [1.7]})).results
    assert (result.status, result.verdict) == ("ok", "same"), result.notes


CUDA = """
#include <cuda_bf16.h>
#include <cuda_fp8.h>
using bfloat16 = __nv_bfloat16; using float8_e4m3fn = __nv_fp8_e4m3; using float8_e5m2 = __nv_fp8_e5m2;
__global__ void k(const TYPE *x, TYPE *y, int n) {
    int i = blockIdx.x * 64 + threadIdx.x;
    y[i] = TYPE(float(FACTOR) * float(x[i]));
}
"""


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_cudas_own_types_match_numpys(tmp_path, name):
    files = narrow_bench("cuda", repr(name), axes={"type": [name], "factor": [1.7, 2.4]}) | {"scale/k.cu": CUDA}
    right, wrong = run_files(tmp_path, files, "cuda", budget=0.05).results
    assert (right.status, wrong.status) == ("ok", "wrong"), right.message
