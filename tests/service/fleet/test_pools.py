"""To a job, a pool is a worker that is always there."""

import httpx
import pytest
from sqlalchemy import update
from typer.testing import CliRunner

from kernwatch.cli.main import app
from kernwatch.service.access.tokens import revoke_token
from kernwatch.service.fleet.sweeps import sweep
from kernwatch.service.store.tables import Job, Pool, Task, Worker, now
from tests.service.simulated import CPU, GPU


class Autoscaler:
    def __init__(self, live, project=None):
        self.live, self.token = live, live.token("worker", project)
        self.client = live.client(self.token)

    def says(self, **state):
        answer = self.client.put("/pools", json={"pools": [{"name": "gpu", **state}]})
        return answer.raise_for_status().json()["pools"]["gpu"]

    def worker(self, **fields):
        return self.live.worker(token=self.token, pool="gpu", **{"devices": [GPU]} | fields)


@pytest.fixture
def autoscaler(live):
    return Autoscaler(live)


@pytest.fixture
def project(live, repository):
    return live.project(repository)


def an_hour_passes(live):
    sweep(live.service)
    with live.service.database.write() as session:
        for column in (Job.waiting_since, Task.stranded_since):
            session.execute(update(column.class_).where(column.is_not(None)).values({column: now(-3600)}))
    sweep(live.service)


def test_a_job_waits_for_a_new_pools_devices_however_long_its_queue_is(live, project, autoscaler):
    standing = live.worker()
    autoscaler.says(message="Slurm job 7 is pending (Priority).")
    job = live.submit(project)
    an_hour_passes(live)
    assert live.job(job)["message"] == "Waiting for a device. Pool gpu: Slurm job 7 is pending (Priority)."
    assert autoscaler.says()["waiting"] == 1
    assert [len(worker.drain()) for worker in (autoscaler.worker(), standing)] == [1, 1]
    assert (live.wait(job)["state"], live.report(job).gaps) == ("done", [])


def test_a_known_pool_gets_tasks_while_it_has_no_worker(live, project, autoscaler):
    autoscaler.says()
    autoscaler.worker(sandboxed=False).leave()
    job = live.submit(project)
    live.submit(project, trusted=False), live.submit(project, labels=["other"]), live.submit(project, backends=["c"])
    assert autoscaler.says(message="Slurm job 8 is pending (Resources).")["waiting"] == 1
    assert 'kernwatch_pool_waiting_tasks{pool="gpu"} 1.0' in httpx.get(f"{live.url}/metrics").text
    assert live.job(job)["message"] == "Waiting for a worker. Pool gpu: Slurm job 8 is pending (Resources)."
    sweep(live.service)
    with live.service.database.read() as session:
        assert session.query(Task).filter_by(job_id=job).one().stranded_since is None
    autoscaler.worker().drain()
    assert (live.wait(job)["state"], live.report(job).gaps) == ("done", [])


def test_what_a_new_pool_says_of_itself_rules_jobs_out(live, project, autoscaler):
    state = {"devices": ["H100"], "backends": ["cuda"], "labels": ["lab"]}
    for scope in ({"devices": ["A100"]}, {"backends": ["c"]}, {"labels": ["other"]}):
        live.submit(project, **scope)
    assert autoscaler.says(**state)["waiting"] == 0
    live.submit(project, devices=["NVIDIA H100"], backends=["cuda", "c"], labels=["lab"])
    assert autoscaler.says(**state)["waiting"] == 1


def test_a_failing_new_pool_is_a_gap_or_fails_the_job(live, project, autoscaler):
    standing = live.worker()
    autoscaler.says()
    anywhere, only_there = live.submit(project), live.submit(project, backends=["cuda"])
    assert autoscaler.says(failing=True, message="Invalid account")["waiting"] == 1
    standing.drain()
    assert ["Pool gpu: Invalid account" in gap.reason for gap in live.report(anywhere).gaps] == [True]
    an_hour_passes(live)
    assert live.wait(only_there)["message"].endswith("Pool gpu: Invalid account")


def test_a_failing_known_pools_tasks_fail_in_the_end_with_its_message(live, project, autoscaler):
    autoscaler.says()
    autoscaler.worker().leave()
    job = live.submit(project)
    autoscaler.says(failing=True, message="Invalid account")
    an_hour_passes(live)
    assert live.wait(job)["message"].endswith("Pool gpu: Invalid account")


