import pytest

from kernwatch.service.history.alerts import updating
from kernwatch.service.history.alerts.groups import list_groups
from kernwatch.service.history.alerts.views import Filter
from kernwatch.service.history.tables import Failure
from tests.service.history.lab import BROKEN, REMOVED, one_database


def failures(lab, *fields, **params):
    return [tuple(failure[field] for field in fields) for failure in lab.items("/failures", **params)[::-1]]


def test_a_kernel_that_starts_failing_is_reported_once_until_it_works_again(lab):
    lab.follow()
    good, broken, _ = lab.commits([1000, BROKEN, BROKEN])
    lab.follow()
    assert failures(lab, "base", "commit", "commits", "status", "message", "state") == [
        (good, broken, 1, "build_failed", "no such type", "open")
    ]
    assert lab.items("/alerts") == []
    assert lab.call("PATCH", "/failures", {"state": "acknowledged", "note": "On it"}, group=broken[:8]) == {"count": 1}

    fixed, again = lab.commits([1000, BROKEN])
    lab.follow()
    assert failures(lab, "commit", "state", "closed_by", "note") == [
        (broken, "closed", fixed, "On it"),
        (again, "open", None, None),
    ]
    (latest,) = lab.items("/failures", state="open")
    assert lab.call("PATCH", f"/failures/{latest['id']}", {"state": "dismissed"})["state"] == "dismissed"
    elsewhere = f"/projects/{lab.live.project()}/failures/{latest['id']}"
    assert lab.live.api.patch(elsewhere, json={"state": "open"}).status_code == 404


@one_database
def test_a_failure_moves_to_its_first_commit_and_a_rerun_that_works_closes_it(lab):
    good, first, last = lab.commits([1000, BROKEN, BROKEN])
    lab.run(lab.first, last)
    ((failure_id, *span),) = failures(lab, "id", "base", "commit", "commits")
    assert span == [lab.first, last, 3]
    lab.run(good, first)
    assert failures(lab, "id", "base", "commit", "commits") == [(failure_id, good, first, 1)]
    lab.times[first] = lab.times[last] = 1000
    lab.run(first, last)
    assert failures(lab, "state", "closed_by") == [("closed", last)]
    lab.run(good, first)
    assert failures(lab, "state", "closed_by") == [("closed", None)]


@one_database
def test_a_failure_ends_with_its_commit_or_with_its_kernel(lab):
    lab.follow()
    broken = lab.commit(BROKEN)
    lab.follow()
    for tip, state in ((lab.first, "closed"), (broken, "open")):
        lab.repository.git("reset", "--quiet", "--hard", tip)
        lab.follow()
        assert failures(lab, "commit", "state") == [(broken, state)]
    gone = lab.commit(REMOVED)
    lab.follow()
    assert failures(lab, "state", "closed_by") == [("closed", gone)]
    assert [point["status"] for point in lab.points()] == ["ok", "build_failed", "removed"]
    assert lab.call("GET", "/compare", base=lab.first, head=gone)["report"]["results"][0]["status"] is None


@one_database
def test_a_kernel_that_never_worked_is_reported_too(lab):
    lab.times[lab.first] = BROKEN
    lab.follow()
    assert failures(lab, "base", "commit", "state") == [(None, lab.first, "open")]


@one_database
def test_a_force_push_ends_the_failure_of_a_kernel_that_never_worked(lab):
    lab.follow()
    lab.cases = [2048]
    broken = lab.commit(BROKEN)
    lab.times[lab.first] = BROKEN
    lab.follow()
    assert failures(lab, "commit", "state") == [(broken, "open")]
    lab.repository.git("reset", "--quiet", "--hard", lab.first)
    lab.follow()
    assert failures(lab, "commit", "state") == [(broken, "closed")]


@pytest.fixture
def small_windows(monkeypatch):
    monkeypatch.setattr(updating, "MARGIN", 2)
    monkeypatch.setattr(updating, "TIP_MARGIN", 2)


@one_database
def test_a_failure_that_outlasts_the_window_stays_one(lab, small_windows):
    lab.follow(pin_every=0)
    line = lab.commits([BROKEN] * 6)
    lab.follow(pin_every=0)
    lab.run(lab.first, line[0])
    assert failures(lab, "commit", "state") == [(line[0], "open")]
    fixed = lab.commit(1000)
    lab.follow(pin_every=0)
    lab.run(lab.first, line[0])
    assert failures(lab, "commit", "closed_by") == [(line[0], fixed)]


def test_failures_are_counted_by_commit_and_end_within_a_range(lab):
    lab.cases = [1, 2, 3]
    line = lab.commits([BROKEN, 1000, 1000])
    lab.run(lab.first, line[0])
    lab.run(line[0], line[2])
    project_id, first = lab.live.project_row(lab.name).id, slice(0, 2)
    with lab.live.service.database.read() as session:
        (group,) = list_groups(session, project_id, Failure, Filter(), worst_first=True, groups=first, rows=first).items
    assert (group.total, group.standing) == (3, 0)
    assert [(each.closed_after, each.closed_by, each.closed_commits) for each in group.shown] == [
        (line[0], line[2], 2)
    ] * 2
