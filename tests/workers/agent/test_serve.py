"""`kernwatch serve` with its local worker, used as a new user would: the main job, from end to end."""

import json
import signal

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.repositories import BENCH, Repository, scale_benchmark
from tests.workers.agent.processes import Lab, alive, eventually, run


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("local")) as lab:
        # The data folder lies inside one that sandboxes may read.
        service = lab.service(".kernwatch", worker=True, lease_s=30, sandbox_paths=lab.folder, sandbox="required")
        service.repository = Repository(lab.folder / "repository")
        service.repository.commit(scale_benchmark("slowed") | scale_benchmark("broken") | scale_benchmark("kept"))
        service.repository.commit(scale_benchmark("slowed", work=80) | scale_benchmark("broken", factor="3.0f"))
        service.command = lambda *arguments, **settings: run(*arguments, cwd=lab.folder, **settings)
        assert service.command("project", "add", "demo", "repository").returncode == 0
        yield service


def test_two_commits_go_in_over_rest_and_verified_deltas_come_out(local):
    job = local.submit("demo", "main", base="main~1", backends=["c"], options={})
    assert local.wait(job)["state"] == "done", local.log(job)
    results = {result.benchmark: result for result in local.report(job).results}
    slowed, broken, kept = results["slowed"], results["broken"], results["kept"]
    assert (slowed.verdict, slowed.change > 1, len(slowed.samples_ns) > 0) == ("slower", True, True)
    assert (broken.status, broken.base_status, broken.time_ns) == ("wrong", "ok", None)
    assert (kept.verdict, kept.identical) == ("same", True)

    shown = local.command("job", "wait", job)
    assert shown.returncode == 1
    assert "slower" in shown.stdout
    assert "wrong" in shown.stdout
    assert "started on" in local.command("job", "log", job).stdout

    families = text_string_to_metric_families(httpx.get(f"{local.url}/metrics").text)
    figures = {(each.name, *sorted(each.labels.values())): each.value for family in families for each in family.samples}
    assert figures["kernwatch_jobs", "done"] >= 1
    assert figures["kernwatch_devices_online", "c"] == figures["kernwatch_workers_online",] == 1
    assert figures["kernwatch_requests_total", "/api/v1/attempts/{attempt}/finish", "200", "POST"] >= 3
    assert local.process.await_event("task started")["job"] == job
    assert local.admin_token not in local.process.text()


def test_submit_waits_and_prints_the_report_alone(local):
    done = local.command("submit", "demo", "main", "--backend", "c", "--benchmark", "kept", "--wait", "--json")
    assert done.returncode == 0, done.stderr
    assert [(row["benchmark"], row["status"]) for row in json.loads(done.stdout)["results"]] == [("kept", "ok")]


def test_a_job_that_no_device_takes_says_so_and_can_be_cancelled(local):
    submitted = local.command("submit", "demo", "main", "--label", "absent")
    assert "Waiting for a device" in submitted.stderr
    job = int(submitted.stdout)
    assert f"Job {job} is at {local.url}/jobs/{job}\n" in submitted.stderr
    assert local.command("job", "cancel", job).stdout == f"Job {job} is cancelled\n"
    waited = local.command("job", "wait", job)
    assert (waited.returncode, "cancelled" in waited.stderr) == (2, True)


def test_measured_code_cannot_see_the_data_folder(local):
    look = f"import os; raise SystemError([os.path.exists(f'{local.data.parent}/{{name}}') for name in "
    repository = Repository(local.data.parent / "snoop")
    repository.commit({"snoop/bench.py": BENCH + look + "('repository', '.kernwatch/admin-token')])"})
    job = local.submit(local.project(repository), backends=["c"])
    local.wait(job)
    assert "[True, False]" in local.report(job).gaps[0].reason


def test_tokens_are_made_used_and_revoked(local):
    token = local.command("token", "create", "--role", "read", "--name", "[bold]ci").stdout
    assert "demo" in local.command("project", "list", token=token).stdout
    assert "yours has read" in local.command("submit", "demo", "main", token=token).stderr
    [row] = [line for line in local.command("token", "list").stdout.splitlines() if "[bold]ci" in line]
    local.command("token", "revoke", row.split()[0])
    assert "revoked" in local.command("project", "list", token=token).stderr


def test_the_local_admin_token_goes_to_no_other_service(local, service):
    done = local.command("token", "list", "--server", service.url)
    assert done.returncode == 2
    assert "needs a token" in done.stderr


def test_bad_calls_exit_2_with_the_cause(local, tmp_path):
    for arguments, message in [
        (["submit", "nowhere", "main"], "no project named 'nowhere'"),
        (["submit", "demo", "no-such-branch"], "no-such-branch"),
        (["submit", "demo", "main", "--backend", "metal"], "metal"),
        (
            ["submit", "demo", "main", "--backend", "c", "--case", "n=7", "--wait", "--json"],
            "The case filter `n=7` matches no case.",
        ),
        (["serve", "--data", tmp_path, "--port", local.port], "choose another with --host or --port"),
        (["serve", "--port", 0], "another service is using"),
    ]:
        done = local.command(*arguments)
        assert (done.returncode, message in done.stderr) == (2, True), done.stderr


def test_the_local_worker_is_started_again_if_it_dies(local):
    registrations = len(local.process.events("registered"))
    [worker] = psutil.Process(local.process.pid).children()
    worker.kill()
    local.process.await_event("registered", registrations + 1)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_local_worker_ends_with_the_service(local, number):
    if local.process.poll() is not None:
        local.start()
    local.process.await_event("registered")
    children = local.process.descendants()
    assert any("worker" in child.cmdline() for child in children)
    local.process.send_signal(number)
    assert local.process.wait() == (0 if number == signal.SIGINT else -number)
    eventually(lambda: not any(map(alive, children)))
