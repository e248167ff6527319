"""A 4×4 matrix passed through group-shared memory, fully aligned or aligned only as a float is.

In each round, the 128 threads of a group copy a matrix into shared memory, synchronise, and add it to a sum of their
own, which they write out at the end. One round is the reproducer of DirectXShaderCompiler pull requests 6589 and 6645;
more rounds give the shared accesses more of the time.
"""

import numpy as np

from kernwatch.kernels import Benchmark, Buffer, Kernel

THREADS = 128

# How many floats the matrix lies past a 16-byte boundary, and whether its accesses claim to be on one. The shift is an
# argument, so a compiler knows no more about the address than the access tells it.
STATES = {
    "full": (0, True),
    "under": (1, False),
    "overclaimed": (1, True),  # The compiler's bug. Add it to the axis to see how a fault is reported.
}

bench = Benchmark(
    cases=[{"groups": 64, "rounds": 4}],
    axes={"align": ["full", "under"]},
    full_cases=[{"groups": 64, "rounds": 1}, {"groups": 2048, "rounds": 1}, {"groups": 2048, "rounds": 64}],
    bytes=lambda case: 64 * case.groups * (case.rounds + THREADS),
    operations=lambda case: 16 * case.groups * case.rounds * THREADS,
)


@bench.inputs
def inputs(case, rng):
    return {"matrices": rng.random((case.groups, case.rounds, 4, 4), np.float32)}


@bench.reference
def reference(case, inputs):
    return {"sums": inputs["matrices"].sum(axis=1, keepdims=True).repeat(THREADS, axis=1)}


def launch(case, variant, source, **options):
    shift, wide = STATES[variant.align]
    return Kernel(
        source,
        defines={"WIDE": int(wide), "THREADS": THREADS},
        args=[Buffer("matrices"), Buffer("sums"), np.int32(case.groups), np.int32(case.rounds), np.int32(shift)],
        groups=(case.groups,),
        **options,
    )


@bench.kernel("c")
def c(case, variant):
    return launch(case, variant, "matrix.c", entry="share")


@bench.kernel("opencl")
def opencl(case, variant):
    return launch(case, variant, "matrix.cl", entry="share", group_size=(THREADS,))


@bench.kernel("vulkan")
def vulkan(case, variant):
    if variant.align == "overclaimed":
        return None  # HLSL has no pointers with which to make the claim.
    return launch(case, variant, "matrix.hlsl")


@bench.kernel("cuda")
def cuda(case, variant):
    return launch(case, variant, "matrix.cu", entry="share", group_size=(THREADS,))
