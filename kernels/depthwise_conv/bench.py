"""An 8-bit NHWC depthwise convolution with stride 1, padded to keep its size, and requantised bit for bit.

A work item makes 2 columns by 4 channels, so the size is even and the channels are a multiple of 4. Arm Compute Library
commit 04b39e8 stopped pasting out the loop over filter rows above height 5, to get a shorter kernel: read the build
time and code size as well as the run time. Filters of 3 and 5 are controls, the same before and after.
"""

import math

import numpy as np

from kernwatch.kernels import Benchmark, Buffer, Image, Kernel

GROUP_SIZE = (16, 4, 1)
X_ZERO, W_ZERO, OUT_ZERO = 121, 131, 117
MULTIPLIER, SHIFT = 1_518_500_250, 9  # A scale of MULTIPLIER / 2³¹ / 2^SHIFT, at which a few outputs saturate.

SMALL = {"batch": 1, "size": 16, "channels": 64}
LARGE = {"batch": 8, "size": 56, "channels": 128}


def outputs(case):
    return case.batch * case.size**2 * case.channels


bench = Benchmark(
    cases=[{"filter": 7, **SMALL}],
    axes={
        "unroll": ["always", "up_to_5", "never"],  # see rows.h
        "offsets": ["signed"],  # the type of the terms of the store's offset
        "weights": ["buffer"],  # only OpenCL and Vulkan have images
    },
    full_cases=[{"filter": n, **SMALL} for n in (3, 5, 9)] + [{"filter": n, **LARGE} for n in (3, 5, 7, 9)],
    full_axes={"offsets": ["unsigned"], "weights": ["image"]},
    bytes=lambda case: 2 * outputs(case) + (case.filter**2 + 4) * case.channels,
    operations=lambda case: 2 * case.filter**2 * outputs(case),
)


@bench.inputs
def inputs(case, rng):
    return {
        "x": rng.integers(0, 256, (case.batch, case.size, case.size, case.channels), np.uint8),
        "w": rng.integers(0, 256, (case.filter, case.filter, case.channels), np.uint8),
        "bias": rng.integers(-5000, 5000, case.channels, np.int32),
    }


def requantise(sums):
    product = sums.astype(np.int64) * MULTIPLIER
    nudged = product + np.where(product < 0, 1 - 2**30, 2**30)
    high = np.sign(nudged) * (np.abs(nudged) >> 31)  # truncates toward zero
    rounded = np.sign(high) * ((np.abs(high) + 2 ** (SHIFT - 1)) >> SHIFT)  # ties go away from zero
    return np.clip(rounded + OUT_ZERO, 0, 255).astype(np.uint8)


@bench.reference
def reference(case, inputs):
    pad = (case.filter // 2,) * 2
    x = np.pad(inputs["x"].astype(np.int32) - X_ZERO, [(0, 0), pad, pad, (0, 0)])
    w = inputs["w"].astype(np.int32) - W_ZERO
    taps = np.ndindex(case.filter, case.filter)
    sums = sum(x[:, ky : ky + case.size, kx : kx + case.size] * w[ky, kx] for ky, kx in taps)
    return {"out": requantise(sums + inputs["bias"])}


def launch(case, variant, source, **options):
    grid = (case.channels // 4, case.size // 2, case.size * case.batch)
    image = Image("w", pack=lambda w: w.reshape(case.filter**2, case.channels // 4, 4))  # a row for each tap
    return Kernel(
        source,
        include=["."],
        defines={
            "BATCH": case.batch,
            "SIZE": case.size,
            "CHANNELS": case.channels,
            "FILTER": case.filter,
            "X_ZERO": X_ZERO,
            "W_ZERO": W_ZERO,
            "OUT_ZERO": OUT_ZERO,
            "MULTIPLIER": MULTIPLIER,
            "SHIFT": SHIFT,
            "PASTE_ROWS": int(variant.unroll == "always" or (variant.unroll == "up_to_5" and case.filter <= 5)),
            "KEEP_LOOP": int(variant.unroll == "never"),
            "OFFSET": "int" if variant.offsets == "signed" else "uint",
            "IMAGE_WEIGHTS": int(variant.weights == "image"),
        },
        args=[Buffer("x"), image if variant.weights == "image" else Buffer("w"), Buffer("bias"), Buffer("out")],
        groups=[math.ceil(items / size) for items, size in zip(grid, GROUP_SIZE, strict=True)],
        **options,
    )


@bench.kernel("c")
def c(case, variant):
    if variant.weights == "image":
        return None
    return launch(case, variant, "conv.c", entry="conv")


@bench.kernel("opencl")
def opencl(case, variant):
    return launch(case, variant, "conv.cl", entry="conv", group_size=GROUP_SIZE)


@bench.kernel("vulkan")
def vulkan(case, variant):
    return launch(case, variant, "conv.comp")


@bench.kernel("cuda")
def cuda(case, variant):
    if variant.weights == "image":
        return None
    return launch(case, variant, "conv.cu", entry="conv", group_size=GROUP_SIZE)
