"""Wall time of whole commands, everything included.

python -m benchmarks.overhead [--gpu] [OTHER_KERNWATCH...]

Other installs' `kernwatch` commands, such as an earlier release's, take turns with this one on the same repositories.
"""

import argparse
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

KERNWATCH = Path(shutil.which("kernwatch", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}"))
STUDIES = ("depthwise_conv", "microkernel", "quantized_linear", "shared_matrix")


def timed(command, cache, folder, *args):
    environment = os.environ | {"KERNWATCH_CACHE_DIR": str(cache)}
    start = time.perf_counter()
    done = subprocess.run([command, *args], cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode > 1:
        raise SystemExit(done.stderr)
    return time.perf_counter() - start, done.stdout


def row(what, installs, folder, *args):
    cells = []
    for command, cache in installs:
        seconds, output = timed(command, cache, folder, *args, "--json")
        counts = Counter(result["verdict"] or result["status"] for result in json.loads(output)["results"])
        cells.append(f"{seconds:.1f} s: {', '.join(f'{n} {kind}' for kind, n in counts.items())}")
    print(f"| {what} | {' | '.join(cells)} |", flush=True)


def on_the_gpu(scratch, installs):
    large, compare = [{"n": 1 << 22}], ("compare", "HEAD~", "HEAD", "--backend", "cuda")
    wrong = Repository(scratch / "wrong")
    wrong.commit(scale.files("cuda", cases=large))
    wrong.commit(scale.source("cuda", "y[i] = i == 12345 ? 0.0f : 2.0f * x[i];"))
    row("`compare` that finds one wrong CUDA kernel", installs, wrong.path, *compare)

    slower = Repository(scratch / "slower")
    slower.commit(scale.files("cuda", scale.slow("(n >> 14) + 4 * TILE"), cases=large, axes={"tile": list(range(30))}))
    slower.commit(scale.source("cuda", scale.slow("(n >> 14) + 4 * TILE + 4")))
    row("30 real regressions of 1%, each confirmed", installs, slower.path, *compare, "--threshold", "0.5")


def on_the_cpu(scratch, installs, studies):
    helps = (statistics.median(timed(*one, scratch, "--help")[0] for _ in range(9)) for one in installs)
    print(f"| `kernwatch --help` | {' | '.join(f'{seconds:.2f} s' for seconds in helps)} |")

    small = Repository(scratch / "small")
    small.commit(scale.files(body=scale.slow("20 + TILE"), axes={"tile": list(range(40))}))
    small.commit(scale.source(body=scale.slow("20 + TILE + TILE % 2 * 8"), prefix="const int other_build = 1;\n"))
    what = "40 small `c` comparisons, 80 builds, nothing cached"
    row(what, installs, small.path, "compare", "HEAD~", "HEAD", "--backend", "c")

    bundled = Repository(scratch / "bundled")
    for name in STUDIES:
        shutil.copytree(studies / name, bundled.path / name, ignore=shutil.ignore_patterns("__pycache__"))
    bundled.commit({})
    bundled.commit({"README.md": "A commit that touches no kernel."})
    row("`run` of the four studies, nothing cached", installs, bundled.path, "run")
    row("A commit that touches no kernel, builds cached", installs, bundled.path, "compare", "HEAD~", "HEAD")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("others", nargs="*", type=Path)
    parser.add_argument("--gpu", action="store_true", help="the commands that need an NVIDIA GPU, and no others")
    parser.add_argument("--studies", type=Path, help="the `kernels` folder of the oldest install, which all can run")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        commands = [KERNWATCH, *(one.absolute() for one in args.others)]
        installs = [(command, Path(folder, f"cache-{index}")) for index, command in enumerate(commands)]
        print(f"| Command | {' | '.join(map(str, commands))} |\n|---|{'---|' * len(commands)}")
        if args.gpu:
            on_the_gpu(Path(folder), installs)
        else:
            on_the_cpu(Path(folder), installs, args.studies or Path(str(files("kernwatch.kernels"))))
