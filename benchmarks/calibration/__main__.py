"""Drives the real pipeline with known answers, and counts its false flags and finds.

python -m benchmarks.calibration tune   --backend c               # fits the extra work; keep the machine quiet
python -m benchmarks.calibration run    --backend c --noisy --equal 12 --changed 2    # --peers adds the other tools
python -m benchmarks.calibration agree  --backend cuda            # our times beside NVBench's
python -m benchmarks.calibration tables

full.sh runs all the parts. Each adds to the folder `--out`. `--equal` and `--changed` count reports of 40.
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.calibration import workloads
from benchmarks.calibration.neighbours import neighbours
from kernwatch.workers.devices.discovery import discover


def _name(device):
    return f"{device.backend} on {device.kind.upper()}"


def _append(path, rows):
    with path.open("a") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def tune(args, device):
    tuned = workloads.tune(device, workloads.target(device).change, args.repeats)
    (args.out / f"{_name(device)}.json".replace(" ", "-")).write_text(json.dumps(tuned))
    for name, run in tuned.items():
        change = f"{run['truth']:+.2%} ± {run['error']:.2%} over {run['blocks']} blocks"
        print(f"{_name(device)}, {name}: {run['extra']} more steps take {change}")
        if not 2 / 3 < run["truth"] / workloads.target(device).change < 3 / 2:
            raise SystemExit("That is too far from the change that is to be found. Give this kernel other sizes.")


def _peers(device, rows, kernels, extra):
    """Each peer gets, for each kernel, the mean time that kernwatch took over it in this report."""
    spent = {name: statistics.mean(row["seconds"] for row in rows if row["kernel"] == name) for name in kernels}
    bare = [{key: value for key, value in row.items() if key != "blocks"} for row in rows]
    if device.backend == "c":
        from benchmarks.calibration import cpu_peers

        with tempfile.TemporaryDirectory() as scratch:
            cpu_peers.build(Path(scratch))
            for row in bare:
                name = row["kernel"]
                found = cpu_peers.verdicts(Path(scratch), name, kernels[name], extra.get(name, 0), spent[name])
                yield from (row | {"tool": tool, "verdict": v, "seconds": spent[name]} for tool, v in found.items())
    else:
        from benchmarks.calibration import gpu_peers

        for name, kernel in kernels.items():
            same = [row for row in bare if row["kernel"] == name]
            base = kernel | {"name": name, "salt": 1}
            pairs = [(base, base | {"salt": 2, "steps": kernel["steps"] + extra.get(name, 0)})] * len(same)
            for row, found in zip(same, gpu_peers.verdicts(pairs, same[0]["threshold"], spent[name]), strict=True):
                yield from (row | {"tool": tool, "verdict": v, "seconds": s} for tool, (v, s) in found.items())


def run(args, device):
    kernels, target = workloads.kernels_for(device), workloads.target(device)
    tuned = json.loads((args.out / f"{_name(device)}.json".replace(" ", "-")).read_text()) if args.changed else {}
    with neighbours(2 if args.noisy else 0):
        for truths in [tuned] * args.changed + [{}] * args.equal:
            start, extra = time.monotonic(), {name: truth["extra"] for name, truth in truths.items()}
            rows = [
                {
                    "tool": "kernwatch",
                    "backend": _name(device),
                    "noise": "noisy" if args.noisy else "quiet",
                    "with_peers": args.peers,
                    "kernel": result.case["kernel"],
                    "truth": truths[result.case["kernel"]]["truth"] if truths else 0,
                    "verdict": result.verdict,
                    "change": result.change,
                    "threshold": result.threshold,
                    "budget": target.budget,
                    "time_ns": result.time_ns,
                    "seconds": result.measuring_s,
                    "blocks": workloads.blocks(result),
                }
                for result in workloads.compare(
                    device, kernels, extra, threshold=target.threshold, budget=target.budget
                )
            ]
            _append(args.out / "verdicts.jsonl", rows)
            counts = {v: sum(row["verdict"] == v for row in rows) for v in sorted({row["verdict"] for row in rows})}
            print(f"{_name(device)}, {'changed' if truths else 'equal'}: {counts}, {time.monotonic() - start:.0f} s")
            if args.peers:
                _append(args.out / "verdicts.jsonl", list(_peers(device, rows, kernels, extra)))


def agree(args, device):
    from benchmarks.calibration import gpu_peers

    sizes = [(1024, 250), (4096, 400), (16_384, 400), (16_384, 3200), (16_384, 32_000)]
    kernels = {f"compute {g} {s}": {"words": 1 << 22, "groups": g, "steps": s} for g, s in sizes}
    warm, cold = (workloads.compare(device, kernels, {}, repeats=1, cache=cache) for cache in ("warm", "cold"))
    theirs = gpu_peers.nvbench([kernel | {"name": name, "salt": 1} for name, kernel in kernels.items()])
    rows = [
        {
            "warm": ours_warm.time_ns,
            "cold": ours_cold.time_ns,
            "nvbench_warm": summary["nv/batch/time/gpu/mean"] * 1e9,
            "nvbench_cold": summary["nv/cold/time/gpu/mean"] * 1e9,
            "nvbench_cold_s": summary["nv/cold/walltime"],
        }
        for ours_warm, ours_cold, summary in zip(warm, cold, theirs, strict=True)
    ]
    _append(args.out / "agreement.jsonl", rows)


def tables(args):
    from benchmarks.calibration import tables

    rows, agreement = (
        [json.loads(line) for path in args.out.glob(name) for line in path.read_text().splitlines()]
        for name in ("verdicts.jsonl", "agreement.jsonl")
    )
    ours = [row for row in rows if row["tool"] == "kernwatch"]
    print(tables.verdicts(ours, "backend", "noise"))
    print(tables.verdicts(ours, "backend", "noise", "kernel"))
    print(tables.verdicts([row for row in rows if row["with_peers"]], "backend", "noise", "tool"))
    print(tables.agreement(agreement))
    if not args.no_replay:
        print(tables.replays(ours))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["tune", "run", "agree", "tables"])
    parser.add_argument("--out", type=Path, default=Path("build/calibration"))
    parser.add_argument("--backend", default="c")
    parser.add_argument("--repeats", type=int, default=3, help="paired runs behind each truth")
    parser.add_argument("--equal", type=int, default=1)
    parser.add_argument("--changed", type=int, default=1)
    parser.add_argument("--noisy", action="store_true", help="beside two bursty neighbours")
    parser.add_argument("--peers", action="store_true")
    parser.add_argument("--no-replay", action="store_true")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    if args.part == "tables":
        return tables(args)
    found = discover([args.backend])
    if not found.devices:
        raise SystemExit(found.unavailable[0].reason)
    device = min(found.devices, key=lambda one: one.kind == "cpu")
    start = time.monotonic()
    {"tune": tune, "run": run, "agree": agree}[args.part](args, device)
    return print(f"This part took {time.monotonic() - start:.0f} s", flush=True)


if __name__ == "__main__":
    main()
