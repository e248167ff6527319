import shutil

import pytest

from kernwatch.service.history.bisections.steps import advance
from tests.repositories import Repository
from tests.service.history.lab import BROKEN, one_database, unpaired
from tests.service.simulated import CPU, GPU


@one_database
def test_an_alert_over_64_commits_is_bisected_by_itself(lab):
    lab.cases = [1, 2]
    line = [lab.first, *lab.commits([1000] * 36 + [1050] * 28)]
    lab.run(lab.first, line[64])
    (bisection,) = lab.items("/bisections")
    assert (bisection["state"], bisection["first_bad"], bisection["commits"]) == ("found", line[37], 64)
    assert [step["stage"] for step in bisection["steps"]] == ["probe"] * 6 + ["confirm"]
    assert (bisection["steps"][-1]["base"], bisection["steps"][-1]["verdict"]) == (line[36], "slower")
    assert len(lab.live.report(bisection["steps"][0]["job_id"]).results) == 1
    assert lab.alerts("base", "commit", "commits", "state") == [(line[36], line[37], 1, "open")] * 2
    told = [[reason["text"] for reason in one["why"]] for one in (bisection, *lab.items("/alerts"))]
    assert told == [["`scale`: it takes 1050 ns (1000 before)."]] * 3


def test_two_regressions_in_one_range_are_both_found(lab):
    line = [lab.first, *lab.commits([1000, 1100, 1100, 1100, 1100, 1210, 1210, 1210])]
    lab.run(lab.first, line[8])
    assert {bisection["first_bad"] for bisection in lab.items("/bisections")} == {line[2], line[6]}
    assert sorted(lab.alerts("commit", "commits")) == sorted([(line[2], 1), (line[6], 1)])


def request(lab, line):
    lab.run(None, lab.first)
    body = {"series_id": lab.items("/series")[0]["id"], "good": line[0], "bad": "main"}
    started, again = (lab.call("POST", "/bisections", body) for _ in range(2))
    assert started["id"] == again["id"]
    return started["id"]


@one_database
@pytest.mark.parametrize(
    ("times", "state", "ends"),
    [
        ([1000, 1000, BROKEN, BROKEN, 1000, 1100, 1100], "found", (5, 6)),
        ([1000, BROKEN, 1100], "ambiguous", (1, 3)),
        ([1000, 900, 900], "found", (1, 2)),
        ([1004, 1008, 1012, 1016], "unconfirmed", (3, 4)),
        ([1000, 1000], "unconfirmed", (0, 2)),
        ([1000, BROKEN, BROKEN], "found", (1, 2)),
    ],
    ids=["around-broken", "beside-broken", "improvement", "gradual", "no-change", "broken-end"],
)
def test_a_bisection_on_request(lab, times, state, ends):
    line = [lab.first, *lab.commits(times)]
    lab.call("PUT", "/branches/main", {"poll": False, "bisect": False})
    bisection_id = request(lab, line)
    lab.work()
    bisection = lab.call("GET", f"/bisections/{bisection_id}")
    assert (bisection["state"], bisection["last_good"], bisection["first_bad"]) == (state, *(line[at] for at in ends))


def test_a_bisection_orders_one_job_at_a_time_and_can_be_cancelled(lab):
    bisection_id = request(lab, [lab.first, *lab.commits([1000, 1100])])
    for _ in range(2):
        advance(lab.live.service, bisection_id)
    cancelled = lab.call("POST", f"/bisections/{bisection_id}/cancel")
    (step,) = cancelled["steps"]
    assert (cancelled["state"], lab.live.job(step["job_id"])["state"], lab.work()) == ("cancelled", "cancelled", [])


def test_what_cannot_be_bisected(lab):
    tip = lab.commit(1000)
    lab.run(None, tip)
    lab.store(unpaired([1]))
    measured, imported = (series["id"] for series in lab.items("/series"))
    backwards = {"good": tip, "bad": lab.first}
    assert "must come before" in lab.refusal("POST", "/bisections", {"series_id": measured, **backwards})
    assert "was imported" in lab.refusal("POST", "/bisections", {"series_id": imported, **backwards})
    assert "either alert_id" in lab.refusal("POST", "/bisections", backwards)


@one_database
def test_a_bisection_keeps_to_the_devices_of_its_branch(lab):
    lab.worker.leave()
    lab.worker = lab.live.worker(lab.measure, devices=[CPU, GPU])
    lab.follow(backends=["c"], max_commits=1)
    line = lab.commits([1000, 1100, 1100])
    lab.follow(backends=["c"], max_commits=1)
    assert [bisection["first_bad"] for bisection in lab.items("/bisections")] == [line[1]]
    assert [series["backend"] for series in lab.items("/series")] == ["c"]


@one_database
def test_a_bisection_keeps_to_the_devices_that_were_measured(lab):
    lab.worker.leave()
    lab.worker = lab.live.worker(lab.measure, devices=[CPU, GPU])
    line = lab.commits([1000, 1100, 1100])
    lab.run(lab.first, line[2], backends=["c"])
    assert [bisection["first_bad"] for bisection in lab.items("/bisections")] == [line[1]]
    assert [series["backend"] for series in lab.items("/series")] == ["c"]


@one_database
@pytest.mark.parametrize(("removed", "state"), [(True, "found"), (False, "failed")])
def test_an_unreachable_submodule_is_stepped_around_or_ends_the_bisection(lab, tmp_path, removed, state):
    library = Repository(tmp_path / "library")
    library.commit({"a.h": ""})
    lab.call("PATCH", "", {"submodules_from": [str(library.path)]})
    lab.call("PUT", "/branches/main", {"poll": False, "bisect": False})
    lab.commit(1000)
    lab.repository.add_submodule("../library", "scale/library")
    if removed:
        lab.repository.git("rm", "--quiet", "scale/library")
    line = lab.commits([1000, 1100])
    shutil.rmtree(library.path)
    bisection_id = request(lab, [lab.first])
    lab.work()
    bisection = lab.call("GET", f"/bisections/{bisection_id}")
    assert bisection["state"] == state
    assert (line[1][:10] if removed else "the submodule 'scale/library'") in bisection["message"]
