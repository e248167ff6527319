"""From webhook to comment: `kernwatch serve` as a GitHub App, its real worker, and a private git repository."""

import httpx

from tests.repositories import Repository, scale_benchmark
from tests.service.pulls.github import APP_ID, SECRET
from tests.service.pulls.lab import commit_to_pull
from tests.workers.agent import processes
from tests.workers.agent.processes import eventually


def test_from_webhook_to_comment_and_through_a_crash(github, app_pem, tmp_path):
    hosted = github.repository("lab/kernels")
    hosted.git = repository = Repository(tmp_path / "repository")
    base = repository.commit(scale_benchmark() | scale_benchmark("other"))
    (tmp_path / "app.pem").write_bytes(app_pem)
    app = {"github_app_id": APP_ID, "github_app_key_file": tmp_path / "app.pem", "github_webhook_secret": SECRET}

    def push(files):
        head = commit_to_pull(repository, files)
        delivery = hosted.change_pull(1, "synchronize", head)
        httpx.post(f"{service.url}/api/v1/webhooks/github", **delivery, timeout=120).raise_for_status()
        return head

    def verdict(head):
        eventually(lambda: hosted.status(head)["state"] not in (None, "pending"))
        [comment] = hosted.bot_comments(1)
        assert head[:10] in comment["body"] and base[:10] in comment["body"]
        return hosted.status(head)["state"], comment["body"].splitlines()[0].partition(": ")[2]

    with processes.Lab(tmp_path) as lab:
        service = lab.service(github_api_url=github.url, lease_s=30, **app)
        lab.start("worker", "--server", service.url, "--backend", "c", token=service.token())
        service.call("POST", "/projects", name="kernels", repository=f"{github.site}/lab/kernels.git")
        service.call("PUT", "/projects/kernels/link", repository="lab/kernels", options={"budget": 60})

        assert verdict(push({"README.md": "Only the docs change."})) == ("success", "2 same")

        github.fail("/comments", times=1000)
        head = push(scale_benchmark(work=100) | scale_benchmark("other", factor="3.0f"))
        github.fail(f"statuses/{head}", times=1000)
        eventually(
            lambda: [job["state"] for job in service.call("GET", "/projects/kernels/jobs")["items"]] == ["done"] * 2
        )
        service.process.end()
        github.faults.clear()
        service.start()
        eventually(lambda: "wrong" in hosted.bot_comments(1)[0]["body"])
        assert verdict(head) == ("failure", "1 wrong, 1 slower")
