"""Leases, time limits and durable calls, on a service whose clocks are short."""

import threading
from datetime import timedelta

import pytest
from dbos import DBOS
from sqlalchemy import insert

from kernwatch.service.calls import workflows
from kernwatch.service.calls.durable import RetryLaterError, defer, durable
from kernwatch.service.store.tables import Call, now
from tests.service.live import make_settings, serve, wait_for
from tests.service.simulated import GPU, result

calls = []
gate = threading.Event()


@durable("tests.note")
def note(service, value):
    calls.append(value)


@durable("tests.flaky")
def flaky(service):
    calls.append("tried")
    if calls.count("tried") == 1:
        raise ValueError("not yet")
    if calls.count("tried") == 2:
        raise RetryLaterError(0.1)


@durable("tests.held")
def held(service):
    gate.wait(60)
    calls.append("held")


@pytest.fixture(scope="module")
def running_service(database, tmp_path_factory):
    with serve(make_settings(tmp_path_factory.mktemp("service"), database, lease_s=2, device_wait_s=1)) as live:
        live.service.on_job_end = [note]
        yield live


@pytest.fixture(autouse=True)
def forget_calls(live):
    live.settle()
    calls.clear()


def test_a_silent_workers_task_moves_and_heartbeats_keep_another(live, repository):
    frozen, heir, steady = live.worker(), live.worker(), live.worker(devices=[GPU])
    job_id = live.submit(live.project(repository))
    kept = steady.claim()
    lost = frozen.claim()

    def inherit():
        assert steady.send(kept, "heartbeat").json() == {"cancel": False}
        return heir.claim(wait_s=0.1)

    moved = wait_for(inherit)
    steady.complete(kept)
    heir.complete(moved)
    assert frozen.send(lost, "finish", [result(lost, case={"late": True})]).status_code == 409
    assert (live.wait(job_id)["state"], len(live.report(job_id).results)) == ("done", 2)
    assert "silent for 2 s" in live.api.get(f"/jobs/{job_id}/logs").text
    live.settle()
    assert calls == [job_id]


def test_a_job_ends_at_its_time_limit_however_lively_its_worker(live, repository):
    worker = live.worker()
    job_id = live.submit(live.project(repository), time_limit_s=0.5)
    task = worker.claim()
    assert task.time_limit_s <= 0.5
    wait_for(lambda: worker.send(task, "heartbeat").json()["cancel"])
    job = live.wait(job_id)
    assert (job["state"], job["message"]) == ("failed", "The job ran past its time limit of 0.5 s.")


def test_work_that_no_device_comes_for_fails_and_can_be_retried(live, repository):
    worker = live.worker(devices=[GPU])
    project = live.project(repository)
    never, stranded = live.submit(project, backends=["c"]), live.submit(project)
    worker.leave()
    assert "No device took the job within 1 s" in live.wait(never)["message"]
    assert live.wait(stranded)["state"] == "failed"
    assert "went offline" in live.report(stranded).gaps[0].reason

    worker = live.worker()
    live.api.post(f"/jobs/{never}/retry")
    worker.drain()
    assert (live.job(never)["state"], live.report(never).gaps) == ("done", [])


def test_a_call_is_retried_until_it_works_and_never_made_after_a_rollback(live):
    with pytest.raises(KeyError), live.service.database.write() as session:
        defer(live.service, session, note, "rolled back")
        raise KeyError
    with live.service.database.write() as session:
        defer(live.service, session, flaky)
    live.settle()
    assert calls == ["tried"] * 3


def test_a_backlog_of_one_function_takes_few_threads_and_lets_others_by(live):
    gate.clear()
    with live.service.database.write() as session:
        for _ in range(20):
            defer(live.service, session, held)
        defer(live.service, session, note, "behind them")
    wait_for(lambda: calls)
    started = sum(each.queue_partition_key == "tests.held" for each in DBOS.list_workflows(status="PENDING"))
    gate.set()
    live.settle()
    assert started <= workflows.MAX_AT_ONCE and calls == ["behind them"] + ["held"] * 20


def test_a_call_whose_workflow_vanished_is_revived(live):
    with live.service.database.write() as session:
        row = {"id": "orphan", "name": "tests.note", "arguments": ["revived"], "due_at": now(-60), "dispatched": True}
        session.execute(insert(Call), row)
    live.settle()
    assert calls == ["revived"]


def test_finished_workflows_are_pruned_and_timers_are_not(live, monkeypatch):
    with live.service.database.write() as session:
        defer(live.service, session, note, "now")
        defer(live.service, session, note, "later", delay_s=1)
    finished = wait_for(lambda: calls and [each.workflow_id for each in DBOS.list_workflows(status="SUCCESS")])
    monkeypatch.setattr(workflows, "FINISHED_KEPT", timedelta(0))
    workflows.prune_workflows(live.service)
    assert DBOS.list_workflows(workflow_ids=finished) == []
    assert DBOS.list_workflows(status="DELAYED")
    wait_for(lambda: "later" in calls)


def test_a_lock_admits_one_holder_and_lets_it_write(live):
    database = live.service.database

    def follow():
        with database.lock("one"):
            calls.append("second")

    with database.lock("one"):
        follower = threading.Thread(target=follow)
        follower.start()
        with database.write() as session:
            defer(live.service, session, note, "first")
        live.settle()
    follower.join()
    assert calls == ["first", "second"]
