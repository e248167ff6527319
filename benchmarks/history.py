"""How fast the history is with millions of measurements: `python -m benchmarks.history`.

A real `kernwatch serve` answers over loopback. The bulk of the history is synthetic and seeded by SQL; imports go
through the import route, and new commits come from a simulated worker that speaks the real protocol.
"""

import argparse
import random
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import psutil
from sqlalchemy import select

from benchmarks.seeding import identities, seed
from kernwatch.service.context import open_service
from kernwatch.service.settings import Settings
from kernwatch.service.store.tables import Project
from tests.repositories import Repository, scale_benchmark
from tests.service.live import DATABASES, wait_for
from tests.service.postgres import Postgres
from tests.service.simulated import CPU, SimulatedWorker, result
from tests.workers.agent.processes import Lab

DEVICES = [(CPU.backend, CPU.name)]
SAMPLES = [1000.0 + at for at in range(50)]


def timed(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


@contextmanager
def peak_memory(pid):
    """Yields a list of the process's resident sizes, sampled until the block ends."""
    sizes, done = [psutil.Process(pid).memory_info().rss], threading.Event()

    def sample():
        while not done.wait(0.05):
            sizes.append(psutil.Process(pid).memory_info().rss)

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield sizes
    finally:
        done.set()
        thread.join()


class Trial:
    """One database of one size."""

    def __init__(self, server, service, folder, options):
        self.server, self.service, self.options = server, service, options
        headers = {"Authorization": f"Bearer {server.admin_token}"}
        self.api = httpx.Client(base_url=f"{server.url}/api/v1", headers=headers, timeout=600)
        self.repository = Repository(folder / "repository")
        self.commits = [self.repository.commit(scale_benchmark(work=work)) for work in (1, 2, 3)]
        self.name = server.project(self.repository)
        self.worker = SimulatedWorker(server.url, server.token())
        self.rng = random.Random(0)

    def get(self, path, project=None, **params):
        return self.api.get(f"/projects/{project or self.name}{path}", params=params).raise_for_status()

    def p95_ms(self, request):
        request()
        return f"{1000 * np.percentile([timed(request) for _ in range(self.options.requests)], 95):.0f} ms"

    def reading(self, commits):
        with self.service.database.read() as session:
            project = session.scalars(select(Project).where(Project.name == self.name)).one()
        ids, _ = seed(self.service, project, self.options.series, commits, DEVICES)
        assert len(self.get(f"/series/{ids[0]}/points").json()["items"]) == min(commits, 2000)
        yield (
            "One series, latest 2,000 points (p95)",
            self.p95_ms(lambda: self.get(f"/series/{self.rng.choice(ids)}/points")),
        )
        yield "Series list (p95)", self.p95_ms(lambda: self.get("/series", cursor=self.rng.choice(ids[:-100] or [0])))
        yield "Alert list, newest first (p95)", self.p95_ms(lambda: self.get("/alerts"))
        yield (
            "Alert list, open and worst first (p95)",
            self.p95_ms(lambda: self.get("/alerts", state="open", order="worst")),
        )

    def run_job(self, project, base, head, count, change):
        """Gives the seconds from the worker's last message until the alerts, or the series, show every result."""
        self.server.submit(project, head, base=base)
        assignment = self.worker.claim(wait_s=10)
        fields = {"samples_ns": SAMPLES, "time_ns": 1000 * (1 + change)}
        if base:
            fields |= {"base_samples_ns": SAMPLES, "verdict": "slower" if change else "same", "change": change}
            fields |= {"interval": (change - 0.002, change + 0.002)}
        names = [
            {name: getattr(each, name) for name in ("benchmark", "case", "variant")}
            for each in identities(count, DEVICES)
        ]
        for at in range(0, count, 500):
            results = [result(assignment, **name, **fields) for name in names[at : at + 500]]
            self.worker.send(assignment, "results", results).raise_for_status()
        start = time.perf_counter()
        self.worker.send(assignment, "finish").raise_for_status()

        def recorded():  # Series are refreshed in order, each with its alerts.
            last = self.get("/series", project, benchmark=names[-1]["benchmark"]).json()["items"]
            return last and last[-1]["commit"] == head

        wait_for(recorded, 300)
        return time.perf_counter() - start

    def alerts_at(self, commit):
        return len(self.get("/alerts", group=commit, verdict="slower", limit=1000).json()["items"])

    def new_commit(self):
        count = self.options.series
        seconds = self.run_job(self.name, *self.commits[:2], count, change=0.2)
        assert self.alerts_at(self.commits[1]) == min(count, 1000)
        yield f"Alerts after a paired commit, all {count} series slower", f"{seconds:.2f} s"

    def importing(self):
        count, length = self.options.series, self.options.imported // self.options.series
        start = int(time.time())

        def upload(commits, level):
            rows = (
                f"imported_{series},i{at},{start + at},{level * self.rng.gauss(1, 0.01):.2f},ns\n"
                for at in commits
                for series in range(count)
            )
            body = ("benchmark,commit,timestamp,value,unit\n" + "".join(rows)).encode()
            began = time.perf_counter()
            answer = self.api.post(f"/projects/{self.name}/imports", params={"format": "csv"}, content=body)
            assert answer.raise_for_status().json()["imported"] == count * len(commits)
            return time.perf_counter() - began

        waits, done = [], threading.Event()

        def write_meanwhile():
            while not done.wait(0.25):
                waits.append(
                    timed(lambda: self.api.patch(f"/projects/{self.name}", json={"public": True}).raise_for_status())
                )

        writer = threading.Thread(target=write_meanwhile)
        writer.start()
        try:
            with peak_memory(self.server.process.pid) as sizes:
                seconds = upload(range(length), 1000)
        finally:
            done.set()
            writer.join()
        yield f"Import of {count * length:,} rows, alerts included", f"{count * length / seconds:,.0f} a second"
        yield "Service's peak memory in that import", f"{max(sizes) / 2**20:.0f} MiB"
        yield "Another writer's longest wait in that import", f"{1000 * max(waits, default=0):.0f} ms"

        slowest = max(upload([at], 1500) for at in range(length, length + 5))
        assert self.alerts_at(f"i{length}") >= 0.9 * min(count, 1000)
        yield f"Alerts after an imported commit of {count} series (worst of 5)", f"{slowest:.2f} s"

    def comparing(self):
        project, count = self.server.project(self.repository), self.options.results
        first, second, third = self.commits
        self.run_job(project, first, second, count, change=0.0)
        self.run_job(project, None, third, count, change=0.1)
        for evidence, head in (("paired", second), ("stored", third)):
            answer = self.get("/compare", project, base=first, head=head).json()
            assert (answer["evidence"], len(answer["report"]["results"])) == (evidence, count)
            worst = max(timed(lambda head=head: self.get("/compare", project, base=first, head=head)) for _ in range(5))
            yield f"Comparing {count:,} results, {evidence} (worst of 5)", f"{worst:.2f} s"


def measure(database, commits, options):
    postgres = Postgres(fsync=True) if database == "postgresql" else None
    settings = {"database_url": postgres.new_database()} if postgres else {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        lab = Lab(folder)
        try:
            server = lab.service(lease_s=600, **settings)
            service = open_service(Settings(data_dir=server.data, **settings))
            trial = Trial(server, service, folder, options)
            return dict([*trial.reading(commits), *trial.new_commit(), *trial.importing(), *trial.comparing()])
        finally:
            for process in lab.processes:
                process.end()
            if postgres:
                postgres.remove()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", choices=DATABASES, nargs="+", default=DATABASES)
    parser.add_argument("--series", type=int, default=500)
    parser.add_argument("--commits", type=int, nargs="+", default=[2000, 20_000], help="one run for each")
    parser.add_argument("--imported", type=int, default=100_000, help="rows sent through the import route")
    parser.add_argument("--results", type=int, default=3500, help="of each commit that is compared")
    parser.add_argument("--requests", type=int, default=60, help="for each percentile")
    options = parser.parse_args()

    columns = {
        f"{database}, {options.series * commits:,}": measure(database, commits, options)
        for database in options.database
        for commits in options.commits
    }
    print(f"| Database, measurements | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}")
    for row in next(iter(columns.values())):
        print(f"| {row} | {' | '.join(column[row] for column in columns.values())} |")


if __name__ == "__main__":
    main()
