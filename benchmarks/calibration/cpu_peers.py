"""Google Benchmark's and asv's rules on the same C kernels, given the time that kernwatch took."""

import json
import subprocess
from pathlib import Path

import numpy as np
from asv.commands.compare import _is_result_better
from asv_runner.statistics import compute_stats
from scipy.stats import mannwhitneyu

from benchmarks.calibration.workloads import SOURCES

REPETITIONS = 10  # Google Benchmark asks for at least 9 for its test; it is also asv's default


def build(folder):
    subprocess.run(["g++", "-O2", SOURCES / "google.cc", "-lbenchmark", "-ldl", "-o", folder / "google"], check=True)
    for compute in (0, 1):
        for salt, side in enumerate(("base", "head")):
            flags = ["-O2", "-march=native", "-shared", "-fPIC", f"-DCOMPUTE={compute}", f"-DSALT={salt}"]
            subprocess.run(["gcc", *flags, SOURCES / "work.c", "-o", folder / f"{side}{compute}.so"], check=True)


def _run(folder, name, kernel, steps, seconds, repetitions, interleave=False):
    """Each side's repetitions as (wall, CPU) times."""
    argv = [folder / "google", "--benchmark_format=json", f"--benchmark_repetitions={repetitions}"]
    argv += [f"--benchmark_min_time={seconds / repetitions / len(steps):f}"]
    argv += [f"--benchmark_enable_random_interleaving={str(interleave).lower()}", str(kernel["words"])]
    for side, count in steps.items():
        argv += [side, Path(folder, f"{side}{int(name.startswith('compute'))}.so"), str(count)]
    rows = json.loads(subprocess.run(argv, check=True, capture_output=True).stdout)["benchmarks"]
    return {side: np.array([(r["real_time"], r["cpu_time"]) for r in rows if r["name"] == side]) for side in steps}


def _google(base, head):
    """Its U test at its default 0.05. It has no threshold of its own, so it is given ours."""
    change = np.median(head) / np.median(base) - 1
    flagged = mannwhitneyu(base, head).pvalue < 0.05 and abs(change) > 0.01
    return ("slower" if change > 0 else "faster") if flagged else "same"


def _asv(base, head, factor):
    (old, old_stats), (new, new_stats) = compute_stats(list(base), 1), compute_stats(list(head), 1)
    before, after = (old_stats, list(base)), (new_stats, list(head))
    if _is_result_better(old, new, before, after, factor):
        return "slower"
    return "faster" if _is_result_better(new, old, after, before, factor) else "same"


def verdicts(folder, name, kernel, extra, seconds):
    steps = {"base": kernel["steps"], "head": kernel["steps"] + extra}
    # asv's default is two rounds, with the commits taking turns.
    apart = {side: _run(folder, name, kernel, {side: steps[side]}, seconds / 2, REPETITIONS)[side] for side in steps}
    mixed = _run(folder, name, kernel, steps, seconds, 2 * REPETITIONS, interleave=True)
    rounds = [_run(folder, name, kernel, {s: steps[s]}, seconds / 4, REPETITIONS) for s in (*steps, *reversed(steps))]
    turns = [np.concatenate([one[side][:, 0] for one in rounds if side in one]) for side in steps]
    return {
        "Google Benchmark": _google(apart["base"][:, 0], apart["head"][:, 0]),
        "Google Benchmark, interleaved": _google(mixed["base"][:, 0], mixed["head"][:, 0]),
        "Google Benchmark, interleaved, CPU time": _google(mixed["base"][:, 1], mixed["head"][:, 1]),
        "asv, default factor": _asv(*turns, 1.1),
        "asv, 1% factor": _asv(*turns, 1.01),
    }
