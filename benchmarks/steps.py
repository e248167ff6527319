"""How well steps are found: on simulated noise and, given their folder, on public histories."""

import argparse
import csv
import json
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from kernwatch.reports.steps import find_steps, hop_size

TOLERANCE = 3
POINTS = 150
# The detector was tuned on these, and on the first half of each history that has over 200 points.
TUNED = "mozilla_runs1", "fillseq", "fwdrange", "overwriteandwait", "readrandom"


def switching(rng, count, dwell):
    return np.cumsum(rng.random(count) < 1 / dwell) % 2


def correlated(rng, count, memory):
    return np.convolve(rng.normal(size=count + 100), memory ** np.arange(100))[100 : 100 + count]


# Each gives relative noise around 1%.
NOISES = {
    "Normal": lambda rng, n: rng.normal(0, 0.01, n),
    "Heavy-tailed (Student's t, 2 degrees)": lambda rng, n: 0.007 * rng.standard_t(2, n),
    "Skewed (log-normal)": lambda rng, n: 0.007 * rng.lognormal(0, 1, n),
    "Two states 5% apart, at random": lambda rng, n: rng.normal(0, 0.005, n) + 0.05 * (rng.random(n) < 0.3),
    "Two states 30% apart, at random": lambda rng, n: rng.normal(0, 0.015, n) + 0.3 * (rng.random(n) < 0.3),
    "Two states 3% apart, 5 points at a time": lambda rng, n: rng.normal(0, 0.005, n) + 0.03 * switching(rng, n, 5),
    "Steady drift of 10%": lambda rng, n: rng.normal(0, 0.01, n) + np.linspace(0, 0.1, n),
    "Slow wave of ±2%": lambda rng, n: rng.normal(0, 0.01, n) + 0.02 * np.sin(np.arange(n) / 10 + rng.uniform(0, 7)),
    "Random walk": lambda rng, n: rng.normal(0, 0.007, n) + np.cumsum(rng.normal(0, 0.003, n)),
    "Correlated (AR 0.7)": lambda rng, n: 0.007 * correlated(rng, n, 0.7),
}


def simulate(rng, noise, steps, count=POINTS):
    """A series with steps of 4% to 12% either way, and up to two spikes."""
    places = sorted(int(place) for place in rng.choice(np.arange(15, count - 15, 20), steps, replace=False))
    places = [place + int(rng.integers(8)) for place in places]
    logs = noise(rng, count)
    for place in places:
        logs[place:] += rng.choice([-1, 1]) * rng.uniform(0.04, 0.12)
    logs[rng.integers(count, size=rng.integers(3))] += rng.uniform(0.3, 1)
    return 1000 * np.exp(logs), places


def near(place, others):
    return any(abs(place - other) <= TOLERANCE for other in others)


def score(name, series):
    """Prints one table row for (values, true steps) pairs."""
    hits = found = planted = quiet = alarmed = ever = 0
    for values, truth in series:
        indices = [step.index for step in find_steps(values)]
        found += len(indices)
        planted += len(truth)
        hits += sum(near(place, indices) for place in truth)
        quiet += not truth
        alarmed += bool(indices and not truth)
        ever += not truth and any(find_steps(values[:count]) for count in range(len(values) + 1))
    f1 = 2 * hits / (found + planted)
    alarms = f"{alarmed} of {quiet} | {ever} of {quiet}"
    print(f"| {name} | {f1:.3f} | {hits / max(found, 1):.3f} | {hits / planted:.3f} | {alarms} |")


def read(path, *key):
    series = defaultdict(list)
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            series[" ".join(row[name] for name in key)].append(float(row["value"]))
    return series


def describe(values):
    return ", ".join(f"{step.index} ({step.change:+.1%})" for step in find_steps(values)) or "none"


def held_out(real):
    parts = {name: values[len(values) // 2 :] if len(values) > 200 else values for name, values in real.items()}
    return {name: part for name, part in parts.items() if min(part) > 0 and not name.startswith(TUNED)}


def score_real(name, rng, histories, plantings):
    """Plants steps in windows of real histories, which keep their order and so any steps of their own.

    The net figures leave out finds that the window has without the planted steps.
    """
    hits = held = found = planted = own = 0
    for number in range(plantings * len(histories)):
        values = histories[number // plantings]
        start = rng.integers(max(1, len(values) - POINTS + 1))
        window = np.array(values[start : start + POINTS])
        stepped, truth = simulate(rng, lambda *_, window=window: np.log(window), number % 3, len(window))
        steps, before = find_steps(stepped), [step.index for step in find_steps(window)]
        found += len(steps)
        planted += len(truth)
        hits += sum(near(place, [step.index for step in steps]) for place in truth)
        held += sum(any(step.earliest <= place <= step.latest for step in steps) for place in truth)
        own += sum(near(step.index, before) and not near(step.index, truth) for step in steps)
    figures = [2 * hits / (found + planted), hits / found, hits / planted, held / planted]
    figures += [2 * hits / (found - own + planted), hits / (found - own)]
    print(f"| {name} | {len(histories)} | {planted} | {' | '.join(f'{figure:.3f}' for figure in figures)} |")


def print_real(rng, real, plantings):
    print("\n| Held out | Histories | Steps | F1 | Precision | Recall | In range | Net F1 | Net precision |")
    print("|---|---|---|---|---|---|---|---|---|")
    parts = held_out(real)
    for name, wanted in {
        "Firefox": lambda name, values: name.startswith("mozilla"),
        "RocksDB": lambda name, values: not name.startswith("mozilla"),
        "Those of both that hop": lambda name, values: hop_size(values),
    }.items():
        if histories := [values for each, values in parts.items() if wanted(each, values)]:
            score_real(name, rng, histories, plantings)


def print_speed(rng):
    print("\n| Work | CPU seconds |\n|---|---|")
    for count, points, steps in (500, 200, 0), (500, 200, 1), (1, 2_000, 10), (1, 20_000, 100):
        series = [simulate(rng, NOISES["Normal"], steps, points)[0] for _ in range(count)]
        start = time.process_time()
        for values in series:
            find_steps(values)
        print(f"| {count} series of {points:,} points, {steps} steps in each | {time.process_time() - start:.3f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("histories", nargs="?", type=Path, help="folder with planted.csv and the real histories")
    parser.add_argument("--series", type=int, default=300, help="simulated series for each kind of noise")
    parser.add_argument("--seed", type=int, default=2024)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)

    print("| Series | F1 | Precision | Recall | False alarm at the end | At any commit |\n|---|---|---|---|---|---|")
    if folder := options.histories:
        truth = json.loads((folder / "planted-steps.json").read_text())
        planted = [(values, truth[name]) for name, values in read(folder / "planted.csv", "benchmark").items()]
        score("Planted, first 60 (used for tuning)", planted[:60])
        score("Planted, last 60 (held out)", planted[60:])
        score("Planted, all 120", planted)
    for name, noise in NOISES.items():
        score(name, (simulate(rng, noise, index % 3) for index in range(options.series)))
    if folder:
        real = {path.stem: read(path)[""] for path in sorted(folder.glob("mozilla_*.csv"))}
        real |= read(folder / "rocksdb_2023.csv", "benchmark", "metric")
        print_real(rng, real, plantings=90)
        print("\n| History | Points | Steps found |\n|---|---|---|")
        for name, values in real.items():
            print(f"| {name} | {len(values)} | {describe(values)} |")
    print_speed(rng)


if __name__ == "__main__":
    main()
