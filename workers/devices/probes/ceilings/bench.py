"""The best that a device can do: launch a kernel, copy memory, and multiply and add."""

import numpy as np

from kernwatch.kernels import Benchmark, Buffer, Kernel

GROUP_SIZE = 256
CHAINS = 12  # Enough to fill two pipelines of latency 4 to 6, and few enough for 16 registers.

# The words of each buffer. With its source, a copy covers 4 times a 32 MB L3 cache, or 8 times a GPU's 50 MB L2.
WORDS = {
    "empty": {"cpu": 1, "gpu": 1},
    "copy": {"cpu": 1 << 24, "gpu": 3 << 24},
    "fma": {"cpu": 1 << 15, "gpu": 1 << 22},
}
STEPS = {"cpu": 256, "gpu": 1024}


def words(case):
    return WORDS[case.probe][case.size]


bench = Benchmark(
    cases=[{"probe": probe, "size": size} for size in STEPS for probe in WORDS],
    bytes=lambda case: 8 * words(case) if case.probe == "copy" else 0,
    operations=lambda case: 2 * CHAINS * STEPS[case.size] * words(case) if case.probe == "fma" else 0,
    rtol=0,
    atol=0,
)


@bench.inputs
def inputs(case, rng):
    if case.probe == "fma":
        return {"x": rng.integers(0, 1000, words(case)).astype(np.float32)}
    return {"x": np.arange(1, words(case) + 1, dtype=np.uint32)}


@bench.reference
def reference(case, inputs):
    if case.probe == "fma":
        # Chain c starts at x + c, and each step is 1·value + 1. The sum is exact, so one step too few shows.
        return {"y": CHAINS * (inputs["x"] + STEPS[case.size]) + sum(range(CHAINS))}
    return {"y": inputs["x"]}


def launch(case, source, entry, words_per_item=1):
    empty = case.probe == "empty"
    one = np.float32(1)  # The factor and the addend: as arguments, so that no compiler folds the chains.
    threads = 1 if empty else GROUP_SIZE
    return Kernel(
        source,
        entry=entry,
        defines={case.probe.upper(): 1, "CHAINS": CHAINS, "GROUP_SIZE": threads, "WORDS_PER_ITEM": words_per_item},
        args=[Buffer("x"), Buffer("y"), np.int32(words(case)), np.int32(STEPS[case.size]), one, one],
        groups=(1 if empty else words(case) // words_per_item // threads,),
        group_size=None if source.endswith(".comp") else (threads,),
    )


@bench.kernel("c")
def c(case, variant):
    return launch(case, "probe.c", "probe")


@bench.kernel("opencl")
def opencl(case, variant):
    # A CPU driver does not reliably vectorise across work items, so there each one takes a whole vector.
    return launch(case, "probe.cl", "probe", 16 if case.size == "cpu" else 4 if case.probe == "copy" else 1)


@bench.kernel("vulkan")
def vulkan(case, variant):
    return launch(case, "probe.comp", "main", 4 if case.probe == "copy" else 1)


@bench.kernel("cuda")
def cuda(case, variant):
    return launch(case, "probe.cu", "probe", 4 if case.probe == "copy" else 1)
