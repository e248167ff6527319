"""Six Triton kernels and four torch functions, from 5 µs to 5 ms. More work is more steps of a loop, or more rows."""

import torch
import triton
import triton.language as tl

RTOL = 1e-2

# Elements, and steps.
TRITON = {
    "triton 5 µs": (132 << 10, 400),
    "triton 20 µs": (132 << 10, 2000),
    "triton 100 µs": (132 << 12, 5000),
    "triton 300 µs": (132 << 12, 15_000),
    "triton 1 ms": (132 << 12, 50_000),
    "triton 5 ms": (132 << 12, 250_000),
}
# Rows of 4096 numbers, and what is done to them.
TORCH = {
    "torch softmax": (4000, lambda x: torch.softmax(x, dim=1)),
    "torch layer norm": (12_000, lambda x: torch.nn.functional.layer_norm(x, x.shape[1:])),
    "torch swish": (12_000, lambda x: x * torch.sigmoid(x)),
    "torch sort": (4000, lambda x: torch.sort(x, dim=1).values),
}
CALLS = TRITON | TORCH


@triton.jit(do_not_specialize=["steps"])
def multiply_add(x, y, steps, one, zero):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    value = tl.load(x + at)
    for _ in range(steps // 4):
        for _ in tl.static_range(4):
            value = value * one + zero
    tl.store(y + at, value + 1)


def make(name, rng):
    shape = TRITON[name][:1] if name in TRITON else (round(TORCH[name][0] * 1.1), 4096)
    return torch.randn(shape, device="cuda")


def expected(name, x):
    return x + 1 if name in TRITON else function(name, 0)(x)


def function(name, more):
    if name in TORCH:
        (rows, compute), more_rows = TORCH[name], round(TORCH[name][0] * (1 + more))
        return lambda x: compute(x[:more_rows])[:rows]
    steps = round(TRITON[name][1] * (1 + more))

    def launch(x):
        y = torch.empty_like(x)
        multiply_add[(len(x) // 1024,)](x, y, steps, 1.0, 0.0)
        return y

    return launch
