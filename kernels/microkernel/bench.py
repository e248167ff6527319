"""A data-tiled matrix multiply, acc += lhs · rhsᵀ, made of calls to a micro-kernel: int8 into int32, or bf16 into fp32.

IREE pull request 24652 removed the micro-kernel's accumulator stride, which was always the size of one fragment, saying
that it costs nothing once inlined. Two axes test that. Inlined, the stride and the tile counts are constants; otherwise
the call is out of line and they are known only at run time.
"""

import math

import numpy as np

from kernwatch.kernels import Benchmark, Buffer, Kernel

# One fragment is M0 × N0 × K0, and one call makes a tile of TILES fragments each way. Sizes are multiples of a tile.
M0 = {"int8": 16, "bf16": 1}
N0, K0, TILES = 16, 2, 2
GROUP_SIZE = 64

bench = Benchmark(
    cases=[{"type": "int8", "m": 128, "n": 256, "k": 128}],
    axes={
        "inline": [True, False],
        "abi": ["strided", "stride_free"],
        "form": ["native"],  # In C: AVX-512 VNNI or BF16 where the CPU has them, or plain loops everywhere.
    },
    full_cases=[
        {"type": "bf16", "m": 64, "n": 128, "k": 128},
        {"type": "int8", "m": 2048, "n": 2048, "k": 128},
        {"type": "bf16", "m": 1024, "n": 1024, "k": 128},
    ],
    full_axes={"form": ["portable"]},
    bytes=lambda case: (1 if case.type == "int8" else 2) * (case.m + case.n) * case.k + 8 * case.m * case.n,
    operations=lambda case: 2 * case.m * case.n * case.k,
)


@bench.inputs
def inputs(case, rng):
    def operand(rows):
        if case.type == "int8":
            return rng.integers(-128, 128, (rows, case.k), np.int8)
        # NumPy has no bf16: these are the float32 values whose lower 16 bits are zero.
        return (rng.standard_normal((rows, case.k), np.float32).view(np.uint32) & 0xFFFF0000).view(np.float32)

    acc = rng.integers(-100, 100, (case.m, case.n)).astype(np.int32 if case.type == "int8" else np.float32)
    return {"lhs": operand(case.m), "rhs": operand(case.n), "acc": acc}


@bench.reference
def reference(case, inputs):
    product = inputs["lhs"].astype(np.float64) @ inputs["rhs"].astype(np.float64).T  # exact for int8
    return {"acc": (inputs["acc"] + product).astype(inputs["acc"].dtype)}


def tiled(matrix, rows, columns):
    """Indexed by tile, then by fragment within the tile, then by element: a row and a column for each."""
    split = matrix.reshape(-1, TILES, rows, matrix.shape[1] // (TILES * columns), TILES, columns)
    return np.ascontiguousarray(split.transpose(0, 3, 1, 4, 2, 5))


def launch(case, variant, source, **options):
    m0 = M0[case.type]

    def stored(operand):
        return operand if case.type == "int8" else (operand.view(np.uint32) >> 16).astype(np.uint16)

    def untiled(acc):
        return acc.transpose(0, 2, 4, 1, 3, 5).reshape(case.m, case.n)

    m_outer, n_outer, k_outer = case.m // (TILES * m0), case.n // (TILES * N0), case.k // (TILES * K0)
    return Kernel(
        source,
        include=["."],
        defines={
            "BF16": int(case.type == "bf16"),
            "M0": m0,
            "TILES": TILES,
            "INLINE": int(variant.inline),
            "STRIDED": int(variant.abi == "strided"),
            "PORTABLE": int(variant.form == "portable"),
        },
        args=[
            Buffer("lhs", pack=lambda lhs: tiled(stored(lhs), m0, K0)),
            Buffer("rhs", pack=lambda rhs: tiled(stored(rhs), N0, K0)),
            Buffer("acc", pack=lambda acc: tiled(acc, m0, N0), unpack=untiled),
            *map(np.int32, (m_outer, n_outer, k_outer, m0 * N0, TILES, TILES, TILES)),
        ],
        groups=(math.ceil(m_outer * n_outer * N0 / GROUP_SIZE),),  # one thread for each column of a fragment
        **options,
    )


@bench.kernel("c")
def c(case, variant):
    return launch(case, variant, "matmul.c", entry="matmul")


@bench.kernel("opencl")
def opencl(case, variant):
    if variant.form == "portable":
        return None
    return launch(case, variant, "matmul.cl", entry="matmul", group_size=(GROUP_SIZE,))


@bench.kernel("vulkan")
def vulkan(case, variant):
    if variant.form == "portable":
        return None
    return launch(case, variant, "matmul.comp")


@bench.kernel("cuda")
def cuda(case, variant):
    if variant.form == "portable":
        return None
    return launch(case, variant, "matmul.cu", entry="matmul", group_size=(GROUP_SIZE,))
