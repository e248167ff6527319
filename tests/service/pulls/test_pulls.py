"""From a delivery to a job, a comment and a status, with one forge on each database."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from kernwatch.service.pulls.publishing import job_ended
from kernwatch.service.pulls.tables import latest_job
from tests.service.pulls.lab import PUBLIC_URL, slower


@pytest.fixture
def forge_name(database):
    return {"sqlite": "gitlab", "postgresql": "github"}[database]


def test_one_comment_follows_the_pull_request(lab):
    first = lab.push()
    assert (lab.status(first), lab.comment()) == ("pending", "")
    lab.measure(slower)
    [posted] = lab.hosted.bot_comments(1)
    page = f"{PUBLIC_URL}/jobs/{lab.jobs()[0]['id']}"
    assert "1 slower" in lab.comment().splitlines()[0] and page in lab.comment()
    assert (lab.status(first), lab.hosted.status(first)["target_url"]) == ("failure", page)

    second = lab.push()
    assert "measuring" in lab.comment() and "slower" not in lab.comment()
    lab.measure()
    assert "1 same" in lab.comment() and second[:10] in lab.comment() and lab.status(second) == "success"
    assert [comment["id"] for comment in lab.hosted.bot_comments(1)] == [posted["id"]]
    with lab.live.service.database.read() as session:
        assert latest_job(session, lab.live.project_row(lab.project).id, 1).head == second


def test_a_newer_push_cancels_the_older_job_whose_late_result_is_not_shown(lab):
    worker = lab.live.worker()
    lab.push()
    overtaken = worker.claim()
    newer = lab.push()
    assert lab.states() == ["cancelled", "queued"]
    lab.measure()
    worker.send(overtaken, "finish", slower(overtaken))
    job_ended(lab.live.service, lab.jobs()[0]["id"])
    assert "1 same" in lab.comment() and lab.status(newer) == "success"


def test_repeated_deliveries_start_one_job(lab):
    delivery = lab.hosted.change_pull(1, "opened", lab.commit())
    with ThreadPoolExecutor(4) as pool:
        assert {answer.status_code for answer in pool.map(lab.send, [delivery] * 4)} == {202}
    lab.live.settle()
    lab.deliver(delivery)
    assert lab.states() == ["queued"]
    command = lab.hosted.say(1, "maintainer", "/kernwatch run")
    lab.deliver(command)
    lab.deliver(command)
    assert lab.states() == ["cancelled", "queued"]


def test_closing_cancels_and_reopening_starts_again(lab):
    head = lab.push()
    lab.deliver(lab.hosted.change_pull(1, "closed", state="closed"))
    assert (lab.states(), lab.status(head), lab.comment()) == (["cancelled"], lab.error, "")
    lab.deliver(lab.hosted.change_pull(1, "reopened", state="open"))
    assert (lab.states(), lab.status(head)) == (["cancelled", "queued"], "pending")


def test_the_poll_alone_sees_openings_commands_and_closings(lab):
    def polled():
        lab.poll()
        return lab.states()

    for number in range(2, 120):
        lab.hosted.change_pull(number, "opened", lab.base, updated_at="2020-01-01T00:00:00Z")
    lab.hosted.change_pull(1, "opened", lab.commit())
    assert polled() == ["queued"]
    lab.hosted.say(1, "maintainer", "/kernwatch run")
    assert polled() == polled() == ["cancelled", "queued"]
    lab.hosted.change_pull(1, "closed", state="closed")
    assert polled() == ["cancelled", "cancelled"]
