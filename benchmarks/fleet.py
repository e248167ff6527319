"""Simulated workers against two replicas on PostgreSQL, while workers and replicas are killed at random.

Run from the repository's root: `.venv/bin/python -m benchmarks.fleet`. Everything stays on loopback.
"""

import argparse
import asyncio
import os
import random
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from uuid import uuid4

import httpx
import psutil

from kernwatch.workers.protocol import PROTOCOL_VERSION, Finish, Offer, Registration
from tests.repositories import Repository, scale_benchmark
from tests.service.postgres import Postgres, free_port
from tests.service.simulated import CPU, result

BENCHMARKS_PER_JOB = 50
RESULTS_PER_TASK = 4
SAMPLES = [1000.0 + n / 7 for n in range(60)]
TLS = httpx.create_ssl_context()  # Unused, but each client would spend 20 ms making its own.


class Replica:
    def __init__(self, folder, environment):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.folder = folder
        self.environment = environment
        self.peak_bytes = 0
        folder.mkdir()

    async def start(self):
        command = [Path(sys.executable).with_name("kernwatch"), "serve", "--no-worker"]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                [*command, "--data", self.folder, "--port", str(self.port)],
                env=self.environment,
                stdout=log,
                stderr=log,
            )
        async with httpx.AsyncClient(verify=TLS) as http:
            while self.process.poll() is None:
                with suppress(httpx.TransportError):
                    if (await http.get(f"{self.url}/healthz")).is_success:
                        return
                await asyncio.sleep(0.1)
        raise RuntimeError((self.folder / "log").read_text())

    def sample_memory(self):
        with suppress(psutil.Error):
            self.peak_bytes = max(self.peak_bytes, psutil.Process(self.process.pid).memory_info().rss)

    def kill(self):
        self.sample_memory()
        self.process.kill()
        self.process.wait()


class Connection:
    """As through a load balancer: when a replica fails, the call is repeated on the other."""

    def __init__(self, replicas, token, first=0):
        self.replicas = replicas
        self.current = first
        self.http = httpx.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=60, verify=TLS)

    async def call(self, method, path, body=None):
        while True:
            replica = self.replicas[self.current % len(self.replicas)]
            with suppress(httpx.TransportError):
                answer = await self.http.request(method, f"{replica.url}/api/v1{path}", json=body)
                if answer.status_code <= 500:
                    return answer if answer.status_code == 409 else answer.raise_for_status()
            self.current += 1
            await asyncio.sleep(0.1)


@dataclass
class Tally:
    finished: Counter = field(default_factory=Counter)
    """Acknowledged finishes of each task."""
    acknowledged: dict = field(default_factory=dict)
    """Each result's first acknowledged time, which tells attempts apart."""
    started: asyncio.Queue = field(default_factory=asyncio.Queue)
    sending: set = field(default_factory=set)
    """Workers that wait for an acknowledgement. Killing one would leave this tally unsure of what was stored."""


async def work(replicas, token, tally, rng, task_s):
    link = Connection(replicas, token, rng.randrange(len(replicas)))
    me = f"/workers/{uuid4().hex}"
    registration = Registration(protocol=PROTOCOL_VERSION, name=me, sandboxed=True, devices=[CPU])
    cached = set()
    try:
        await link.call("PUT", me, registration.model_dump())
        while True:
            offer = await link.call("POST", f"{me}/claim", {"hardware": CPU.hardware})
            if not (task := Offer.model_validate_json(offer.content).assignment):
                continue
            tally.started.put_nowait(time.perf_counter())
            attempt = f"/attempts/{task.attempt}"
            for digest in {task.head.digest, task.base.digest} - cached:
                await link.call("GET", f"{attempt}/sources/{digest}")
                cached.add(digest)
            figures = {"time_ns": rng.uniform(1, 1e6), "samples_ns": SAMPLES, "base_samples_ns": SAMPLES}
            found = [result(task, case={"n": n}, **figures) for n in range(RESULTS_PER_TASK)]

            await link.call("POST", f"{attempt}/heartbeat", {"log": [{"number": 0, "text": "Building"}]})
            for route, part in (("results", found[:2]), ("finish", found[2:])):
                await asyncio.sleep(rng.uniform(0, task_s))
                tally.sending.add(asyncio.current_task())
                answer = await link.call("POST", f"{attempt}/{route}", Finish(results=part).model_dump())
                tally.sending.discard(asyncio.current_task())
                if not answer.is_success:
                    break
                for each in part:
                    tally.acknowledged.setdefault((task.job, each.benchmark, each.case["n"]), each.time_ns)
            else:
                tally.finished[task.job, task.folders.path] += 1
    finally:
        await link.http.aclose()


async def submit(admin, project):
    job = {"head": "main", "base": "main~1", "idempotency_key": uuid4().hex}
    return (await admin.call("POST", f"/projects/{project}/jobs", job)).json()["id"]


async def pick_up_times(admin, tally, count):
    """From just before the request, which fetches the branch, until a worker holds the task."""
    times = []
    for number in range(count):
        admin.current = number
        began = time.perf_counter()
        await submit(admin, "one")
        times.append(await tally.started.get() - began)
        while len(tally.finished) <= number:
            await asyncio.sleep(0.02)
    return times


async def kill_workers(workers, hire, tally, rng, kills, every_s):
    while True:
        await asyncio.sleep(rng.uniform(0, 2 * every_s))
        if exposed := [worker for worker in workers if worker not in tally.sending]:
            victim = rng.choice(exposed)
            victim.cancel()
            workers[workers.index(victim)] = hire()
            kills["workers"] += 1


