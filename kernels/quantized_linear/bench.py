"""A linear layer with int8 weights: out[m, n] = scale[n] · Σₖ x[m, k] · w[k, n].

One invocation makes a tile of `rows` by 4 columns, stepping K by 4, so K and N are multiples of 4. ExecuTorch pull
request 15110 changed two things in such a shader at once, and an axis for each tells their effects apart.
"""

import math

import numpy as np

from kernwatch.kernels import Benchmark, Buffer, Image, Kernel

GROUP_SIZE = 64

bench = Benchmark(
    cases=[{"m": 6, "k": 256, "n": 1024}],
    axes={
        "unroll": [True, False],  # whether the five small tile loops ask to be unrolled
        "tile": ["vec4", "scalar"],  # the input tile: an array of vec4, or rows × 4 scalars
        "rows": [4],
        "storage": ["buffer"],  # of all four tensors; only OpenCL and Vulkan have textures
    },
    full_cases=[{"m": 4, "k": 768, "n": 4096}, {"m": 1024, "k": 1024, "n": 1024}],
    full_axes={"rows": [2, 1], "storage": ["texture"]},
    bytes=lambda case: 4 * case.m * case.k + case.k * case.n + 4 * case.n + 4 * case.m * case.n,
    operations=lambda case: 2 * case.m * case.k * case.n,
)


@bench.inputs
def inputs(case, rng):
    return {
        "x": rng.standard_normal((case.m, case.k), np.float32),
        "w": rng.integers(-128, 128, (case.k, case.n), np.int8),
        "scale": rng.uniform(0.005, 0.02, case.n).astype(np.float32),
    }


@bench.reference
def reference(case, inputs):
    out = inputs["x"].astype(np.float64) @ inputs["w"].astype(np.float64) * inputs["scale"]
    return {"out": out.astype(np.float32)}


def tensors(case, variant):
    if variant.storage == "buffer":
        return [Buffer("x"), Buffer("w"), Buffer("scale"), Buffer("out")]

    def texels(matrix):
        """Four columns to a texel."""
        return matrix.reshape(-1, matrix.shape[-1] // 4, 4)

    out = Image("out", pack=texels, unpack=lambda image: image.reshape(case.m, case.n))
    return [Image("x", pack=texels), Image("w", pack=texels), Image("scale", pack=texels), out]


def launch(case, variant, source, **options):
    tiles = math.ceil(case.m / variant.rows) * case.n // 4
    sizes = [np.int32(case.m), np.int32(case.k), np.int32(case.n)]
    return Kernel(
        source,
        defines={
            "UNROLL": variant.unroll,
            "VEC4_TILE": variant.tile == "vec4",
            "ROWS": variant.rows,
            "TEXTURES": variant.storage == "texture",
        },
        args=[*tensors(case, variant), *sizes],
        groups=(math.ceil(tiles / GROUP_SIZE),),
        **options,
    )


@bench.kernel("c")
def c(case, variant):
    if variant.storage == "texture":
        return None
    return launch(case, variant, "linear.c", entry="linear")


@bench.kernel("opencl")
def opencl(case, variant):
    return launch(case, variant, "linear.cl", entry="linear", group_size=(GROUP_SIZE,))


@bench.kernel("vulkan")
def vulkan(case, variant):
    return launch(case, variant, "linear.comp")


@bench.kernel("cuda")
def cuda(case, variant):
    if variant.storage == "texture":
        return None
    return launch(case, variant, "linear.cu", entry="linear", group_size=(GROUP_SIZE,))