def test_a_changed_pool_is_learnt_anew_and_keeps_its_tasks(live, project, autoscaler):
    autoscaler.says(digest="1")
    outdated = autoscaler.worker()
    live.submit(project)
    autoscaler.says(digest="2")
    outdated.register()
    demand = autoscaler.says(digest="2")
    assert (demand["proven"], demand["waiting"]) == (False, 1)


def test_a_pool_without_its_autoscaler_is_a_gap_until_it_is_forgotten(live, project, autoscaler):
    autoscaler.says()
    autoscaler.worker().leave()
    live.worker()
    with live.service.database.write() as session:
        session.execute(update(Pool).values(online_until=now(-1)))
    assert [gap.device for gap in live.report(live.submit(project)).gaps] == [GPU.name]
    [pool] = live.api.get("/pools").json()["items"]
    live.api.delete(f"/pools/{pool['id']}").raise_for_status()
    assert live.report(live.submit(project)).gaps == []


def test_a_projects_pool_is_as_private_as_the_project_and_serves_no_other(live, project, repository):
    autoscaler = Autoscaler(live, live.project(repository, public=False))
    live.submit(project)
    assert autoscaler.says()["waiting"] == 0
    assert [len(client.get("/pools").json()["items"]) for client in (live.api, live.client())] == [1, 0]


def test_a_pools_workers_are_neither_listed_nor_missed_once_they_have_left(live, project, autoscaler):
    autoscaler.says()
    worker = autoscaler.worker()
    assert [one["pool"] for one in live.api.get("/workers").json()["items"]] == ["gpu"]
    worker.leave()
    assert live.api.get("/workers").json()["items"] == []
    assert [one["online"] for one in autoscaler.says()["workers"]] == [False]
    with live.service.database.write() as session:
        session.execute(update(Worker).values(online_until=now(-3600)))
    autoscaler.worker()
    with live.service.database.read() as session:
        assert session.query(Worker).count() == 1


def test_a_device_that_the_newest_worker_lacks_keeps_its_tasks_and_is_a_gap_in_new_jobs(live, project, autoscaler):
    autoscaler.says()
    autoscaler.worker(devices=[CPU, GPU]).leave()
    live.submit(project)
    autoscaler.worker(devices=[CPU]).leave()
    demand = autoscaler.says()
    assert (demand["waiting"], demand["lacking"]) == (2, [GPU.name])
    assert [gap.device for gap in live.report(live.submit(project)).gaps] == [GPU.name]
    autoscaler.worker(devices=[CPU, GPU]).leave()
    assert (autoscaler.says()["lacking"], live.report(live.submit(project)).gaps) == ([], [])


def test_a_worker_with_no_device_proves_nothing(live, autoscaler):
    autoscaler.says()
    autoscaler.worker(devices=[])
    demand = autoscaler.says()
    assert (demand["proven"], demand["workers"]) == (False, [])


def test_a_pool_learns_from_a_worker_that_was_there_first(autoscaler):
    autoscaler.worker()
    assert autoscaler.says()["proven"]


def test_a_pool_goes_offline_with_its_token_and_holds_up_no_job(live, project, autoscaler):
    autoscaler.says()
    job, standing = live.submit(project), live.worker()
    with live.service.database.write() as session:
        revoke_token(session, session.query(Pool).one().token_id)
    sweep(live.service)
    assert len(standing.drain()) == 1
    assert [gap.reason.endswith("Pool gpu: Its autoscaler is offline.") for gap in live.report(job).gaps] == [True]


def test_pools_that_are_left_out_are_forgotten_and_a_name_given_twice_is_refused(live, project, autoscaler):
    autoscaler.says()
    job, standing = live.submit(project), live.worker()
    assert autoscaler.client.put("/pools", json={"pools": [{"name": "a"}] * 2}).status_code == 422
    assert standing.drain() == []
    assert autoscaler.client.put("/pools", json={"pools": []}).json() == {"pools": {}}
    assert (len(standing.drain()), live.report(job).gaps) == (1, [])


def test_the_command_line_lists_and_forgets_pools(live, project, autoscaler):
    def fleet(*words):
        variables = {"KERNWATCH_SERVER": live.url, "KERNWATCH_TOKEN": live.admin_token, "COLUMNS": "200"}
        done = CliRunner().invoke(app, ["fleet", *words], env=variables)
        assert done.exit_code == 0, done.output
        return " ".join(done.output.split())

    autoscaler.says(pending=2, message="Slurm job 7 is pending [bold].")
    live.submit(project)
    assert "gpu online 1 2 0 Slurm job 7 is pending [bold]." in fleet("pools")
    fleet("forget", "gpu", "--yes")
    assert "gpu" not in fleet("pools")
