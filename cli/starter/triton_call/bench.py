"""The RMS norm of each row. Put your own operation here: its sizes, its inputs, and what it should give."""

import torch

from kernwatch.kernels import Benchmark, Call

bench = Benchmark(
    cases=[{"rows": 1024, "columns": 4096}, {"rows": 16384, "columns": 4096}],
    axes={"warps": [4, 16]},  # the first value is the baseline
    bytes=lambda case: 4 * case.rows * case.columns,
)


@bench.inputs
def inputs(case, rng):
    """torch's own generator is seeded, as rng is."""
    where = {"device": "cuda", "dtype": torch.bfloat16}
    return {"x": torch.randn(case.rows, case.columns, **where), "w": torch.rand(case.columns, **where)}


@bench.reference
def reference(case, inputs):
    """In the dtype and shape that the call gives."""
    x = inputs["x"].float()
    return {"y": (x * torch.rsqrt((x * x).mean(dim=1, keepdim=True) + 1e-6) * inputs["w"]).bfloat16()}


@bench.kernel("python")
def python(case, variant):
    from norms import rms_norm  # from the commit that is measured

    return Call(lambda x, w: {"y": rms_norm(x, w, warps=variant.warps)}, device="cuda")
