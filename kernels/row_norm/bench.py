"""The RMS norm of each row in Triton and in PyTorch: unrolled or not, aligned or not, contiguous or strided.

It needs an NVIDIA GPU, and a Python that has torch and Triton. Triton compiles a kernel anew for a pointer that is not
on a 16-byte boundary, or a stride that is not 1, and then loads one element at a time.
"""

import numpy as np

from kernwatch.kernels import Benchmark, Call

bench = Benchmark(
    cases=[{"rows": 512, "columns": 8192}],
    axes={"code": ["triton", "torch"], "unroll": [1, 4], "aligned": [True, False], "stride": [1, 2]},
    full_cases=[{"rows": 64, "columns": 8192}, {"rows": 4096, "columns": 8192}],
    bytes=lambda case: 4 * case.rows * case.columns,
)


@bench.inputs
def inputs(case, rng):
    x, w = rng.standard_normal((case.rows, case.columns), np.float32), rng.random(case.columns, np.float32)
    return {"x": x.astype(np.float16), "w": w.astype(np.float16)}


@bench.reference
def reference(case, inputs):
    x = inputs["x"].astype(np.float32)
    return {"y": (x / np.sqrt((x * x).mean(axis=1, keepdims=True) + 1e-6) * inputs["w"]).astype(np.float16)}


@bench.kernel("python")
def python(case, variant):
    if variant.code == "torch" and variant.unroll != 1:
        return None  # PyTorch's kernels come unrolled as they are.

    import row_norm

    def laid_out(x, w):
        memory = x.new_empty(1 + variant.stride * x.numel())[not variant.aligned :]
        view = memory.as_strided(x.shape, (variant.stride * case.columns, variant.stride))
        return {"x": view.copy_(x), "w": w}

    def norm(x, w):
        return {"y": row_norm.in_torch(x, w) if variant.code == "torch" else row_norm.in_triton(x, w, variant.unroll)}

    return Call(norm, device="cuda", prepare=laid_out)