async def kill_replicas(replicas, tally, rng, kills, tasks):
    for fraction in (rng.uniform(0.2, 0.4), rng.uniform(0.6, 0.8)):
        while len(tally.finished) < fraction * tasks:
            await asyncio.sleep(0.1)
        victim = rng.choice(replicas)
        victim.kill()
        kills["replicas"] += 1
        await victim.start()


async def run(arguments, folder, replicas, admin_token):
    rng = random.Random(arguments.seed)
    for replica in replicas:
        await replica.start()
    admin = Connection(replicas, admin_token)
    repository = Repository(folder / "repository")
    repository.commit(
        {name: text for n in range(BENCHMARKS_PER_JOB) for name, text in scale_benchmark(f"b{n}").items()}
    )
    repository.commit(scale_benchmark("b0", work=21))
    for name, paths in (("one", ["b0"]), ("all", [])):
        await admin.call("POST", "/projects", {"name": name, "repository": str(repository.path), "paths": paths})
    token = (await admin.call("POST", "/tokens", {"role": "worker"})).json()["token"]

    tally, kills = Tally(), Counter()

    def hire():
        return asyncio.create_task(work(replicas, token, tally, rng, arguments.task_s))

    workers = [hire() for _ in range(arguments.workers)]
    while len((await admin.call("GET", "/workers?limit=1000")).json()["items"]) < arguments.workers:
        await asyncio.sleep(0.5)
    await asyncio.sleep(1)
    pick_ups = await pick_up_times(admin, tally, arguments.pick_ups)
    tally.finished.clear()
    tally.acknowledged.clear()

    tasks = max(arguments.tasks // BENCHMARKS_PER_JOB, 1) * BENCHMARKS_PER_JOB
    chaos = [
        asyncio.create_task(kill_workers(workers, hire, tally, rng, kills, arguments.kill_every_s)),
        asyncio.create_task(kill_replicas(replicas, tally, rng, kills, tasks)),
    ]
    began = time.perf_counter()
    job_ids = [await submit(admin, "all") for _ in range(tasks // BENCHMARKS_PER_JOB)]
    states = Counter()
    for job_id in job_ids:
        while (state := (await admin.call("GET", f"/jobs/{job_id}")).json()["state"]) in ("queued", "running"):
            for replica in replicas:
                replica.sample_memory()
            for ended in filter(asyncio.Task.done, workers + chaos):
                ended.result()
            await asyncio.sleep(0.5)
        states[state] += 1
    elapsed_s = time.perf_counter() - began
    chaos[0].cancel()
    await chaos[1]

    stored = []
    for job_id in job_ids:
        results = (await admin.call("GET", f"/jobs/{job_id}/report?samples=false")).json()["results"]
        stored += [((job_id, each["benchmark"], each["case"]["n"]), each["time_ns"]) for each in results]
    once = sum(count == 1 for count in tally.finished.values())
    lost = len(tally.acknowledged.items() - set(stored))
    doubled = len(stored) - len(dict(stored))
    p95 = statistics.quantiles(pick_ups, n=20, method="inclusive")[-1]
    print(f"{arguments.workers} workers, {len(replicas)} replicas, a lease of {arguments.lease_s:g} s.", end=" ")
    print(f"Killed on the way: {kills['workers']} workers and {kills['replicas']} replicas.\n")
    print("| What | Measured | Target |\n|---|---|---|")
    print(f"| Tasks finished exactly once | {once:,} of {tasks:,} | All |")
    print(f"| Jobs done | {states['done']} of {len(job_ids)} | All |")
    print(f"| Acknowledged results lost, doubled | {lost}, {doubled} of {len(stored):,} | 0, 0 |")
    print(f"| Tasks a second | {tasks / elapsed_s:.1f} | 30 |")
    print(f"| Peak memory of a replica | {max(each.peak_bytes for each in replicas) / 1e6:.0f} MB | Under 400 MB |")
    print(f"| Submission to start when idle, p95 of {len(pick_ups)} | {p95 * 1000:.0f} ms | Under 250 ms |")
    return once == tasks and states["done"] == len(job_ids) and lost == doubled == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=200)
    parser.add_argument("--tasks", type=int, default=5000)
    parser.add_argument("--pick-ups", type=int, default=40)
    parser.add_argument("--task-s", type=float, default=0.1, help="about how long a simulated task takes")
    parser.add_argument("--kill-every-s", type=float, default=1)
    parser.add_argument("--lease-s", type=float, default=15)
    parser.add_argument("--time-limit-s", type=float, default=600)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()

    postgres = Postgres(fsync=True)
    admin_token = secrets.token_urlsafe()
    environment = os.environ | {
        "KERNWATCH_DATABASE_URL": postgres.new_database(),
        "KERNWATCH_ADMIN_TOKEN": admin_token,
        "KERNWATCH_LEASE_S": str(arguments.lease_s),
        # Here it is chance and not the task that kills a worker, and chance may pick one task again and again.
        "KERNWATCH_MAX_ATTEMPTS": "10",
    }
    with tempfile.TemporaryDirectory() as name:
        replicas = [Replica(Path(name, f"replica-{number}"), environment) for number in range(2)]
        try:
            sound = asyncio.run(
                asyncio.wait_for(run(arguments, Path(name), replicas, admin_token), arguments.time_limit_s)
            )
        finally:
            for replica in replicas:
                if hasattr(replica, "process"):
                    replica.kill()
    sys.exit(not sound)


if __name__ == "__main__":
    main()
