"""Plants causes of a slowdown, and counts how often the reasons name them: python -m benchmarks.causes"""

import argparse
import re
import tempfile
import time
from importlib import import_module
from pathlib import Path

from kernwatch.reports.models import Result
from kernwatch.workers.checkouts.checkout import Checkout
from kernwatch.workers.devices.discovery import discover
from kernwatch.workers.pipeline import why
from kernwatch.workers.pipeline.measure import measure
from kernwatch.workers.task import Folders, Options
from tests.repositories import write_files


def timing_evidence():
    """Gives a list, to which the time of each result's evidence is added."""
    spent, gathering = [], why.Explainer.gathering.__wrapped__

    def timed(*arguments):
        start = time.perf_counter()
        yield from gathering(*arguments)
        spent.append(time.perf_counter() - start)

    why.Explainer.gathering = why.contextmanager(timed)
    return spent


def compare(cause, devices, explain):
    with tempfile.TemporaryDirectory() as scratch:
        base, head = (Checkout(Path(scratch, side), name=cause.name) for side in ("base", "head"))
        for index, checkout in enumerate((base, head)):
            write_files(checkout.root, cause.side(index))
        options, cache = Options(explain=explain), Path(scratch, "cache")
        return list(measure(Folders(head=".", base="."), head, base, devices, options, cache_dir=cache))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", choices=["first", "held_out"])
    parser.add_argument("--explain", action="store_true")
    parser.add_argument("--only", default="", help="a pattern for the names or backends to run")
    given = parser.parse_args()
    causes = [cause for name in given.sets for cause in import_module(f"benchmarks.causes.{name}").CAUSES]
    causes = [cause for cause in causes if re.search(given.only, f"{cause.backend} {cause.name}")]
    found = discover(sorted({cause.backend for cause in causes})).devices
    spent, ranks, whole_s = timing_evidence(), [], 0
    for cause in causes:
        devices = [
            one for one in found if one.backend == cause.backend and (one.kind == "gpu") == (one.backend == "cuda")
        ]
        start = time.perf_counter()
        events = compare(cause, devices[:1], given.explain) if devices else ["there is no device for it"]
        seconds = time.perf_counter() - start
        result = next((one for one in events if isinstance(one, Result)), None)
        if not (result and result.why):
            print(f"{cause.name}: not counted: {(result.verdict, result.message) if result else events}")
            continue
        whole_s += seconds
        ranks.append(next((at for at, one in enumerate(result.why, 1) if re.search(cause.named_by, one.text)), None))
        print(
            f"{cause.name}: {result.change:+.0%}, rank {ranks[-1]}; evidence took {spent[-1]:.2f} s of {seconds:.1f} s"
        )
        print(*(f"    {reason.text}" for reason in result.why), sep="\n", flush=True)
    print(f"Of {len(ranks)} changes, {ranks.count(1)} had it first, and {sum(map(ranks.count, (1, 2, 3)))} in three.")
    print(f"Evidence added {sum(spent) / (whole_s - sum(spent) or 1):.1%}, and at most {max(spent, default=0):.2f} s.")


if __name__ == "__main__":
    main()
