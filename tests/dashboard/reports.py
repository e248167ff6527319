"""Reports with chosen verdicts, for checking how they are shown."""

import itertools

import numpy as np

from kernwatch.reports.models import BuildCost, Ceilings, Commit, Device, Gap, Report, Result

MARKUP = '<img src=x onerror="alert(1)"></script><b>%{x}&amp;'


def result(benchmark="saxpy", change=0.0, width=0.003, **fields):
    rng = np.random.default_rng(0)
    verdict = "inconclusive" if width > 0.02 else "slower" if change > 0.01 else "faster" if change < -0.01 else "same"
    measured = {
        "benchmark": benchmark,
        "case": {"n": 4096},
        "variant": {},
        "backend": "c",
        "device": "Test CPU",
        "status": "ok",
        "base_status": "ok",
        "verdict": verdict,
        "change": change,
        "interval": (change - width, change + width),
        "threshold": 0.01,
        "detectable": 0.012,
        "time_ns": 8000 * (1 + change),
        "base_time_ns": 8000,
        "samples_ns": rng.normal(8000 * (1 + change), 80, 60).tolist(),
        "base_samples_ns": [*rng.normal(8000, 80, 59), 90_000],
        "block_sizes": [20, 20, 20],
        "build": BuildCost(time_ns=4.4e7, code_bytes=3072),
        "base_build": BuildCost(time_ns=4e7, code_bytes=2048),
    }
    return Result(**measured | fields)


def untimed(benchmark="saxpy", status="wrong", **fields):
    nothing = dict.fromkeys(["verdict", "change", "interval", "time_ns", "base_time_ns"])
    return result(benchmark, status=status, samples_ns=[], base_samples_ns=[], **fields).model_copy(update=nothing)


def comparison(*results, **fields):
    sides = {"head": Commit(sha="a" * 40, subject="Widen the tile"), "base": Commit(sha="b" * 40, subject="Start")}
    return Report(results=list(results), **sides | fields)


def mixed_comparison():
    return comparison(
        *(result("copy", change=n / 2000, case={"n": n}) for n in range(1, 6)),
        result("gemm", change=-0.12, backend="opencl"),
        result("softmax", change=0.04),
        result("conv", change=0.31, code_diff="@@ -1,2 +1,2 @@\n-vfmadd231ps\n+vmulps\n+vaddps\n ret"),
        result("scan", change=0.015, width=0.05, notes=["The host was busy."]),
        untimed("reduce", message="y[17] is 3.0, expected 4.0"),
        gaps=[Gap(reason="No worker has this backend.", backend="cuda")],
    )


def variant_results(times, **fields):
    """`times` maps (unroll, tile) to a time relative to the first, which is the baseline variant."""
    variants = [{"unroll": unroll, "tile": tile} for unroll, tile in times]
    alone = dict.fromkeys(["verdict", "change", "interval", "base_status", "base_time_ns", "base_build"])
    fields |= {"gflop_per_s": 25.0}
    return [result(variant=variants[0], base_samples_ns=[], **fields).model_copy(update=alone)] + [
        result(change=time - 1, variant=variant, base_variant=variants[0], **fields)
        for variant, time in list(zip(variants, times.values(), strict=True))[1:]
    ]


def variants_run():
    """On c, unrolling takes a fifth off and the tile does nothing. On opencl, unrolling helps only with one tile."""
    combinations = list(itertools.product([1, 4], ["vec4", "scalar"]))
    return Report(
        results=variant_results(dict(zip(combinations, [1, 1.001, 0.8, 0.801], strict=True)))
        + variant_results(dict(zip(combinations, [1, 1.1, 0.9, 1.4], strict=True)), backend="opencl"),
        devices=[Device(backend="c", name="Test CPU", hardware="cpu", ceilings=Ceilings(gflop_per_s=100))],
    )
