import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest
from sqlalchemy import select

from kernwatch.service.errors import RepositoryError
from kernwatch.service.history.branches.scheduling import plan, pushed, submit_orders
from kernwatch.service.history.branches.settings import BranchSettings
from kernwatch.service.history.job_results import job_finished
from kernwatch.service.history.polling import poll
from kernwatch.service.history.tables import Branch
from kernwatch.service.jobs.lifecycle import submit_job
from kernwatch.service.jobs.requests import JobRequest
from tests.service.history.lab import BROKEN, one_database
from tests.service.simulated import CPU


def column(points, name):
    return [point[name] for point in points]


def test_polling_measures_each_commit_against_the_one_before(lab):
    assert lab.follow() == [(None, lab.first)]
    line = [lab.first, *lab.commits([1000, 1100, 1100])]
    poll(lab.live.service)
    assert lab.work() == list(pairwise(line))
    poll(lab.live.service)
    assert lab.work() == []

    (series,) = lab.items("/series")
    assert (series["benchmark"], series["unit"], series["latest"]) == ("scale", "ns", 1100)
    assert (series["recent_change"], series["recent_verdict"]) == (pytest.approx(0.1), "slower")
    (alert,) = lab.items("/alerts")
    assert (alert["commit"], alert["base"], alert["subject"]) == (line[2], line[1], "Change 2")
    assert (alert["verdict"], alert["kind"], alert["state"]) == ("slower", "paired", "open")
    assert alert["change"] == pytest.approx(0.1)
    assert alert["interval"] == list(lab.live.report(alert["job_id"]).results[0].interval)


def test_a_push_is_measured_on_the_default_branch_and_not_on_others(lab):
    tip = lab.commit(1000)
    lab.repository.git("branch", "topic")
    project = lab.live.project_row(lab.name)
    pushed(lab.live.service, project, "topic")
    assert lab.work() == []
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: pushed(lab.live.service, project, "main"), range(3)))
    assert lab.work() == [(lab.first, tip)]


def test_order_is_by_first_parent_whatever_the_dates_and_the_arrival(lab, monkeypatch):
    line = [lab.first]
    for year, time_ns in ((2030, 1001), (2001, 1002)):
        monkeypatch.setenv("GIT_COMMITTER_DATE", f"{year}-01-01T00:00:00Z")
        line.append(lab.commit(time_ns))
    lab.repository.git("switch", "--quiet", "--create", "topic", lab.first)
    side = lab.commit(5000)
    lab.repository.git("switch", "--quiet", "main")
    lab.repository.git("merge", "--quiet", "--no-ff", "--no-edit", "topic")
    line.append(lab.repository.git("rev-parse", "HEAD"))
    lab.times[line[-1]], lab.workloads[line[-1]] = 1003, "w"

    for base, head in [(line[2], line[3]), (lab.first, side), (line[0], line[1]), (line[1], line[2])]:
        job_id = lab.run(base, head)
    job_finished(lab.live.service, job_id)
    assert column(lab.points(), "commit") == line
    assert column(lab.points(), "value") == [1000, 1001, 1002, 1003]
    assert lab.items("/alerts") == []


def test_pull_requests_and_untrusted_jobs_stay_out(lab):
    tip = lab.commit(2000)
    request = JobRequest(head=tip, base=lab.first)
    submit_job(lab.live.service, lab.live.project_row(lab.name), request, purpose="pull_request")
    lab.run(lab.first, tip, trusted=False)
    assert lab.items("/series") == lab.items("/alerts") == []


def test_a_force_push_drops_its_commits_and_measures_the_new_ones(lab):
    lab.follow()
    kept, dropped = lab.commits([1000, 1500])
    lab.follow()
    lab.repository.git("reset", "--quiet", "--hard", kept)
    assert lab.follow() == []
    assert lab.items("/series")[0]["latest"] == 1000

    new = lab.commit(1002)
    assert lab.follow() == [(kept, new)]
    assert column(lab.points(), "commit") == [lab.first, kept, new]
    assert lab.alerts("commit", "state") == [(dropped, "closed")]

    lab.repository.git("reset", "--quiet", "--hard", dropped)
    assert lab.follow() == []
    assert column(lab.points(), "commit") == [lab.first, kept, dropped]
    assert lab.alerts("commit", "state") == [(dropped, "open")]


