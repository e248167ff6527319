"""CUDA's structs by value."""

import ctypes
from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kernwatch.kernels import Buffer, Kernel, Struct
from kernwatch.workers.children.planner.launches import describe_launch
from tests.workers import scale
from tests.workers.running import run_files

NUMBERS = [np.int8(1), np.int16(2), np.float32(3), np.float64(4), np.arange(3, dtype=np.int16)]
fields = st.recursive(st.sampled_from([*NUMBERS, Buffer("x")]), lambda inner: st.lists(inner, min_size=1, max_size=4))


def ours(field):
    return Struct(*map(ours, field)) if isinstance(field, list) else field


def in_c(field):
    """The same value as ctypes lays it out, with all bits set in each pointer."""
    if isinstance(field, Buffer):
        return ctypes.c_void_p(-1)
    if not isinstance(field, list):
        return np.ctypeslib.as_ctypes(np.array(field).reshape(-1))
    values = list(map(in_c, field))
    members = [(f"f{index}", type(value)) for index, value in enumerate(values)]
    return type("Struct", (ctypes.Structure,), {"_fields_": members})(*values)


@given(st.lists(fields, min_size=1, max_size=5))
def test_a_struct_is_laid_out_as_c_does(members):
    kernel = Kernel("k.cu", args=[ours(members)], group_size=(1,))
    (arg,) = describe_launch(kernel, "cuda", Path("/"), Path("/")).args
    data = bytearray.fromhex(arg.hex)
    for offset in map(int, arg.pointers):
        data[offset : offset + 8] = b"\xff" * 8
    assert data == bytes(in_c(members))


SOURCE = """
struct View { char kind; float *data; };
struct Parameters { View x; float4 factors; View y; int n; };
__global__ void k(Parameters p, int2 range) {
    int i = blockIdx.x * 64 + threadIdx.x;
    if (i >= range.x && i < p.n && p.y.kind == 7) p.y.data[i] = p.factors.w * p.x.data[i];
}
"""
KERNEL = """
@bench.kernel("cuda")
def kernel(case, variant):
    x, y = (Struct(np.int8(7), Buffer(name)) for name in "xy")
    factors = Struct(np.array([0, 0, 0, 2], np.float32), align=variant.align)
    args = [Struct(x, factors, y, np.int32(case.n)), np.array([0, case.n], np.int32)]
    return Kernel("k.cu", entry="k", args=args, groups=(case.n // 64,), group_size=(64,))
"""


def test_a_kernel_takes_its_buffers_in_nested_structs(tmp_path):
    bench = scale.bench(axes={"align": [16, 4]})["scale/bench.py"].partition("@bench.kernel")[0] + KERNEL
    fitting, short = run_files(tmp_path, {"scale/bench.py": bench, "scale/k.cu": SOURCE}, "cuda").results
    assert fitting.status == "ok", fitting.message
    assert (short.status, short.message) == ("build_failed", "its parameters have [64, 8] bytes, but args has [56, 8]")
