"""The RMS norm of each row. Put your own operation here: its sizes, its inputs, and what it should give."""

import numpy as np

from kernwatch.kernels import Benchmark, Call

bench = Benchmark(
    cases=[{"rows": 64, "columns": 1024}, {"rows": 1024, "columns": 1024}],
    axes={"fused": [False, True]},  # the first value is the baseline
    bytes=lambda case: 8 * case.rows * case.columns,
)


@bench.inputs
def inputs(case, rng):
    return {"x": rng.standard_normal((case.rows, case.columns), np.float32), "w": rng.random(case.columns, np.float32)}


@bench.reference
def reference(case, inputs):
    """In the dtype and shape that the call gives."""
    x = inputs["x"].astype(np.float64)
    return {"y": (x / np.sqrt((x * x).mean(axis=1, keepdims=True) + 1e-6) * inputs["w"]).astype(np.float32)}


@bench.kernel("python")
def python(case, variant):
    from norms import rms_norm  # from the commit that is measured

    return Call(lambda x, w: {"y": rms_norm(x, w, fused=variant.fused)})