def test_a_second_branch_shares_the_past_and_has_alerts_of_its_own(lab):
    lab.follow()
    fork = lab.commit(1200)
    lab.follow()
    lab.repository.git("switch", "--quiet", "--create", "release/1")
    tip = lab.commit(1500)
    lab.repository.git("switch", "--quiet", "main")
    assert lab.follow("release/1") == [(fork, tip)]
    assert column(lab.points(branch="release/1"), "value") == [1000, 1200, 1500]
    assert column(lab.points(), "value") == [1000, 1200]
    assert lab.alerts("commit", "branch") == [(fork, "main"), (tip, "release/1")]
    lab.call("DELETE", "/branches/release/1")
    assert column(lab.items("/branches"), "name") == ["main"]


def test_the_index_ignores_drift_and_marks_say_what_else_changed(lab):
    lab.follow()
    lab.drift = 1.3
    lab.commit(1000)
    lab.follow()
    lab.drift = 2
    lab.worker.leave()
    lab.worker = lab.live.worker(lab.measure, devices=[CPU.model_copy(update={"driver": "2.0"})])
    lab.commit(1000)
    lab.commit(4000, workload="larger")
    lab.follow()

    points = lab.points()
    assert column(points, "value") == [1000, 1300, 2000, 8000]
    assert column(points, "index") == pytest.approx([1, 1, 1, 1])
    assert points[2]["index_low"] < points[1]["index_low"] < 1 < points[1]["index_high"]
    assert (points[1]["low"], points[1]["high"]) == pytest.approx((1287, 1313))
    assert column(points, "marks") == [[], [], ["driver: 1.0 → 2.0"], ["workload changed"]]
    assert lab.items("/alerts") == []


@one_database
def test_twenty_commits_of_0_4_percent_raise_one_alert(lab):
    lab.follow()
    line = lab.commits([1000 * 1.004**step for step in range(1, 21)])
    runs = lab.follow()
    assert len(runs) == 22
    assert {(lab.first, line[9]), (lab.first, line[19])} <= set(runs)
    (alert,) = lab.items("/alerts")
    assert (alert["kind"], alert["verdict"], alert["commits"], alert["commit"]) == ("creep", "slower", 20, line[19])
    assert alert["change"] == pytest.approx(0.083, abs=0.001)


def test_a_regression_behind_a_broken_build_is_still_compared(lab):
    lab.follow(bisect=False)
    broken, fixed = lab.commits([BROKEN, 1300])
    assert lab.follow(bisect=False) == [(lab.first, broken), (broken, fixed), (lab.first, fixed)]
    assert [(point["status"], point["value"]) for point in lab.points()][1] == ("build_failed", None)
    assert lab.alerts("base", "commit", "commits") == [(lab.first, fixed, 2)]


@one_database
def test_a_backfill_passes_a_dead_submodule_and_measures_anew_once_the_projects_files_change(lab, tmp_path):
    git = lab.repository.git
    lab.commit(1000, {".gitmodules": f'[submodule "gone"]\npath = gone\nurl = {tmp_path}/gone\n'})
    git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},gone")
    git("commit", "--quiet", "--amend", "--no-edit")
    dead = git("rev-parse", "HEAD")
    lab.times[dead], lab.workloads[dead] = 1000, "w"
    later = lab.commits([1000, 1000])
    lab.call("POST", "/backfills", {"base": dead})
    assert tuple(later) in lab.work()

    lab.call("PATCH", "", {"submodules_from": [str(tmp_path)]})
    orders = [("chain", dead, later[0]), ("chain", *later)]
    with lab.live.service.database.read() as session:
        branch = session.scalar(select(Branch.id).where(Branch.project_id == lab.live.project_row(lab.name).id))
    with pytest.raises(RepositoryError, match="submodule 'gone'"):
        submit_orders(lab.live.service, branch, orders, None)
    assert lab.work() == [tuple(later)]


