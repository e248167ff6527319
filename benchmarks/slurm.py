"""How long after a job's submission its first task starts, when Slurm must first start a worker on an idle cluster.

Run from the repository's root, as root: python -m benchmarks.slurm

The service, the autoscaler and the workers are real processes, on the tests' one-node Slurm with default scheduling.
Each worker looks for every backend's devices, and has left before the next job is submitted.
"""

import argparse
import statistics
import tempfile
from contextlib import redirect_stdout
from datetime import datetime
from io import StringIO
from pathlib import Path

from tests.repositories import Repository, scale_benchmark
from tests.workers.agent.processes import Lab, eventually
from tests.workers.autoscale.cluster import Slurm

TARGET_S = 15


def measure(folder, runs):
    repository = Repository(folder / "repository")
    repository.commit(scale_benchmark())
    with Slurm() as slurm, Lab(folder) as lab:
        service = lab.service(lease_s=30)
        project = service.project(repository)
        options = "--server", service.url, "--max-workers", 1, "--idle", 1
        settings = {"token": service.token(), "cache_dir": folder / "cache", **slurm.variables}
        scaler = lab.start("autoscale", "slurm", *options, **settings)
        eventually(lambda: service.call("GET", "/pools")["items"])
        for run in range(1, runs + 1):
            job = service.wait(service.submit(project, backends=["c"]))
            assert job["state"] == "done", job["message"]
            yield (
                datetime.fromisoformat(job["started_at"]) - datetime.fromisoformat(job["created_at"])
            ).total_seconds()
            scaler.await_event("job ended", run)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10)
    runs = parser.parse_args().runs
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(StringIO()):
        times = list(measure(Path(folder), runs))
    print("| Runs | First, with no worker ever seen | Median | Slowest | Target | Met |\n|---|---|---|---|---|---|")
    figures = " | ".join(f"{each:.1f} s" for each in (times[0], statistics.median(times), max(times)))
    print(f"| {runs} | {figures} | {TARGET_S} s | {'yes' if max(times) < TARGET_S else 'no'} |")


if __name__ == "__main__":
    main()
