"""What large buffers cost in memory, and what a large repository costs in time.

python -m benchmarks.sizes

Memory is all processes' resident anonymous memory, read every 50 ms. A page that forked processes share counts once.
"""

import json
import re
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.overhead import KERNWATCH, timed
from tests.repositories import BENCH, Repository, scale_benchmark, scale_source

MIB = 1 << 20
BUFFERS_MIB = 256
COMPARE = ("compare", "HEAD", "HEAD", "--backend", "c", "--json")


def two_buffers():
    return {"bench.py": BENCH.replace("1024", str(BUFFERS_MIB * MIB // 8)), "scale.c": scale_source()}


def one_buffer_in_place():
    bench = BENCH.replace("1024", str(BUFFERS_MIB * MIB // 4)).replace('{"y":', '{"x":').replace('Buffer("y"), ', "")
    return {"bench.py": bench, "scale.c": "void scale(float *x, int n) { for (int i = 0; i < n; i++) x[i] *= 2; }\n"}


def descendants_kib():
    total = 0
    for one in psutil.Process().children(recursive=True):
        with suppress(ProcessLookupError, FileNotFoundError):  # it has ended
            rollup = Path(f"/proc/{one.pid}/smaps_rollup").read_text()
            total += sum(map(int, re.findall(r"Pss_Anon: +(\d+)", rollup)))
    return total


def check(output):
    statuses = [result["status"] for result in json.loads(output)["results"]]
    assert statuses == ["ok"], output


def peak_mib(scratch, files):
    repository = Repository(scratch / "repository")
    repository.commit({f"scale/{name}": text for name, text in files.items()})
    peak = 0
    with ThreadPoolExecutor(1) as thread:
        run = thread.submit(timed, KERNWATCH, scratch / "cache", repository.path, *COMPARE, "--measure-identical")
        while not run.done():
            peak = max(peak, descendants_kib())
            time.sleep(0.05)
    _, output = run.result()
    check(output)
    return peak / 1024


def seconds_for_one_of_500(scratch):
    repository = Repository(scratch / "repository")
    repository.commit({name: text for number in range(500) for name, text in scale_benchmark(f"b{number}").items()})
    for _ in range(3):
        seconds, output = timed(KERNWATCH, scratch / "cache", repository.path, *COMPARE, "--benchmark", "b250")
        check(output)
        yield seconds


if __name__ == "__main__":
    print("| | Measured | Target |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for what, files in (("an input and an output", two_buffers), ("one buffer, in place", one_buffer_in_place)):
            peak = peak_mib(Path(folder, files.__name__), files())
            measured = f"{peak:,.0f} MiB, or {peak / BUFFERS_MIB:.1f} times"
            print(f"| Peak memory, for {BUFFERS_MIB} MiB as {what} | {measured} | 5 times |")
        times = list(seconds_for_one_of_500(Path(folder, "many")))
        print(f"| `--benchmark NAME` among 500 benchmarks, 3 runs | {min(times):.1f} to {max(times):.1f} s | 5 s |")
