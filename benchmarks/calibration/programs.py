"""Compares Google Benchmark programs of 40 entries with known answers, and counts false flags and finds.

python -m benchmarks.calibration.programs --noisy --peer equal equal changed    # one report for each word
python -m benchmarks.calibration.programs relinked aligned
python -m benchmarks.calibration.programs                                      # the table of all reports so far

Each side is compiled and linked in a folder of its own. `equal` has the same source, `changed` does 2% more work, and
`relinked` has the same objects in a random order, behind code that never runs. `aligned` is `relinked`, with both
sides' functions on 64-byte boundaries.
"""

import argparse
import json
import random
import shutil
import statistics
import subprocess
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from scipy.stats import mannwhitneyu

from benchmarks.calibration.neighbours import neighbours
from benchmarks.calibration.workloads import REPORT_SIZE, SOURCES
from kernwatch.reports.models import Result
from kernwatch.workers.checkouts.checkout import Checkout
from kernwatch.workers.devices.discovery import discover
from kernwatch.workers.pipeline.measure import measure
from kernwatch.workers.task import Folders, Options, SuiteOptions

REPETITIONS = 10  # Google Benchmark asks for at least 9 for its test


def build(folder, extra=0, relinked=False, flags=()):
    folder.mkdir()
    for name in ("suite.cc", "suite_kernels.c"):
        shutil.copy(SOURCES / name, folder)
    order = [0, *random.sample(range(1, 5), 4)] if relinked else range(1, 5)
    for kernel in order:
        defines = [f"-DKERNEL={kernel}", f"-DPADDING={16 * random.randrange(1, 256)}"]
        argv = ["gcc", "-O2", "-march=native", *flags, *defines, "-c", "suite_kernels.c", "-o", f"{kernel}.o"]
        subprocess.run(argv, cwd=folder, check=True)
    objects = [f"{kernel}.o" for kernel in order]
    subprocess.run(
        ["g++", "-O2", f"-DEXTRA={extra}", "suite.cc", *objects, "-lbenchmark", "-o", "bench"], cwd=folder, check=True
    )
    return folder


def ours(base, head):
    options = Options(suite=SuiteOptions(command="./bench", format="google-benchmark", device="cpu"))
    events = measure(
        Folders(head=".", base="."), Checkout(head), Checkout(base), discover(["command"]).devices, options
    )
    results = [event for event in events if isinstance(event, Result)]
    assert [result.status for result in results] == ["ok"] * REPORT_SIZE, results
    return {result.case["entry"]: (result.verdict, result.change) for result in results}


def googles(base, head, seconds):
    """Its U test at its default 0.05, on one run of each program. It has no threshold, so it is given ours."""
    # A repetition overshoots its minimum by about 1.4 times, and the first one is preceded by shorter tries.
    flags = [f"--benchmark_min_time={seconds / 2 / REPORT_SIZE / REPETITIONS / 1.45:f}", "--benchmark_format=json"]
    runs = []
    for folder in base, head:
        argv = [folder / "bench", *flags, f"--benchmark_repetitions={REPETITIONS}"]
        times = defaultdict(list)
        for row in json.loads(subprocess.run(argv, check=True, capture_output=True).stdout)["benchmarks"]:
            if row["run_type"] == "iteration":
                times[row["name"]].append((row["real_time"], row["cpu_time"]))
        runs.append(times)
    for column, tool in enumerate(("Google Benchmark", "Google Benchmark, CPU time")):
        found = {}
        for name in runs[0]:
            old, new = (np.array(run[name])[:, column] for run in runs)
            change = float(np.median(new) / np.median(old) - 1)
            flagged = mannwhitneyu(old, new).pvalue < 0.05 and abs(change) > 0.01
            found[name] = ("slower" if change > 0 else "faster") if flagged else "same", change
        yield tool, found


def report(kind, noisy, peer):
    with tempfile.TemporaryDirectory() as scratch:
        flags = ["-falign-functions=64"] * (kind == "aligned")
        base = build(Path(scratch, "base"), flags=flags)
        head = build(Path(scratch, "head"), 2 * (kind == "changed"), kind in ("relinked", "aligned"), flags)
        with neighbours(2 if noisy else 0):
            start = time.monotonic()
            found = {"kernwatch": ours(base, head)}
            seconds = dict.fromkeys(found, time.monotonic() - start)
            if peer:
                found |= dict(googles(base, head, seconds["kernwatch"]))
    others_s = time.monotonic() - start - seconds["kernwatch"]
    for tool, entries in found.items():
        yield {"tool": tool, "kind": kind, "noisy": noisy, "seconds": seconds.get(tool, others_s), "entries": entries}


def table(reports):
    groups = defaultdict(list)
    for one in reports:
        groups[one["kind"], "noisy" if one["noisy"] else "quiet", one["tool"]].append(one)
    print("| Programs | Machine | Tool | Entries | slower | faster | same | inconclusive | Changes | Seconds |")
    print("|---" * 10 + "|")
    for key, group in sorted(groups.items()):
        verdicts, changes = zip(*(entry for one in group for entry in one["entries"].values()), strict=True)
        counts = [Counter(verdicts)[verdict] for verdict in ("slower", "faster", "same", "inconclusive")]
        seconds = [one["seconds"] for one in group]
        took = f"{statistics.mean(seconds):.0f} (at most {max(seconds):.0f})"
        cells = [*key, len(verdicts), *counts, f"{min(changes):+.1%} to {max(changes):+.1%}", took]
        print(f"| {' | '.join(map(str, cells))} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kinds", nargs="*", help="equal, changed, relinked or aligned")
    parser.add_argument("--out", type=Path, default=Path("build/calibration/programs.jsonl"))
    parser.add_argument("--noisy", action="store_true", help="beside two bursty neighbours")
    parser.add_argument("--peer", action="store_true", help="also Google Benchmark's own rule, given the same time")
    args = parser.parse_args()
    if unknown := set(args.kinds) - {"equal", "changed", "relinked", "aligned"}:
        parser.error(f"there is no kind {min(unknown)!r}")
    args.out.parent.mkdir(parents=True, exist_ok=True)
    args.out.touch()
    for kind in args.kinds:
        rows = list(report(kind, args.noisy, args.peer))
        with args.out.open("a") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows)
    table(map(json.loads, args.out.read_text().splitlines()))


if __name__ == "__main__":
    main()
