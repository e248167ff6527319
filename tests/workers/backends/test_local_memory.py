"""A write past the end of `Local` is found where the API lets it be."""

from tests.workers import scale
from tests.workers.running import run_files

OPENCL = """
typedef struct { int by; } Shift;
kernel void k(global float *x, global float *y, local float *one, Shift shift, local float *other) {
    local float own[64];
    int i = get_global_id(0), lane = get_local_id(0);
    own[lane] = one[lane] = other[lane] = x[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (i >= 1024) return;
    y[i] = own[lane] + (one[lane] + other[lane + shift.by]) / 2;
}
"""


def test_opencl(tmp_path):
    files = scale.bench("opencl", axes={"bytes": [256, 252, 128]}, y='Buffer("y"), Local(256)')
    bench = files["scale/bench.py"].replace("np.int32(case.n)", "np.int32(0), Local(variant.bytes)")
    right, *short = run_files(tmp_path, {"scale/bench.py": bench, "scale/k.cl": OPENCL}, "opencl").results
    assert (right.status, right.notes) == ("ok", [])
    for result in short:
        assert (result.status, result.time_ns) == ("wrong", None), result.message
        assert result.message == f"it wrote past the end of args[4], which is Local({result.variant['bytes']})"


def test_cuda_traps_a_write_beyond_what_it_allots(tmp_path):
    body = "extern __shared__ volatile float s[]; s[threadIdx.x * STRIDE] = x[i]; y[i] = 2 * s[threadIdx.x * STRIDE];"
    files = scale.files("cuda", body, axes={"stride": [1, 64]}, y='Buffer("y"), Local(256)')
    assert [result.status for result in run_files(tmp_path, files, "cuda").results] == ["ok", "crashed"]
