"""On PostgreSQL, everything takes its locks in one order, so that no two things wait for each other."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import combinations
from threading import Barrier

import pytest
from sqlalchemy import delete, event, select, text

from kernwatch.service.fleet.replicas import _forgive_silence
from kernwatch.service.jobs.availability import known_workers
from kernwatch.service.jobs.queueing import queue_tasks
from kernwatch.service.store.locks import lock_job
from kernwatch.service.store.tables import Attempt, Job, Task, Worker
from kernwatch.workers.protocol import LogLine
from tests.service.live import wait_for
from tests.service.simulated import result


@pytest.fixture(scope="module")
def database():
    return "postgresql"


class Scene:
    """A job of three tasks: two are running, on `worker` and `other`, and `idle` could claim the third."""

    def __init__(self, live, repository):
        self.live, self.project = live, live.project(repository)
        token = live.token("worker", self.project)
        self.worker, self.other, self.idle = (live.worker(token=token, pool="lab") for _ in range(3))
        self.describe()
        self.job_id = live.submit(self.project)
        self.task, self.other_task = self.worker.claim(), self.other.claim()

    def claim(self):
        return self.idle.http.post(f"/workers/{self.idle.id}/claim", json={"hardware": "cpu", "wait_s": 0})

    def log(self):
        return self.worker.send(self.task, "heartbeat", log=[LogLine(number=0, text="Building.")])

    def finish(self):
        return self.other.send(self.other_task, "finish", [result(self.other_task)])

    def fail(self):
        return self.worker.send(self.task, "finish", outcome="failed")

    def leave(self):
        return self.worker.http.delete(f"/workers/{self.worker.id}")

    def describe(self):
        return self.idle.http.put("/pools", json={"pools": [{"name": "lab"}]})

    def cancel(self):
        return self.live.api.post(f"/jobs/{self.job_id}/cancel")

    def retry(self):
        return self.live.api.post(f"/jobs/{self.job_id}/retry")

    def delete(self):
        return self.live.api.delete(f"/projects/{self.project}")

    def forgive(self):
        with self.live.service.database.write() as session:
            _forgive_silence(self.live.service, session)


@pytest.fixture
def three_benchmarks(repository):
    repository.commit({"a/bench.py": "", "b/bench.py": ""})
    return repository


@pytest.fixture
def scene(live, three_benchmarks):
    return Scene(live, three_benchmarks)


@pytest.fixture(autouse=True)
def no_deadlock(live):
    errors = []

    def note(context):
        errors.append(str(context.original_exception))

    event.listen(live.service.database.engine, "handle_error", note)
    yield
    event.remove(live.service.database.engine, "handle_error", note)
    assert [error for error in errors if "deadlock" in error] == []


def wait_until_blocking(live, session):
    """Until some other transaction waits for this one."""
    pid = session.scalar(text("SELECT pg_backend_pid()"))
    waiting = text(f"SELECT count(*) FROM pg_stat_activity WHERE {pid} = ANY(pg_blocking_pids(pid))")

    def blocked():
        with live.service.database.read() as other:
            return other.scalar(waiting)

    wait_for(blocked, 20)


@contextmanager
def held_up(live, rows, action):
    """Holds the lock on `rows` while `action` waits for it."""
    with ThreadPoolExecutor(1) as pool:
        with live.service.database.write() as session:
            session.execute(rows.with_for_update(key_share=True))
            running = pool.submit(action)
            wait_until_blocking(live, session)
            yield session
        answer = running.result()
    assert answer is None or answer.is_success, answer.text


def assert_free(session, rows):
    assert session.execute(rows.with_for_update(key_share=True, nowait=True)).all()


@pytest.mark.parametrize("action", ["log", "finish", "fail", "leave", "cancel", "retry", "delete", "forgive"])
def test_whatever_waits_for_a_task_holds_neither_its_job_nor_its_attempt(live, scene, action):
    if action == "retry":
        scene.cancel()
    with held_up(live, select(Task.id).where(Task.job_id == scene.job_id), getattr(scene, action)) as session:
        assert_free(session, select(Job.id).where(Job.id == scene.job_id))
        assert_free(session, select(Attempt.id))


@pytest.mark.parametrize("action", ["claim", "log", "leave", "delete", "forgive"])
def test_whatever_waits_for_a_worker_holds_no_task(live, scene, action):
    with held_up(live, select(Worker.id), getattr(scene, action)) as session:
        assert_free(session, select(Task.id).where(Task.job_id == scene.job_id))


@pytest.mark.parametrize("action", ["claim", "log", "fail", "leave"])
def test_a_log_line_gets_its_id_under_the_jobs_lock_so_a_reader_skips_none(live, scene, action):
    with held_up(live, select(Job.id).where(Job.id == scene.job_id), getattr(scene, action)) as session:
        earlier_id = session.scalar(text("SELECT nextval(pg_get_serial_sequence('log_lines', 'id'))"))
    assert live.api.get(f"/jobs/{scene.job_id}/logs").json()["items"][-1]["id"] > earlier_id


@pytest.mark.parametrize(("action", "status"), [("log", 404), ("finish", 404), ("leave", 204)])
def test_a_worker_that_waits_while_its_project_is_deleted_gets_an_answer(live, scene, action, status):
    with ThreadPoolExecutor(1) as pool:
        with live.service.database.write() as session:
            session.execute(select(Task.id).where(Task.job_id == scene.job_id).with_for_update(key_share=True))
            waiting = pool.submit(getattr(scene, action))
            wait_until_blocking(live, session)
            session.execute(delete(Job).where(Job.id == scene.job_id))
        assert waiting.result().status_code == status


def test_a_cancel_lets_go_of_a_job_that_got_its_tasks_meanwhile(live, repository):
    worker = live.worker()
    job_id = live.submit(live.project(repository), labels=["rare"])
    database = live.service.database
    with ThreadPoolExecutor(2) as pool, database.read() as claimer:
        with database.write() as queuer:
            job = lock_job(queuer, job_id)
            cancelling = pool.submit(live.api.post, f"/jobs/{job_id}/cancel")
            wait_until_blocking(live, queuer)
            # Stops the cancel short of the new tasks, unless it locks them at once.
            claimer.execute(text("LOCK TABLE attempts IN SHARE MODE"))
            job.request = job.request | {"labels": []}
            queue_tasks(live.service, queuer, job, known_workers(queuer))
        # Like a claim, take the task and then its job.
        if claimer.scalars(select(Task.id).where(Task.job_id == job_id).with_for_update(skip_locked=True)).all():
            lock_job(claimer, job_id)
        claimer.rollback()
        assert cancelling.result().json()["state"] == "cancelled"
    assert worker.claim() is None


def test_racing_pairs_all_get_an_answer_and_leave_the_job_whole(live, three_benchmarks):
    actions = ["claim", "finish", "fail", "cancel", "retry", "delete", "forgive"]
    with ThreadPoolExecutor(2) as pool:
        for pair in combinations(actions, 2):
            scene, start = Scene(live, three_benchmarks), Barrier(2)
            if "retry" in pair:
                scene.cancel()

            def race(action, scene=scene, start=start):
                start.wait()
                return getattr(scene, action)()

            for answer in pool.map(race, pair):
                assert answer is None or answer.status_code < 500, (pair, answer.text)
            if "delete" not in pair:
                job = live.job(scene.job_id)
                unfinished = job["progress"]["queued"] + job["progress"]["running"]
                assert (job["state"] == "cancelled") == (unfinished == 0), (pair, job)
            live.reset()
