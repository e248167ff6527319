"""Whole `kernwatch tune` commands on a small C kernel whose choices are arguments, so that it has one build."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.calibration.neighbours import neighbours

SOURCE = """
void transpose(const float *x, float *y, int n, int rows, int columns, int unused) {
    for (int top = 0; top < n; top += rows)
        for (int left = 0; left < n; left += columns)
            for (int i = top; i < top + rows && i < n; i++)
                for (int j = left; j < left + columns && j < n; j++) y[j * n + i] = x[i * n + j];
}
"""

BENCH = """
import numpy as np
from kernwatch.kernels import Benchmark, Buffer, Kernel

bench = Benchmark(cases=[{{"n": 256}}], axes={axes}, where={where})
bench.inputs(lambda case, rng: {{"x": rng.random((case.n, case.n), np.float32)}})
bench.reference(lambda case, inputs: {{"y": inputs["x"].T}})

@bench.kernel("c")
def c(case, variant):
    numbers = map(np.int32, (case.n, variant.rows, variant.columns, variant.unused))
    return Kernel("transpose.c", entry="transpose", args=[Buffer("x"), Buffer("y"), *numbers])
"""


def _tune(axes, evaluations, seed, where=None):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "transpose.c").write_text(SOURCE)
        Path(folder, "bench.py").write_text(BENCH.format(axes=axes, where=where))
        command = [sys.executable, "-m", "kernwatch.cli", "tune", folder, "--backend=c", "--json"]
        done = subprocess.run(
            [*command, f"--evaluations={evaluations}", f"--seed={seed}"], capture_output=True, cwd=folder, check=True
        )
    return json.loads(done.stdout)["winners"][0]


def small():
    start = time.monotonic()
    winner = _tune("{'rows': range(1, 65), 'columns': range(1, 65), 'unused': [0]}", 300, 0)
    seconds = time.monotonic() - start
    print(f"{winner['evaluations']} evaluations in {seconds:.1f} s: {winner['variant']}, {winner['change'] or 0:+.1%}")


def large():
    start = time.monotonic()
    axes = "{'rows': range(1, 101), 'columns': range(1, 101), 'unused': range(100)}"
    winner = _tune(axes, 1, 0, where="lambda case, variant: variant.rows <= variant.columns")
    print(f"{winner['legal']:,} legal variants of a million, planned and one tried in {time.monotonic() - start:.1f} s")


def equal(searches):
    axes = "{'rows': [16], 'columns': [16], 'unused': range(1000)}"
    with neighbours(2):
        gains = sum(_tune(axes, 40, seed)["verdict"] == "faster" for seed in range(searches))
    print(f"Beside noisy neighbours, a gain was claimed in {gains} of {searches} searches of equal variants")
