"""Whatever goes wrong, a job ends, and an acknowledged result is stored exactly once."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from sqlalchemy import event, text

from kernwatch.reports.models import Gap
from kernwatch.service.errors import RepositoryError
from tests.service.live import wait_for
from tests.service.simulated import result


def test_findings_and_a_finish_sent_twice_count_once(live, repository):
    worker = live.worker()
    job_id = live.submit(live.project(repository))
    task = worker.claim()
    found = [result(task, samples_ns=[1.0]), result(task, samples_ns=[1.0]), Gap(reason="No cold cache here.")]
    for route in ("results", "results", "finish", "finish"):
        assert worker.send(task, route, found).status_code == 200
    report = live.report(job_id)
    assert (report.results, report.gaps) == (found[:1], found[2:])


def test_a_late_result_is_refused_and_an_acknowledged_one_stays(live, repository):
    first, second = live.worker(), live.worker()
    job_id = live.submit(live.project(repository))
    old = first.claim()
    first.send(old, "results", [result(old, case={"n": 1}, time_ns=1)])
    first.leave()

    new = second.claim()
    for route in ("results", "finish"):
        assert first.send(old, route, [result(old, case={"n": 2}, time_ns=1)]).status_code == 409
    assert first.http.get(f"/attempts/{old.attempt}/sources/{old.head.digest}").status_code == 409
    assert live.job(job_id)["state"] == "running"
    second.send(new, "finish", [result(new, case={"n": n}, time_ns=2) for n in (1, 2)])
    assert [(each.case["n"], each.time_ns) for each in live.report(job_id).results] == [(1, 1), (2, 2)]


def test_an_offer_that_was_never_heard_is_made_again(live, repository):
    worker = live.worker()
    live.submit(live.project(repository))
    assert worker.claim().attempt == worker.claim().attempt


def test_a_task_that_keeps_failing_is_given_up_but_not_one_that_is_handed_back(live, repository):
    worker = live.worker()
    job_id = live.submit(live.project(repository))
    for _ in range(4):
        worker.send(worker.claim(), "finish", outcome="released")
    worker.send(worker.claim(), "heartbeat")
    assert worker.claim() is None  # Claiming again admits that the last attempt was dropped.
    for _ in range(2):
        worker.send(worker.claim(), "finish", outcome="failed", message="The device was lost.")

    assert worker.claim() is None
    assert live.job(job_id)["state"] == "failed"
    [gap] = live.report(job_id).gaps
    assert (gap.benchmark, gap.reason) == ("scale", "Given up after 3 attempts. The last: The device was lost.")


def test_a_cancel_racing_a_finish_has_one_winner(live, repository):
    worker = live.worker()
    project = live.project(repository)
    with ThreadPoolExecutor(2) as pool:
        for _ in range(10):
            job_id = live.submit(project)
            task = worker.claim()
            finish = pool.submit(worker.send, task, "finish", [result(task)])
            cancel = pool.submit(live.api.post, f"/jobs/{job_id}/cancel")
            states = cancel.result().json()["state"], live.job(job_id)["state"]
            outcome = (finish.result().status_code, *states, len(live.report(job_id).results))
            assert outcome in [(200, "done", "done", 1), (409, "cancelled", "cancelled", 0)]


def test_tasks_that_end_together_end_their_job(live, repository):
    repository.commit({f"b{n}/bench.py": "" for n in range(23)})
    workers = [live.worker() for _ in range(6)]
    job_id = live.submit(live.project(repository))
    with ThreadPoolExecutor(6) as pool:
        done = [task.folders.path for tasks in pool.map(lambda worker: worker.drain(), workers) for task in tasks]
    assert len(done) == len(set(done)) == len(live.report(job_id).results) == 24
    assert live.job(job_id)["state"] == "done"


def test_an_upload_that_is_cut_off_stores_nothing(live, repository):
    worker = live.worker()
    job_id = live.submit(live.project(repository))
    task = worker.claim()
    body = json.dumps({"results": [result(task, time_ns=1).model_dump()]})
    with socket.create_connection(("127.0.0.1", worker.http.base_url.port)) as connection:
        connection.sendall(
            f"POST /api/v1/attempts/{task.attempt}/finish HTTP/1.1\r\nHost: service\r\n"
            f"Authorization: {worker.http.headers['Authorization']}\r\nContent-Type: application/json\r\n"
            f"Content-Length: {len(body) + 1}\r\n\r\n{body}".encode()
        )
        connection.shutdown(socket.SHUT_WR)
        connection.recv(1)
    worker.send(task, "finish", [result(task, time_ns=2)]).raise_for_status()
    assert [each.time_ns for each in live.report(job_id).results] == [2]


def test_a_hanging_git_host_does_not_hold_up_workers(live, repository, monkeypatch):
    worker = live.worker()
    project = live.project(repository)
    job_id = live.submit(project)
    hanging, release = [], threading.Event()

    def hang(service, project):
        hanging.append(project)
        release.wait()
        raise RepositoryError("The host did not answer.")

    monkeypatch.setattr(live.service, "git_credentials", [hang])
    ordinary_threads = 40
    with ThreadPoolExecutor(ordinary_threads) as pool:
        try:
            for _ in range(ordinary_threads):
                pool.submit(live.api.post, f"/projects/{project}/jobs", json={"head": "main"})
            wait_for(lambda: len(hanging) >= ordinary_threads)
            assert len(worker.drain()) == 1
        finally:
            release.set()
    assert live.job(job_id)["state"] == "done"


@contextmanager
def full_disk(database):
    """SQLite is forbidden to grow. PostgreSQL has no such cap, so a trigger raises its own error for a full disk."""
    if database.is_sqlite:

        def cap(connection, *_):
            connection.execute("PRAGMA max_page_count = 1")

        event.listen(database.engine, "checkout", cap)
        yield
        event.remove(database.engine, "checkout", cap)
        database.engine.dispose()
        return
    with database.write() as session:
        body = "BEGIN RAISE disk_full USING MESSAGE = 'could not extend file: No space left on device'; END"
        session.execute(text(f"CREATE FUNCTION no_space() RETURNS trigger LANGUAGE plpgsql AS $${body}$$"))
        session.execute(text("CREATE TRIGGER no_space BEFORE INSERT ON result_diffs EXECUTE FUNCTION no_space()"))
    yield
    with database.write() as session:
        session.execute(text("DROP FUNCTION no_space CASCADE"))


def test_a_full_disk_acknowledges_nothing_and_loses_nothing(live, repository):
    worker = live.worker()
    job_id = live.submit(live.project(repository))
    task = worker.claim()
    found = [result(task, case={"n": n}, code_diff="x" * 20_000) for n in range(50)]
    with full_disk(live.service.database):
        answer = worker.send(task, "finish", found)
        assert answer.status_code == 507
        assert "disk is full" in answer.json()["detail"]
        assert (live.job(job_id)["state"], live.report(job_id).results) == ("running", [])
    worker.send(task, "finish", found).raise_for_status()
    assert live.report(job_id).results == found
