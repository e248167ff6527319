"""The kernels with known answers, and how a report of them is run through the real pipeline."""

import itertools
import json
import math
import random
import shutil
import statistics
import tempfile
from pathlib import Path
from typing import NamedTuple

from kernwatch.reports.models import Gap, Result
from kernwatch.reports.samples import block_estimate
from kernwatch.workers.checkouts.checkout import Checkout
from kernwatch.workers.pipeline.measure import measure
from kernwatch.workers.task import Folders, Options

SOURCES = Path(__file__).with_name("sources")
REPORT_SIZE = 40
_LONG_RUN_SHARE = 1e-12  # so small an allowance that no flag comes before about 50 blocks


def _kernel(kib, steps, groups=1):
    return {"words": kib * 256, "steps": steps, "groups": groups}


C = {
    "compute 1 µs": _kernel(4, 1_200),
    "compute 30 µs": _kernel(4, 36_000),
    "compute 1 ms": _kernel(4, 1_200_000),
    "compute 10 ms": _kernel(4, 12_000_000),
    "cache 1 µs": _kernel(16, 2_000),
    "cache 30 µs": _kernel(512, 50_000),
    "cache 1 ms": _kernel(512, 1_600_000),
    "memory 2 ms": _kernel(64 << 10, 1 << 20),
}
CPU_DRIVERS = {
    "compute small": _kernel(4, 100, 8),
    "compute large": _kernel(4, 200, 64),
    "cache small": _kernel(256, 100, 8),
    "cache large": _kernel(512, 200, 32),
    "memory stream": _kernel(64 << 10, 96, 32),  # of each item's 128 lines: another stride can cost more than the steps
}
GPU = {
    "compute 70 µs": _kernel(16 << 10, 400, 16_384),
    "compute 1 ms": _kernel(4, 6_400, 16_384),
    "cache": _kernel(4 << 10, 400, 1_024),
    "memory": _kernel(128 << 10, 400, 1_024),
}


def kernels_for(device):
    return C if device.backend == "c" else CPU_DRIVERS if device.kind == "cpu" else GPU


class Target(NamedTuple):
    change: float
    threshold: float = 1
    budget: float = Options().budget


def target(device):
    """The change to find, and the threshold in percent and the seconds that it is to be found with."""
    if device.kind == "gpu":
        return Target(0.01, threshold=0.5)
    return Target(0.02) if device.backend == "c" else Target(0.03, budget=3)


def compare(device, kernels, extra, repeats=None, share=1, **options):
    """One report. Head does `extra[name]` more steps. The sides are built apart, and always timed."""
    with tempfile.TemporaryDirectory() as scratch:
        sides = []
        for side, more in (("head", extra), ("base", {})):
            folder = shutil.copytree(SOURCES, Path(scratch, side, "work"))
            (folder / "template.py").rename(folder / "bench.py")
            work = {
                "backend": device.backend,
                "salt": random.randrange(1 << 30, 1 << 31),
                "repeats": repeats or REPORT_SIZE // len(kernels),
                "kernels": {name: k | {"steps": k["steps"] + more.get(name, 0)} for name, k in kernels.items()},
            }
            (folder / "work.json").write_text(json.dumps(work))
            sides.append(Checkout(folder.parent))
        options = Options(measure_identical=True, **options)
        folders, cache = Folders(head="work", base="work"), Path(scratch, "cache")
        events = list(measure(folders, *sides, [device], options, share=share, cache_dir=cache))
    results = [event for event in events if isinstance(event, Result)]
    problems = [event.reason for event in events if isinstance(event, Gap)]
    if problems := problems + [result.message or result.base_message for result in results if result.change is None]:
        raise SystemExit(f"calibration could not run: {problems[0]}")
    return results


def blocks(result):
    """The block estimates of a recorded comparison."""
    edges = itertools.pairwise([0, *itertools.accumulate(result.block_sizes)])
    return [block_estimate(result.base_samples_ns[a:b], result.samples_ns[a:b]) for a, b in edges]


def _truth(results):
    """The change over all the blocks of these comparisons, and its standard error."""
    estimates = [block.quick for result in results for block in blocks(result)]
    middle = statistics.median(estimates)
    error = 1.86 * statistics.median(abs(one - middle) for one in estimates) / math.sqrt(len(estimates))
    return {"truth": math.expm1(middle), "error": error, "blocks": len(estimates)}


def tune(device, effect, repeats):
    """More work is not the same share of more time, so the steps are fitted to long paired runs."""
    kernels = kernels_for(device)
    extra = {name: max(1, round(kernel["steps"] * effect)) for name, kernel in kernels.items()}
    tried = {name: {} for name in kernels}
    for _ in range(6):
        pending = {name: kernels[name] for name in kernels if extra[name] not in tried[name]}
        if not pending:
            break
        results = compare(device, pending, extra, repeats=repeats, share=_LONG_RUN_SHARE, threshold=0.01, budget=3)
        for name in pending:
            found = _truth([result for result in results if result.case["kernel"] == name])
            tried[name][extra[name]] = found | {"extra": extra[name]}
            if abs(found["truth"] - effect) > max(effect / 20, 2 * found["error"]):
                extra[name] = max(1, round(extra[name] * min(max(effect / max(found["truth"], 1e-9), 0.3), 3)))
    return {name: min(runs.values(), key=lambda run: abs(run["truth"] - effect)) for name, runs in tried.items()}
