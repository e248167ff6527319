"""Wall time of whole commands, everything included.

python -m benchmarks.overhead [OTHER_KERNWATCH...]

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

KERNWATCH = Path(sys.executable).with_name("kernwatch")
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


def main(scratch, commands, studies):
    installs = [(command, scratch / f"cache-{index}") for index, command in enumerate(commands)]
    print(f"| Command | {' | '.join(map(str, commands))} |\n|---|{'---|' * len(commands)}")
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
    parser.add_argument("--studies", type=Path, help="the `kernels` folder of the oldest install, which all can run")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        commands = [KERNWATCH, *(one.absolute() for one in args.others)]
        main(Path(folder), commands, args.studies or Path(str(files("kernwatch.kernels"))))
