"""Wall time of whole commands, everything included: python -m benchmarks.overhead"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from importlib.resources import files
from pathlib import Path

from tests.repositories import Repository
from tests.workers import scale

KERNWATCH = Path(sys.executable).with_name("kernwatch")


def timed(folder, *args):
    start = time.perf_counter()
    done = subprocess.run([KERNWATCH, *args], cwd=folder, capture_output=True, text=True)
    if done.returncode > 1:
        raise SystemExit(done.stderr)
    return time.perf_counter() - start, done.stdout


def row(what, folder, *args):
    seconds, output = timed(folder, *args, "--json")
    counts = Counter(result["verdict"] or result["status"] for result in json.loads(output)["results"])
    print(f"| {what} | {seconds:.1f} s | {', '.join(f'{n} {kind}' for kind, n in counts.items())} |", flush=True)


def main(scratch):
    os.environ["KERNWATCH_CACHE_DIR"] = str(scratch / "cache")
    print("| Command | Wall time | Results |\n|---|---|---|")
    print(f"| `kernwatch --help` | {statistics.median(timed(scratch, '--help')[0] for _ in range(9)):.2f} s | |")

    small = Repository(scratch / "small")
    small.commit(scale.files(body=scale.slow("20 + TILE"), axes={"tile": list(range(40))}))
    small.commit(scale.source(body=scale.slow("20 + TILE + TILE % 2 * 8"), prefix="const int other_build = 1;\n"))
    row("40 small `c` comparisons, 80 builds, nothing cached", small.path, "compare", "HEAD~", "HEAD", "--backend", "c")

    bundled = Repository(scratch / "bundled")
    for bench in Path(str(files("kernwatch.kernels"))).glob("*/bench.py"):
        shutil.copytree(bench.parent, bundled.path / bench.parent.name, ignore=shutil.ignore_patterns("__pycache__"))
    bundled.commit({})
    bundled.commit({"README.md": "A commit that touches no kernel."})
    row("`run` of all bundled benchmarks, nothing cached", bundled.path, "run")
    row("A commit that touches no kernel, builds cached", bundled.path, "compare", "HEAD~", "HEAD")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
