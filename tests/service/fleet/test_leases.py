"""The rules of leases and claims, one by one. The tests move the rows' clocks and call the sweep themselves."""

import pytest
from sqlalchemy import delete, update

from kernwatch.service.fleet import sweeps
from kernwatch.service.fleet.replicas import _beat
from kernwatch.service.store.tables import Attempt, Replica, now
from tests.service.live import make_settings, serve
from tests.service.simulated import CPU, GPU, result

LEASE_S = 3000  # So long that the service's own pulse and sweep stay out of the way.


@pytest.fixture(scope="module")
def running_service(database, tmp_path_factory):
    with serve(make_settings(tmp_path_factory.mktemp("service"), database, lease_s=LEASE_S)) as live:
        yield live


@pytest.fixture
def project(live, repository):
    return live.project(repository)


def change(live, statement):
    with live.service.database.write() as session:
        session.execute(statement)


def leave(live, seconds):
    change(live, update(Attempt).values(expires_at=now(seconds)))


def attempt(live, task):
    with live.service.database.read() as session:
        return session.get_one(Attempt, task.attempt)


def is_fresh(live, task):
    return now(LEASE_S - 300) < attempt(live, task).expires_at <= now(LEASE_S)


@pytest.mark.parametrize("sign_of_life", ["heartbeat", "results", "the same offer again"])
def test_a_sign_of_life_gives_a_whole_lease(live, project, sign_of_life):
    worker = live.worker()
    live.submit(project)
    task = worker.claim()
    assert is_fresh(live, task)
    leave(live, 100)
    worker.claim() if sign_of_life == "the same offer again" else worker.send(task, sign_of_life)
    assert is_fresh(live, task)


def test_a_lease_ends_when_it_runs_out_and_no_sooner(live, project):
    worker = live.worker()
    live.submit(project)
    task = worker.claim()
    for seconds, outcome in [(100, "running"), (-1, "lost")]:
        leave(live, seconds)
        sweeps.sweep(live.service)
        assert attempt(live, task).outcome == outcome
    assert worker.send(task, "heartbeat").json() == {"cancel": True}
    assert worker.claim().attempt != task.attempt


def test_a_heartbeat_that_arrives_while_the_sweep_looks_keeps_the_lease(live, project, monkeypatch):
    live.submit(project)
    task = live.worker().claim()
    leave(live, -1)
    lock_task = sweeps.lock_task

    def heard_meanwhile(session, row):
        session.execute(update(Attempt.__table__).values(expires_at=now(LEASE_S)))
        return lock_task(session, row)

    monkeypatch.setattr(sweeps, "lock_task", heard_meanwhile)
    sweeps.sweep(live.service)
    assert attempt(live, task).outcome == "running"


def test_an_outage_of_the_service_costs_no_lease(live, project):
    live.submit(project)
    task = live.worker().claim()
    leave(live, -1)
    change(live, update(Replica).values(seen_at=now(-LEASE_S)))
    sweeps.sweep(live.service)
    _beat(live.service, "only")
    sweeps.sweep(live.service)
    assert attempt(live, task).outcome == "running" and is_fresh(live, task)

    leave(live, 100)
    _beat(live.service, "only")
    assert not is_fresh(live, task)
    change(live, delete(Replica).where(Replica.id == "only"))


def test_a_finish_is_repeated_only_with_its_own_outcome(live, project):
    worker = live.worker()
    job_id = live.submit(project)
    task = worker.claim()
    statuses = [worker.send(task, "finish", outcome=each).status_code for each in ("failed", "failed", "done")]
    assert (statuses, live.job(job_id)["progress"]["queued"]) == ([200, 200, 409], 1)


def test_a_retry_gives_all_attempts_anew_and_the_old_ones_stay_over(live, project):
    worker = live.worker()
    job_id = live.submit(project)
    for _ in range(2):
        worker.send(worker.claim(), "finish", outcome="failed")
    stopped = worker.claim()
    for action in ("cancel", "retry"):
        live.api.post(f"/jobs/{job_id}/{action}").raise_for_status()
    assert worker.send(stopped, "finish", [result(stopped)]).status_code == 409
    worker.send(worker.claim(), "finish", outcome="failed")
    assert worker.claim() is not None


@pytest.mark.parametrize(
    ("asked", "unfit"),
    [({"trusted": False}, {"sandboxed": False}), ({"labels": ["a", "b"]}, {"labels": ["a"]}), ({}, {"devices": [GPU]})],
)
def test_a_queued_task_goes_to_no_unfit_worker(live, project, asked, unfit):
    fit = live.worker(labels=["a", "b"])
    live.submit(project, **asked)
    assert live.worker(**unfit).claim() is None
    assert fit.claim().device == CPU


def test_a_worker_that_left_must_register_again(live):
    worker = live.worker()
    worker.leave()
    assert worker.http.post(f"/workers/{worker.id}/claim", json={"hardware": "cpu", "wait_s": 0}).status_code == 404
