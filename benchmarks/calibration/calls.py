"""Counts false flags and finds for Python calls, through `kernwatch compare`, with the usual Python timers beside it.

python -m benchmarks.calibration.calls run --device cpu --noisy --equal 20 --changed 4 --peers
python -m benchmarks.calibration.calls run --device cuda --python PYTHON --more 0.02 --peers
python -m benchmarks.calibration.calls tables

`--equal` and `--changed` count reports of 10 calls. The peers need torch, and on a GPU Triton, in `--python`.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.calibration.neighbours import neighbours

SOURCES = Path(__file__).with_name("sources")
FLAGS = ("slower", "faster")


def _git(root, *arguments):
    identity = "-c", "user.name=calibration", "-c", "user.email=calibration@localhost"
    subprocess.run(["git", *identity, *arguments], cwd=root, check=True, capture_output=True)


def _repository(root, device, cases):
    """A commit with no extra work, and a working tree with each case's."""
    folder = root / "calls"
    folder.mkdir()
    (folder / "bench.py").write_text((SOURCES / "calls_bench.py").read_text().replace('"cpu"', f'"{device}"'))
    shutil.copy(SOURCES / ("numpy_work.py" if device == "cpu" else "gpu_work.py"), folder / "work.py")
    (folder / "work.json").write_text(json.dumps([(name, 0) for name, _ in cases]))
    _git(root, "init")
    _git(root, "add", ".")
    _git(root, "commit", "-m", "No extra work")
    (folder / "work.json").write_text(json.dumps(cases))
    return folder


def _peer(args, cases):
    """One process for one commit, as a team would run it: each tool's time for each case."""
    command = [args.python, str(Path(__file__).with_name("call_peers.py")), args.device, json.dumps(cases)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def _peer_rows(args, cases, common):
    before, after = _peer(args, [(name, 0) for name, _ in cases]), _peer(args, cases)
    for tool in before:
        for (name, more), old, new in zip(cases, before[tool], after[tool], strict=True):
            change = new / old - 1
            verdict = "same" if abs(change) <= args.threshold / 100 else FLAGS[change < 0]
            yield common | {"tool": tool, "call": name, "more": more, "verdict": verdict, "change": change, "ns": new}


def _report(args, cases, common):
    with tempfile.TemporaryDirectory() as scratch:
        _repository(root := Path(scratch), args.device, cases)
        command = [sys.executable, "-m", "kernwatch.cli", "compare", "HEAD", "--backend", "python", "--json"]
        command += ["--python", args.python, "--threshold", str(args.threshold)]
        start = time.monotonic()
        done = subprocess.run(command, cwd=root, stdout=subprocess.PIPE)
        seconds = time.monotonic() - start
    report = json.loads(done.stdout)
    problems = [gap["reason"] for gap in report["gaps"]]
    problems += [one["message"] or one["base_message"] for one in report["results"] if one["change"] is None]
    if problems:
        raise SystemExit(f"calibration could not run: {problems[0]}")
    for result in report["results"]:
        name, more = cases[result["case"]["number"]]
        yield common | {
            "tool": "kernwatch",
            "call": name,
            "more": more,
            "verdict": result["verdict"],
            "change": result["change"],
            "interval": result["interval"],
            "ns": result["time_ns"],
            "blocks": len(result["block_sizes"]),
            "report_s": seconds,
        }


def run(args):
    listing = f"import {'numpy_work' if args.device == 'cpu' else 'gpu_work'} as work; print(*work.CALLS, sep=',')"
    names = subprocess.check_output([args.python, "-Bc", listing], cwd=SOURCES, text=True).strip().split(",")
    common = {"where": args.device + ", noisy" * args.noisy, "threshold": args.threshold}
    with neighbours(2 if args.noisy else 0):
        for more in [args.more] * args.changed + [0] * args.equal:
            cases = [(name, more) for name in names]
            rows = list(_report(args, cases, common)) if not args.only_peers else []
            rows += _peer_rows(args, cases, common) if args.peers or args.only_peers else []
            with (args.out / "calls.jsonl").open("a") as file:
                file.writelines(json.dumps(row) + "\n" for row in rows)
            for row in rows:
                print(
                    f"{row['tool']:24}{row['call']:18}{more:4.0%} {row['verdict']:14}{row['change']:+.2%}", flush=True
                )


def tables(args):
    groups = {}
    for line in (args.out / "calls.jsonl").read_text().splitlines():
        row = json.loads(line)
        groups.setdefault((row["where"], row["tool"], row["threshold"], row["more"]), []).append(row)
    print(
        "| where | tool | threshold | more work | median change | flagged | same | median s of a report |\n"
        + "| --- " * 8
        + "|"
    )
    for (where, tool, threshold, more), rows in sorted(groups.items()):
        flagged = sum(row["verdict"] in (FLAGS[:1] if more else FLAGS) for row in rows)
        change, same = statistics.median(row["change"] for row in rows), sum(row["verdict"] == "same" for row in rows)
        seconds = f"{statistics.median(row['report_s'] for row in rows):.0f}" if tool == "kernwatch" else "–"
        cells = (
            where,
            tool,
            f"{threshold:g}%",
            f"{more:.0%}",
            f"{change:+.2%}",
            f"{flagged} of {len(rows)}",
            same,
            seconds,
        )
        print("| " + " | ".join(map(str, cells)) + " |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["run", "tables"])
    parser.add_argument("--out", type=Path, default=Path("build/calibration"))
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--equal", type=int, default=1)
    parser.add_argument("--changed", type=int, default=1)
    parser.add_argument("--more", type=float, default=0.03, help="the extra work of a changed call, as a fraction")
    parser.add_argument("--threshold", type=float, default=1, help="in percent, for every tool")
    parser.add_argument("--noisy", action="store_true", help="beside two bursty neighbours")
    parser.add_argument("--peers", action="store_true")
    parser.add_argument("--only-peers", action="store_true")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    {"run": run, "tables": tables}[args.part](args)


if __name__ == "__main__":
    main()
