import numpy as np
import pytest

from kernwatch.service.history.stored_comparison import STORED_NOTE
from kernwatch.service.throttle import Throttle
from tests.service.history.lab import BROKEN, unpaired
from tests.service.simulated import CPU


def test_stored_results_serve_until_the_paired_run_is_ordered(lab):
    lab.cases = [1, 2]
    tip = lab.commit(1000)
    lab.run(None, lab.first)
    lab.drift = 1.5
    lab.run(None, tip)

    def compare():
        answer = lab.call("GET", "/compare", base=lab.first[:8], head="main")
        rows = [(row["verdict"], row["change"], STORED_NOTE in row["notes"]) for row in answer["report"]["results"]]
        return answer["evidence"], rows

    drifted, same = ("inconclusive", pytest.approx(0.5), True), ("same", 0, False)
    assert compare() == ("stored", [drifted, drifted])
    lab.run(lab.first, tip, options={"cases": ["n=1"]})
    assert compare() == ("mixed", [same, drifted])

    job, again = (lab.call("POST", "/compare", {"base": lab.first, "head": head}) for head in (tip, "main"))
    assert job["id"] == again["id"] == lab.call("GET", "/compare", base=lab.first, head=tip)["pending_job_id"]
    lab.work()
    assert compare() == ("paired", [same, same])


def test_a_later_run_of_a_suite_hides_no_regression_of_a_benchmark(lab):
    lab.run(lab.first, tip := lab.commit(1500))
    lab.benchmark = "program"
    lab.worker = lab.live.worker(lab.measure, devices=[CPU.model_copy(update={"backend": "command"})])
    lab.run(lab.first, tip, options={"suite": {"command": "./bench", "format": "wall"}})
    results = lab.call("GET", "/compare", base=lab.first, head=tip)["report"]["results"]
    assert {row["benchmark"]: row["verdict"] for row in results} == {"program": "slower", "scale": "slower"}


def test_a_stored_verdict_must_stand_out_from_the_series_own_noise(lab):
    rng = np.random.default_rng(0)
    step = np.repeat([100.0, 110.0], 20)
    lab.store(unpaired(step * rng.normal(1, 0.002, 40), "quiet") + unpaired(step * rng.normal(1, 0.1, 40), "noisy"))
    lab.store(unpaired(step, "rate", unit="B/s", metric="throughput", higher_is_better=True))
    quiet, noisy, rate = lab.call("GET", "/compare", base="c0", head="c39")["report"]["results"]
    assert (quiet["verdict"], quiet["backend"], noisy["verdict"]) == ("slower", None, "inconclusive")
    assert quiet["interval"][0] < 0.1 < quiet["interval"][1]
    assert (rate["verdict"], rate["change"], rate["time_ns"]) == ("faster", pytest.approx(1 / 1.1 - 1), None)


def test_commits_with_no_results_and_unknown_commits(lab):
    tip = lab.commit(1000)
    assert "knows no commit" in lab.refusal("GET", "/compare", base=lab.first, head="0" * 40)
    assert lab.call("GET", "/compare", base=lab.first, head=tip)["evidence"] == "none"
    assert "knows no commit '--all'" in lab.refusal("GET", "/compare", base="--all", head=tip)


def test_a_branch_is_read_as_it_is_now_or_the_answer_says_why_not(live, lab, monkeypatch):
    def compare():
        answer = lab.call("GET", "/compare", base="main~1", head="main")
        return answer["report"]["head"]["sha"], answer["fetch_error"]

    monkeypatch.setattr(live.service, "readers_fetches", Throttle(2, "fetches"))
    for _ in range(2):
        tip = lab.commit(1000)
        assert compare() == (tip, None)
    lab.commit(1000)
    head, reason = compare()
    assert (head, "2 fetches a minute" in reason) == (tip, True)


def test_a_stored_failure_has_its_message_and_its_job(lab):
    tip = lab.commit(BROKEN)
    _, job = lab.run(None, lab.first), lab.run(None, tip)
    answer = lab.call("GET", "/compare", base=lab.first, head=tip)
    assert ([row["message"] for row in answer["report"]["results"]], answer["failure_job_ids"]) == (
        ["no such type"],
        [job],
    )
