"""The recorded comparisons as Markdown, with confidence bounds, and their blocks replayed."""

import math
import random
import statistics
from collections import defaultdict

from scipy.stats import binomtest

from kernwatch.reports.samples import BlockEstimate
from kernwatch.reports.statistics import LOOKS, SequentialTest
from kernwatch.reports.units import format_time

FLAGS = ("slower", "faster")


def share(count, total):
    if not total:
        return "–"
    low, high = binomtest(count, total).proportion_ci()
    return f"{count} of {total} ({low:.1%} to {high:.1%})"


def _grouped(rows, *keys):
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[key] for key in keys)].append(row)
    return groups.items()


def _table(head, rows):
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in (head, ["---"] * len(head), *rows)) + "\n"


def verdicts(rows, *keys):
    lines = []
    for key, group in _grouped(rows, *keys):
        equal, changed = [row for row in group if not row["truth"]], [row for row in group if row["truth"]]
        truths = sorted(row["truth"] for row in changed)
        seconds = (f"{statistics.median(r['seconds'] for r in part):.3f}" if part else "–" for part in (equal, changed))
        lines.append(
            [
                *key,
                share(sum(row["verdict"] in FLAGS for row in equal), len(equal)),
                share(sum(row["verdict"] == "same" for row in equal), len(equal)),
                f"{truths[0]:.2%} to {truths[-1]:.2%}" if truths else "–",
                share(sum(row["verdict"] == "slower" for row in changed), len(changed)),
                sum(row["verdict"] == "slower" and row["seconds"] <= row["budget"] for row in changed)
                if changed
                else "–",
                " / ".join(seconds),
            ]
        )
    counts = ["false flags", "called same", "true change", "found", "within the budget"]
    return _table([*keys, *counts, "median s, equal / changed"], lines)


def _replay(pool, shift, report_share, rng):
    """Consecutive recorded blocks from a random start, so that what they have in common is kept."""
    test, start = SequentialTest(pool["threshold"], report_share), rng.randrange(len(pool["blocks"]))
    for count in range(1, LOOKS[-1] + 1):
        quick, overall, *weights = pool["blocks"][(start + count) % len(pool["blocks"])]
        block = BlockEstimate(quick + math.log1p(shift), overall + math.log1p(shift), *weights)
        if estimate := test.add(block, out_of_time=count >= pool["budget_blocks"]):
            return estimate
    raise AssertionError("the last look always decides")


def replays(rows, intervals=2000, reports=100):
    rng, lines = random.Random(0), []
    for key, group in _grouped([row for row in rows if not row["truth"] and "blocks" in row], "backend", "noise"):
        pools = []
        for _, same in _grouped(group, "kernel"):
            blocks = [block for row in same for block in row["blocks"]]
            fitting = same[0]["budget"] * len(blocks) / sum(row["seconds"] for row in same)
            pools.append({"blocks": blocks, "threshold": same[0]["threshold"], "budget_blocks": fitting})
        shifts = [rng.choice([0, 0.005, 0.01, 0.02, 0.05]) for _ in range(intervals)]
        found = [(shift, _replay(rng.choice(pools), shift, 1 / 40, rng).interval) for shift in shifts]
        flagged = sum(
            any(_replay(rng.choice(pools), 0, 1 / 100, rng).verdict in FLAGS for _ in range(100))
            for _ in range(reports)
        )
        held = sum(low <= shift <= high for shift, (low, high) in found)
        lines.append(
            [*key, sum(len(pool["blocks"]) for pool in pools), share(held, intervals), share(flagged, reports)]
        )
    return _table(["backend", "noise", "recorded blocks", "interval holds the truth", "reports with a flag"], lines)


def agreement(rows):
    def pair(row, cache):
        ours, theirs = row[cache], row[f"nvbench_{cache}"]
        return [format_time(ours), format_time(theirs), f"{ours / theirs - 1:+.1%}"]

    lines = [[*pair(row, "warm"), *pair(row, "cold"), f"{row['nvbench_cold_s']:.2f}"] for row in rows]
    head = ["warm", "NVBench batched", "difference", "cold", "NVBench cold", "difference", "NVBench's cold run, s"]
    return _table(head, lines)
