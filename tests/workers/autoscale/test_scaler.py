"""The autoscaler's decisions, with a real service, simulated workers, a queue that the test moves and a clock."""

from dataclasses import replace

import pytest

from kernwatch.workers.agent.connection import Connection
from kernwatch.workers.autoscale.pools import Pool
from kernwatch.workers.autoscale.scaler import Scaler
from kernwatch.workers.autoscale.slurm import SlurmError, SlurmJob
from tests.service.conftest import live, repository, running_service  # noqa: F401
from tests.service.simulated import CPU, GPU


@pytest.fixture(scope="module")
def database():
    return "sqlite"


class Queue:
    def __init__(self, live, project):  # noqa: F811
        self.live, self.project, self.token = live, project, live.token("worker")
        self.listed, self.tried, self.looks, self.refusal, self.outage, self.now = {}, [], 0, None, None, 0

    def jobs(self):
        self.looks += 1
        if self.outage:
            raise SlurmError(self.outage)
        return dict(self.listed)

    def submit(self, name, pool):
        self.tried.append(self.now)
        if self.refusal:
            raise SlurmError(self.refusal)
        self.listed[len(self.tried)] = SlurmJob(len(self.tried), name, pool.digest)
        return self.listed[len(self.tried)]

    def withdraw(self, job):
        self.move(job.id, "CANCELLED")

    def last_words(self, job):
        return "Last words."

    def scale(self, max_workers=3, **pools):
        connection = Connection(self.live.url, self.token)
        self.scaler = Scaler(connection, self, pools or {"lab": Pool()}, max_workers, lambda: self.now)
        self.passes(1)

    def passes(self, times, each_s=1):
        for _ in range(times):
            self.scaler.step()
            self.now += each_s

    def move(self, id, state):
        self.listed[id] = replace(self.listed[id], state=state)

    def start(self, id, device=CPU):
        self.move(id, "RUNNING")
        pool = self.listed[id].pool
        return self.live.worker(token=self.token, name=f"{pool}-{id}@node", pool=pool, devices=[device])

    def open(self):
        return {id: job.pool for id, job in self.listed.items() if not job.ended}

    def state(self):
        return self.live.api.get("/pools").json()["items"][0]


@pytest.fixture
def queue(live, repository):  # noqa: F811
    return Queue(live, live.project(repository))


def test_one_worker_goes_first_and_then_as_many_as_tasks_wait_within_the_limit(queue):
    queue.scale()
    jobs = [queue.live.submit(queue.project) for _ in range(5)]
    queue.passes(4)
    assert list(queue.open()) == [1]
    worker = queue.start(1)
    assert worker.claim()
    queue.passes(4)
    assert list(queue.open()) == [1, 2, 3]
    for job in jobs[2:]:
        queue.live.api.post(f"/jobs/{job}/cancel")
    queue.passes(4)
    assert list(queue.open()) == [1, 2]


def test_pools_take_turns_and_keep_their_own_limits(queue):
    queue.scale(4, cpu=Pool(max_workers=1), gpu=Pool())
    for _ in range(5):
        queue.live.submit(queue.project)
    queue.passes(3)
    queue.start(1), queue.start(2, GPU)
    queue.passes(3)
    assert list(queue.open().values()) == ["cpu", "gpu", "gpu", "gpu"]


def test_a_single_place_goes_to_each_pool_in_turn(queue):
    queue.live.submit(queue.project)
    queue.scale(1, cpu=Pool(), gpu=Pool())
    queue.move(1, "CANCELLED")
    queue.passes(2)
    assert queue.open() == {2: "gpu"}


def test_a_pool_in_a_long_queue_gives_up_places_to_another(queue):
    for _ in range(4):
        queue.live.submit(queue.project, backends=["cuda"])
    queue.scale(3, gpu=Pool(backends=["cuda"]), cpu=Pool(backends=["c"]))
    assert queue.start(1, GPU).claim()
    queue.passes(3)
    assert queue.open() == {1: "gpu", 2: "gpu", 3: "gpu"}
    queue.live.submit(queue.project, backends=["c"])
    queue.passes(6)
    assert queue.open() == {1: "gpu", 2: "gpu", 4: "cpu"}


def test_a_pending_job_of_a_changed_pool_is_replaced(queue):
    queue.live.submit(queue.project)
    queue.scale(1, lab=Pool(partition="old"))
    queue.scale(1, lab=Pool(partition="new"))
    queue.passes(3)
    assert list(queue.open()) == [2]


def test_refusals_back_off_and_end_with_an_accepted_job(queue):
    queue.refusal = "Invalid account"
    queue.live.submit(queue.project)
    queue.scale()
    queue.passes(40)
    pauses = [later - earlier for earlier, later in zip(queue.tried, queue.tried[1:], strict=False)]
    assert all(least <= pause < 2 * least for pause, least in zip(pauses, (5, 10, 20), strict=False))
    assert len(pauses) >= 2
    assert (queue.state()["state"], queue.state()["message"]) == ("failing", "Slurm refused a worker: Invalid account")
    queue.refusal = None
    queue.passes(2, each_s=300), queue.passes(1)
    assert queue.state()["state"] == "online"


def test_workers_that_die_at_start_make_the_pool_fail_until_one_arrives(queue):
    queue.live.submit(queue.project)
    queue.scale()
    for id in (1, 2, 3):
        queue.move(id, "FAILED")
        queue.passes(1)
        assert queue.open() == {}
        queue.passes(3, each_s=30)
    assert queue.state()["state"] == "failing"
    assert "job 3 died at start (FAILED). Last words." in queue.state()["message"]
    queue.start(4)
    queue.passes(4)
    assert (queue.state()["state"], queue.state()["message"]) == ("online", "")


@pytest.mark.parametrize("state", ["TIMEOUT", "NODE_FAIL", "PREEMPTED"])
def test_a_worker_that_slurm_ends_is_replaced_at_once(queue, state):
    queue.live.submit(queue.project)
    queue.scale()
    worker = queue.start(1)
    assert worker.claim()
    worker.leave()
    queue.move(1, state)
    queue.passes(1)
    assert list(queue.open()) == [2]


def test_a_node_of_another_kind_is_named(queue):
    queue.live.submit(queue.project)
    queue.scale()
    queue.start(1, GPU).leave()
    queue.move(1, "CANCELLED")
    queue.passes(2)
    queue.start(2, CPU).leave()
    queue.move(2, "COMPLETED")
    queue.passes(3)
    assert "ran on a node without Simulated GPU" in queue.state()["message"]


def test_slurm_is_seldom_asked_while_nothing_changes_and_nothing_is_submitted_while_it_is_down(queue):
    queue.scale()
    queue.passes(1, each_s=600)
    before = queue.looks
    queue.passes(20, each_s=3)
    assert queue.looks - before == 2
    queue.outage = "Unable to contact slurm controller"
    job = queue.live.submit(queue.project)
    queue.passes(3)
    assert queue.outage in queue.live.job(job)["message"]
    assert queue.tried == []
