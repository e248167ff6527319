"""What is compared, and when the status passes."""

import pytest

from kernwatch.reports.models import Gap
from tests.service.pulls.lab import only, slower
from tests.service.simulated import GPU, one_result, result


@pytest.fixture(scope="module")
def database():
    return "sqlite"


def test_the_base_is_the_merge_base_and_never_an_earlier_push_or_a_stale_one(lab):
    lab.commit()
    moved = lab.repository.commit({"other.txt": "main moves on"})
    lab.push()
    head = lab.push()
    merge = lab.repository.git("commit-tree", "-m", "Merge main", "-p", head, "-p", moved, f"{head}^{{tree}}")
    lab.open(merge)
    assert [job["base"] for job in lab.jobs()] == [lab.base, lab.base, moved]


def test_a_new_base_branch_is_a_new_comparison(lab):
    stacked = lab.commit()
    lab.repository.git("branch", "stack", stacked)
    head = lab.push()
    lab.deliver(lab.hosted.change_pull(1, "edited", head, base="stack"))
    assert [(job["base"], job["state"]) for job in lab.jobs()] == [(lab.base, "cancelled"), (stacked, "queued")]


def test_both_commits_go_to_one_device_in_one_task(lab):
    head = lab.push()
    [assignment] = lab.measure()
    assert (assignment.head.commit, assignment.base.commit) == (head, lab.base)


@pytest.mark.parametrize(
    ("measure", "strict", "state"),
    [
        (lambda task: [result(task, status="wrong")], False, "failure"),
        (lambda task: [*one_result(task), Gap(reason="NameError", error=True)], False, "failure"),
        (lambda task: [], False, "error"),
        (lambda task: [result(task, status="unsupported", base_status="unsupported")], False, "error"),
        (lambda task: [result(task, verdict="inconclusive")], False, "success"),
        (lambda task: [result(task, verdict="inconclusive")], True, "failure"),
        (lambda task: [*one_result(task), Gap(reason="No driver")], True, "error"),
    ],
    ids=["wrong", "broken benchmark", "nothing", "unsupported", "undecided", "strict undecided", "strict gap"],
)
@only("github")  # where a failure is told from an error
def test_the_status(lab, measure, strict, state):
    lab.link(strict=strict)
    head = lab.push()
    lab.measure(measure)
    assert lab.status(head) == state


def test_an_offline_device_is_named(lab):
    lab.live.worker(devices=[GPU]).leave()
    head = lab.push()
    lab.measure()
    assert GPU.name in lab.comment() and "not everything" in lab.hosted.status(head)["description"]


def test_a_commit_that_cannot_be_compared_does_not_pass(lab):
    unrelated = lab.repository.git("commit-tree", "-m", "Unrelated", "main^{tree}")
    lab.open(unrelated)
    assert lab.status(unrelated) == lab.error and "shares no history" in lab.comment()


def test_deleting_every_benchmark_does_not_pass(lab):
    head = lab.push({"scale/bench.py": None})
    lab.measure(lambda task: [result(task, status=None, verdict="removed")])
    assert lab.status(head) == lab.error and "Removed" in lab.comment()


def test_a_draft_waits_until_it_is_ready(lab):
    head = lab.push(draft=True)
    assert (lab.jobs(), lab.status(head), lab.comment()) == ([], "pending", "")
    lab.deliver(lab.hosted.change_pull(1, "ready_for_review", draft=False))
    lab.measure(slower)
    assert lab.status(head) == "failure"


def test_a_push_to_the_default_branch_feeds_the_history(lab):
    pushed = lab.repository.commit({"other.txt": "merged"})
    lab.deliver(lab.hosted.push("main", pushed))
    [job] = lab.live.api.get(f"/projects/{lab.project}/jobs").json()["items"]
    assert (job["purpose"], job["head"], job["base"]) == ("history", pushed, lab.base)
