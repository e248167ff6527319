"""A status belongs to a commit, which pull requests may share and which a merge queue may have made."""

import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import select

from kernwatch.service.context import open_service
from kernwatch.service.pulls import publishing
from kernwatch.service.pulls.tables import Pull
from kernwatch.service.settings import Settings
from tests.repositories import scale_benchmark
from tests.service.live import wait_for
from tests.service.pulls.lab import only, slower
from tests.service.simulated import one_result


@pytest.fixture(scope="module")
def database():
    return "sqlite"


def share_a_head(lab):
    """Pull request 2 goes into a branch that has the slow commit already, so only 1 is slower."""
    lab.repository.git("branch", "stack", lab.commit())
    head = lab.push()
    lab.open(head, 2, base="stack")
    return head


def slower_than(base):
    return lambda task: slower(task) if task.base.commit == base else one_result(task)


def enqueue(lab, number, on):
    """Rebases two commits onto `on`, as a queue does."""
    branch = f"gh-readonly-queue/main/pr-{number}-{on}"
    lab.repository.git("checkout", "--quiet", "-b", branch, on)
    head = [lab.repository.commit({f"{number}.txt": text}) for text in "ab"][-1]
    lab.repository.git("checkout", "--quiet", "main")
    return head, lab.hosted.enqueue(branch, head, on)


@pytest.mark.parametrize(
    ("forge_name", "leaves_by"), [("github", "closing"), ("gitlab", "closing"), ("github", "push")]
)
def test_ones_pass_does_not_open_anothers_gate_and_its_failure_leaves_with_it(lab, leaves_by):
    head = share_a_head(lab)
    lab.measure(slower_than(lab.base))
    assert ("1 slower" in lab.comment(1), "1 same" in lab.comment(2)) == (True, True)
    assert (lab.status(head), lab.hosted.status(head)["description"][1:]) == ("failure", "1: 1 slower")
    lab.close() if leaves_by == "closing" else lab.push()
    assert lab.status(head) == "success"


def test_a_pass_does_not_stand_over_a_run_asked_for_while_its_comment_was_written(lab, monkeypatch):
    head, put_comment = lab.push(), publishing._put_comment

    def interrupted(*arguments):
        monkeypatch.setattr(publishing, "_put_comment", put_comment)
        lab.send(lab.hosted.say(1, "maintainer", "/kernwatch run"))
        wait_for(lambda: len(lab.jobs()) == 2)
        put_comment(*arguments)

    monkeypatch.setattr(publishing, "_put_comment", interrupted)
    worker = lab.live.worker()
    worker.complete(worker.claim())
    wait_for(lambda: len(lab.jobs()) == 2)
    lab.live.settle()
    assert (lab.states(), lab.status(head)) == (["done", "queued"], "pending")


def test_closing_one_leaves_the_others_status(lab):
    head = lab.push()
    lab.measure()
    lab.open(head, 2)
    assert lab.status(head) == "pending"
    lab.close(2)
    assert lab.status(head) == "success"
    lab.close(1)
    assert lab.status(head) == "success"


@only("github")
def test_a_fork_cannot_hold_up_the_same_comparison(lab):
    head = lab.push()
    lab.open(head, 2, fork=True)
    lab.measure()
    assert lab.status(head) == "success"


@only("github")
def test_an_idle_pull_request_is_measured_once_it_shares_a_head(lab):
    head = lab.push()
    lab.hosted.change_pull(2, "opened", head, updated_at="2020-01-01T00:00:00Z")
    lab.poll()
    assert lab.states() == ["queued", "queued"]


def test_an_upgrade_has_a_status_sent_again_only_if_it_may_have_been_overwritten(tmp_path):
    with tarfile.open(Path(__file__).parents[2] / "surface/pending/release-1.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(tmp_path)
    copied = "project_id, base_branch, draft, fork, updated_at, checked_at, partial_job_ids"
    with closing(sqlite3.connect(tmp_path / "data/kernwatch.sqlite")) as old, old:
        for own in ("2, head, 0", "3, 'another', 1"):
            old.execute(f"INSERT INTO pulls (number, head, open, {copied}) SELECT {own}, {copied} FROM pulls LIMIT 1")
        old.execute("UPDATE pulls SET status_digest = 'sent'")
    database = open_service(Settings(data_dir=tmp_path / "data")).database
    with database.read() as session:
        assert session.scalars(select(Pull.status_digest).order_by(Pull.number)).all() == [None, None, "sent"]
    database.engine.dispose()


@only("gitlab")
def test_a_new_pipeline_gets_the_status_again(lab):
    lab.push()
    lab.measure(slower)
    delivery = lab.hosted.run_pipeline(1, "merge", "d" * 40)
    assert lab.hosted.gate(1) is None
    lab.deliver(delivery)
    assert lab.hosted.gate(1) == "failure"


@only("github")
def test_each_entry_of_a_queue_is_compared_with_the_one_ahead(lab):
    lab.push(draft=True, fork=True)
    lab.push(number=2, draft=True)
    first, _ = enqueue(lab, 1, lab.base)
    second, delivery = enqueue(lab, 2, first)
    for _ in range(2):
        lab.deliver(delivery)
    assert [(job["base"], job["head"]) for job in lab.jobs()] == [(lab.base, first), (first, second)]
    assert (lab.status(first), lab.status(second)) == ("pending", "pending")
    assert lab.measure(sandboxed=False) == []  # both hold the fork's code
    lab.measure(slower_than(first), sandboxed=True)
    assert (lab.status(first), lab.status(second), lab.comment(2)) == ("success", "failure", "")


@only("github")
def test_an_entry_is_not_trusted_while_it_holds_the_code_of_one_that_has_left(lab):
    lab.push(draft=True, fork=True)
    lab.push(number=2, draft=True)
    first, _ = enqueue(lab, 1, lab.base)
    second, delivery = enqueue(lab, 2, first)
    lab.hosted.dequeue(first)
    lab.deliver(delivery)
    assert [(job["head"], job["trusted"]) for job in lab.jobs()] == [(second, False)]


@only("github")
def test_the_poll_or_a_push_finds_an_entry_and_one_that_leaves_is_cancelled(lab):
    lab.push(draft=True)
    head, _ = enqueue(lab, 1, lab.base)
    [branch] = lab.hosted.queue
    lab.forge.fail("matching-refs", 403)
    lab.poll()
    assert (lab.states(), lab.live.api.get(f"/projects/{lab.project}/link").json()["problem"]) == ([], None)
    lab.poll()
    assert lab.states() == ["queued"]
    lab.hosted.dequeue(head)
    lab.deliver(lab.hosted.push(branch, "0" * 40))
    assert lab.states() == ["cancelled"]


@only("github")
@pytest.mark.parametrize(("slow_in_the_queue", "state"), [({"scale"}, "success"), ({"scale", "other"}, "failure")])
def test_what_was_accepted_passes_the_queue_and_nothing_else_does(lab, slow_in_the_queue, state):
    def slow(names):
        return lambda task: slower(task) if task.folders.path in names else one_result(task)

    base = lab.repository.commit(scale_benchmark("other"))
    head = lab.push()
    lab.measure(slow({"scale"}))
    lab.say(f"/kernwatch accept {head} it fixes a race")
    queued, delivery = enqueue(lab, 1, base)
    lab.deliver(delivery)
    lab.measure(slow(slow_in_the_queue))
    assert lab.status(queued) == state