def test_a_backfill_measures_a_range_after_other_work(lab):
    line = [lab.first, *lab.commits([1000] * 5)]
    assert lab.call("POST", "/backfills", {"base": lab.first, "every": 2}) == {"count": 4}
    lab.live.settle()
    lab.live.submit(lab.name, line[1])
    spans = [(line[0], line[2]), (line[2], line[4]), (line[4], line[5]), (line[0], line[5])]
    assert lab.work() == [(None, line[1]), *spans]
    lab.call("POST", "/backfills", {"base": lab.first, "every": 2})
    assert lab.work() == []

    lab.call("POST", "/backfills", {"base": line[0], "head": line[1]})
    lab.live.settle()
    lab.live.api.post(f"/jobs/{lab.items('/jobs', state='queued')[0]['id']}/cancel").raise_for_status()
    lab.call("POST", "/backfills", {"base": line[0], "head": line[1]})
    assert lab.work() == [(line[0], line[1])]
    assert "older commit" in lab.refusal("POST", "/backfills", {"base": line[3], "head": line[1]})
    assert "no branch 'nope'" in lab.refusal("PUT", "/branches/nope", {})


def test_a_renamed_benchmark_keeps_its_history(lab):
    one, two, three = lab.commits([1000, 1200, 1200])
    lab.run(lab.first, one)
    (before,) = lab.items("/series")
    lab.benchmark = "double"
    lab.run(one, two)
    assert lab.call("POST", "/renames", {"old": "scale", "new": "double"}) == {"count": 1}
    lab.benchmark = "scale"
    lab.run(two, three)
    assert [(series["id"], series["benchmark"]) for series in lab.items("/series")] == [(before["id"], "double")]
    assert column(lab.points(), "value") == [1000, 1000, 1200, 1200]
    assert lab.alerts("benchmark", "commit") == [("double", two)]
    assert "no series" in lab.refusal("POST", "/renames", {"old": "typo", "new": "double"})


def test_thousands_of_commits_at_once_are_sampled_and_survive_a_rewrite(lab):
    def grow(count, start):
        commit = "commit refs/heads/main\ncommitter t <t@example.invalid> 1700000000 +0000\ndata 2\nx\n"
        stream = f"reset refs/heads/main\nfrom {start}\n" + commit * count
        subprocess.run(["git", "fast-import", "--quiet", "--force"], input=stream, text=True, cwd=lab.repository.path)
        line = lab.repository.git("rev-list", "--reverse", "main").split()
        lab.times |= dict.fromkeys(line, 1000)
        lab.workloads |= dict.fromkeys(line, "w")
        return line

    lab.follow()
    line = grow(2400, lab.first)
    assert lab.follow(max_commits=2) == [(line[0], line[1200]), (line[1200], line[2400])]
    lab.repository.git("branch", "release", line[1500])
    lab.follow("release", poll=False)
    assert column(lab.points(branch="release"), "commit") == [line[0], line[1200]]

    lab.repository.git("reset", "--quiet", "--hard", line[1300])
    line = grow(300, lab.commit(1000))
    assert lab.follow(max_commits=1) == [(line[1200], line[-1])]
    assert column(lab.points(), "commit") == [line[0], line[1200], line[-1]]


def test_the_pin_moves_on_unless_it_was_chosen():
    line = [str(at) for at in range(121)]

    def pins(settings):
        return [(base, head) for role, base, head in plan(line, "0", 0, settings)[0] if role == "pin"][-3:]

    assert pins(BranchSettings()) == [("0", "100"), ("100", "110"), ("100", "120")]
    assert pins(BranchSettings(pinned="0")) == [("0", "100"), ("0", "110"), ("0", "120")]
    assert pins(BranchSettings(pin_every=0)) == []


def test_the_pin_moves_past_a_new_workload(lab):
    lab.follow(pin_every=2)
    line = [lab.commit(1000, workload="larger") for _ in range(2)]
    lab.follow(pin_every=2)
    assert lab.items("/branches")[0]["pin"] == line[1]
    assert column(lab.points(), "marks") == [[], ["workload changed"], []]
    lab.follow(pinned="main~1")
    assert lab.items("/branches")[0]["pin"] == line[0]


def test_a_misspelt_option_of_a_branch_is_refused(lab):
    answer = lab.live.api.put(f"/projects/{lab.name}/branches/main", json={"options": {"treshold": 5}})
    assert (answer.status_code, "'treshold'" in answer.text) == (422, True)
