"""How soon a webhook is answered, and how soon after a job's last result its comment is there.

Run from the repository's root: python -m benchmarks.bot

The service is a real `kernwatch serve` process. GitHub is the tests' stand-in on loopback, so its own latency is not
counted, and the worker is simulated, so that no time goes on kernels.
"""

import argparse
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

from tests.repositories import Repository, scale_benchmark
from tests.service.postgres import shared_postgres
from tests.service.pulls.github import BOT_TOKEN, SECRET, GitHub
from tests.service.pulls.lab import commit_to_pull
from tests.service.simulated import SimulatedWorker, result
from tests.workers.agent.processes import Lab, eventually

WEBHOOK_TARGET_MS = 200
COMMENT_TARGET_MS = 2000


def row(name, seconds, target_ms):
    times = [1000 * each for each in seconds]
    met = "yes" if max(times) <= target_ms else "no"
    return (
        f"| {name} | {len(times)} | {statistics.median(times):.0f} ms | {max(times):.0f} ms | {target_ms} ms | {met} |"
    )


def measure(service, hosted, repository, arguments):
    client = httpx.Client(timeout=60)
    worker = SimulatedWorker(service.url, service.token())

    def opened(number):
        return hosted.change_pull(number, "opened", commit_to_pull(repository, number=number))

    def answer_time(delivery):
        start = time.monotonic()
        client.post(f"{service.url}/api/v1/webhooks/github", **delivery).raise_for_status()
        return time.monotonic() - start

    def comment_time(number):
        task = eventually(lambda: worker.claim(wait_s=5))
        *earlier, last = (result(task, case={"n": n}) for n in range(arguments.rows))
        for first in range(0, len(earlier), 500):
            worker.send(task, "results", earlier[first : first + 500]).raise_for_status()
        start = time.monotonic()
        worker.send(task, "finish", [last]).raise_for_status()
        eventually(lambda: hosted.bot_comments(number))
        return hosted.written_at[number] - start

    answers, comments = [], []
    for number in range(1, arguments.pulls + 1):
        answers.append(answer_time(opened(number)))
        comments.append(comment_time(number))
    burst = [opened(arguments.pulls + 1 + index) for index in range(arguments.burst)]
    with ThreadPoolExecutor(4) as senders:
        burst_answers = list(senders.map(answer_time, burst))
    return [
        row("Webhook answered", answers, WEBHOOK_TARGET_MS),
        row("Webhook answered, in a burst from 4 senders", burst_answers, WEBHOOK_TARGET_MS),
        row(f"Last result to comment, {arguments.rows:,} rows", comments, COMMENT_TARGET_MS),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pulls", type=int, default=20, help="pull requests, one after another")
    parser.add_argument("--rows", type=int, default=3500, help="results in each report")
    parser.add_argument("--burst", type=int, default=50, help="pull requests opened at once")
    parser.add_argument("--postgresql", action="store_true", help="instead of SQLite")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder, GitHub() as github:
        repository = Repository(Path(folder, "repository"))
        repository.commit(scale_benchmark())
        hosted = github.repository("lab/kernels")
        settings = {"github_api_url": github.url, "github_token": BOT_TOKEN, "github_webhook_secret": SECRET}
        if arguments.postgresql:
            settings["database_url"] = shared_postgres().new_database()
        lab = Lab(Path(folder))
        service = lab.service(lease_s=30, **settings)
        try:
            service.call("PUT", f"/projects/{service.project(repository)}/link", repository=hosted.name)
            rows = measure(service, hosted, repository, arguments)
        finally:
            service.process.end()
    print("| Measure | Count | Median | Worst | Target | Met |\n|---|---|---|---|---|---|", *rows, sep="\n")


if __name__ == "__main__":
    main()
