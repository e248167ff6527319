"""From webhook to comment: `kernwatch serve`, its real worker, and a private git repository."""

import httpx
from typer.testing import CliRunner

from kernwatch.cli.main import app
from tests.repositories import Repository, scale_benchmark
from tests.service.pulls.github import APP_ID, SECRET
from tests.service.pulls.lab import commit_to_pull, forge_settings, only
from tests.suites import printing
from tests.workers.agent import processes
from tests.workers.agent.processes import eventually
from tests.workers.calls.doubling import BENCH, library


def test_from_webhook_to_comment_and_through_a_crash(github, app_pem, tmp_path):
    hosted = github.repository("lab/kernels")
    hosted.git = repository = Repository(tmp_path / "repository")
    base = repository.commit(scale_benchmark() | scale_benchmark("other"))
    (tmp_path / "app.pem").write_bytes(app_pem)
    as_app = {"github_app_id": APP_ID, "github_app_key_file": tmp_path / "app.pem", "github_webhook_secret": SECRET}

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
        service = lab.service(github_api_url=github.url, lease_s=30, **as_app)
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


@only("gitlab")
def test_a_private_projects_merge_request_gets_a_note_on_a_kernel_a_call_and_a_program(stand_in, tmp_path):
    hosted = stand_in.repository("lab/team/kernels")
    hosted.git = repository = Repository(tmp_path / "repository")
    call = {"double/bench.py": BENCH, "mylib.py": library()}
    base = repository.commit(scale_benchmark() | call | printing("dot: 1.000 ms"))
    worse = scale_benchmark(factor="3.0f") | {"mylib.py": library(factor=3)} | printing("dot: 2.000 ms")
    head = commit_to_pull(repository, worse, ref=stand_in.pull_ref)
    with processes.Lab(tmp_path) as lab:
        service = lab.service(lease_s=30, **forge_settings(stand_in))
        backends = ["--backend=c", "--backend=python", "--backend=command"]
        lab.start("worker", "--server", service.url, *backends, token=service.token())
        service.call("POST", "/projects", name="kernels", repository=f"{stand_in.site}/{hosted.name}.git")
        link = ["bot", "link", "kernels", hosted.name, "--forge", "gitlab", "--server", service.url]
        linked = CliRunner().invoke(app, link, env={"KERNWATCH_TOKEN": service.token("admin")})
        assert linked.exit_code == 0, linked.output
        delivery = hosted.change_pull(1, "opened", head)
        httpx.post(f"{service.url}/api/v1/webhooks/gitlab", **delivery, timeout=120).raise_for_status()
        eventually(lambda: hosted.gate(1) == "failure")
    [note] = hosted.bot_comments(1)
    assert "2 wrong, 1 slower" in note["body"] and base[:10] in note["body"]
    assert all(text in note["body"] for text in ("`scale`", "`double`", "`said`", "Unverified"))
