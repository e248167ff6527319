"""The bot on two replicas, each a process with mirrors of its own."""

from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.repositories import Repository, scale_benchmark
from tests.service.postgres import shared_postgres
from tests.service.pulls.github import BOT_TOKEN, SECRET
from tests.service.pulls.lab import commit_to_pull, slower
from tests.service.simulated import SimulatedWorker
from tests.workers.agent import processes
from tests.workers.agent.processes import eventually


def test_one_job_and_one_comment_whichever_replica_hears_and_if_one_dies(github, tmp_path):
    hosted, repository = github.repository("lab/kernels"), Repository(tmp_path / "repository")
    repository.commit(scale_benchmark())
    settings = {"github_api_url": github.url, "github_token": BOT_TOKEN, "github_webhook_secret": SECRET}
    settings |= {"database_url": shared_postgres().new_database(), "pull_poll_s": 0.5, "lease_s": 6}

    def deliver(delivery, *replicas):
        def post(replica):
            httpx.post(f"{replica.url}/api/v1/webhooks/github", **delivery, timeout=120).raise_for_status()

        with ThreadPoolExecutor() as threads:
            list(threads.map(post, replicas))

    def push(*replicas):
        head = commit_to_pull(repository)
        deliver(hosted.change_pull(1, "synchronize", head), *replicas)
        return head

    def measure(replica):
        worker = SimulatedWorker(replica.url, replica.token(), slower)
        task = eventually(lambda: worker.claim(wait_s=1))
        assert "notes.txt" in worker.files(task, task.head)
        worker.complete(task)
        worker.leave()

    with processes.Lab(tmp_path) as lab, ThreadPoolExecutor() as threads:
        one, other = threads.map(lambda name: lab.service(name, **settings), ["one", "other"])
        one.call("POST", "/projects", name="kernels", repository=str(repository.path))
        other.call("PUT", "/projects/kernels/link", repository="lab/kernels")

        first = push(one, other, one, other)
        measure(other)
        eventually(lambda: hosted.status(first)["state"] == "failure")
        deliver(hosted.say(1, "maintainer", f"/kernwatch accept {first} worth it"), one, other)
        eventually(lambda: hosted.status(first)["state"] == "success")

        second = push(one)
        eventually(lambda: hosted.status(second)["state"] == "pending")
        github.fail("/comments/|statuses/", times=10_000)
        measure(one)
        one.process.end()
        github.faults.clear()
        eventually(
            lambda: hosted.status(second)["state"] == "failure" and "slower" in hosted.bot_comments(1)[0]["body"]
        )

        jobs = other.call("GET", "/projects/kernels/jobs?purpose=pull_request")["items"]
        assert [(job["head"], job["state"]) for job in jobs] == [(second, "done"), (first, "done")]
        [comment] = hosted.bot_comments(1)
        assert (
            second[:10] in comment["body"] and github.requests.count("POST /repos/lab/kernels/issues/1/comments") == 1
        )
