from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sqlalchemy import func, select, update

from kernwatch.service.history import imported_results
from kernwatch.service.history.imported_results import Measurement
from kernwatch.service.history.polling import poll
from kernwatch.service.history.tables import ImportedSamples, Series
from kernwatch.service.store.tables import now
from tests.service.history.lab import unpaired


def noisy(*levels, seed=0):
    """From (level, count) pairs."""
    truth = np.concatenate([np.full(count, float(level)) for level, count in levels])
    return truth * np.random.default_rng(seed).normal(1, 0.005, len(truth))


@pytest.fixture
def lab(lab):
    lab.name = lab.live.project()
    return lab


def test_storing_twice_adds_nothing_and_a_rerun_joins_the_median(lab):
    assert (lab.store(unpaired([10, 11])).new, lab.store(unpaired([10, 11])).duplicates) == (2, 2)
    assert lab.store(unpaired([13], start=1) + unpaired([90], start=1)).new == 2
    assert [(point["value"], point["index"]) for point in lab.points()] == [(10, None), (13, None)]


def test_commits_unknown_to_git_go_by_timestamp_then_arrival(lab):
    stamps = {"late": 300, "tie-z": 200, "tie-a": 200, "early": 100}
    lab.store(Measurement("copy", commit, stamp, "ns", timestamp=stamp) for commit, stamp in stamps.items())
    assert [point["commit"] for point in lab.points()] == ["early", "tie-z", "tie-a", "late"]
    assert lab.items("/series")[0]["latest"] == 300


def test_git_places_the_commits_it_knows_even_after_their_import(lab):
    second, third = lab.commits([1, 1])
    lab.repository.git("switch", "--quiet", "--create", "topic")
    aside = lab.commit(1)
    lab.repository.git("switch", "--quiet", "main")
    lab.store([Measurement("copy", third, 3, "ns", timestamp=1), Measurement("copy", lab.first, 1, "ns", timestamp=2)])
    lab.call("PATCH", "", {"repository": str(lab.repository.path)})
    stored = lab.store([Measurement("copy", second[:8], 2, "ns"), Measurement("copy", "topic", 9, "ns")])
    assert stored.off_branch == [aside]
    assert [(point["commit"], point["value"]) for point in lab.points()] == [(lab.first, 1), (second, 2), (third, 3)]
    assert lab.items("/series")[0]["latest"] == 3


def test_a_step_is_an_alert_and_a_spike_is_not(lab):
    values = noisy((100, 40), (120, 30))
    values[15] = 300
    lab.store(unpaired(values) + unpaired(values, "rate", unit="B/s", metric="throughput", higher_is_better=True))
    assert lab.alerts("benchmark", "commit", "verdict", "kind", "group") == [
        ("copy", "c40", "slower", "unpaired", "c40"),
        ("rate", "c40", "faster", "unpaired", "c40"),
    ]
    assert lab.alerts("change") == [(pytest.approx(0.2, abs=0.01),)] * 2
    lab.store(unpaired(values, "rate", unit="B/s", metric="throughput"))
    assert lab.alerts("verdict") == [("slower",), ("slower",)]


def test_a_new_driver_is_not_blamed_on_a_commit(lab):
    lab.store(unpaired(noisy((100, 30)), driver="1") + unpaired(noisy((150, 30)), start=30, driver="2"))
    assert lab.items("/alerts") == []
    assert lab.points()[30]["marks"] == ["driver: 1 → 2"]


def test_an_alert_stays_one_alert_while_the_window_slides_and_closes_long_after(lab):
    rows = unpaired(noisy((100, 50), (110, 450), (100, 20)))
    for start, end in zip([0, *range(51, 57), *range(60, 500, 55)], [*range(51, 57), *range(60, 501, 55)], strict=True):
        lab.store(rows[start:end])
    (alert,) = lab.items("/alerts")
    assert (alert["commit"], alert["state"]) == ("c50", "open")
    lab.store(rows[500:])
    assert lab.alerts("commit", "state", "closed_by") == [("c50", "closed", "c500"), ("c500", "closed", "c500")]
    assert lab.items("/alerts")[-1]["id"] == alert["id"]


def test_older_data_arriving_later_gives_the_same_alerts(lab):
    rows = unpaired(noisy((100, 100), (130, 500)))
    lab.store(rows[100:])
    lab.store(rows[:100])
    assert lab.alerts("commit") == [("c100",)]
    assert lab.items("/series")[0]["commit"] == "c599"


def test_imports_at_the_same_time_lose_nothing(lab, monkeypatch):
    monkeypatch.setattr(imported_results, "BATCH", 10)
    rows = unpaired(noisy((100, 40), (150, 40)))
    with ThreadPoolExecutor() as pool:
        stored = list(pool.map(lab.store, [rows[::2], rows[1::2], rows[::-1]]))
    assert sum(each.new for each in stored) == len(lab.points()) == 80
    assert lab.alerts("commit") == [("c40",)]


def test_alerts_catch_up_after_an_import_that_died(lab, monkeypatch):
    def dying():
        yield from unpaired(noisy((100, 20), (150, 20)))
        raise OSError

    monkeypatch.setattr(imported_results, "BATCH", 10)
    with pytest.raises(OSError):
        lab.store(dying())
    with lab.live.service.database.write() as session:
        session.execute(update(Series).where(Series.stale_at.is_not(None)).values(stale_at=now(-3600)))
    poll(lab.live.service)
    assert lab.alerts("commit") == [("c20",)]


def test_extreme_values_break_nothing(lab):
    for name, (before, after) in {"huge": (1e-300, 1e300), "zero": (0, 5), "negative": (-5, -9)}.items():
        lab.store(unpaired([before] * 20 + [after] * 20, name))
    assert [series["latest"] for series in lab.items("/series")] == [1e300, 5, -9]
    assert lab.alerts("benchmark", "commit", "verdict") == [
        ("huge", "c20", "slower"),
        ("zero", "c20", "slower"),
        ("negative", "c20", "faster"),
    ]
    assert len(lab.call("GET", "/compare", base="c0", head="c39")["report"]["results"]) == 3


def test_lists_are_paged_and_searched(lab):
    lab.store(row for n in range(1, 6) for row in unpaired(noisy((10, 12), (10 + n, 12)), case={"n": n, "op": "a_b"}))

    def walk(path, **params):
        pages = [lab.call("GET", path, **params)]
        while pages[-1]["next"]:
            pages.append(lab.call("GET", path, cursor=pages[-1]["next"], **params))
        return [page["items"] for page in pages]

    assert [[series["case"]["n"] for series in page] for page in walk("/series", limit=3)] == [[1, 2, 3], [4, 5]]
    assert [alert["case"]["n"] for page in walk("/alerts", limit=2, order="worst") for alert in page] == [5, 4, 3, 2, 1]
    pages = walk(f"/series/{lab.items('/series')[0]['id']}/points", limit=10)
    assert [point["commit"] for page in pages[::-1] for point in page] == [f"c{at}" for at in range(24)]
    assert [series["case"]["n"] for series in lab.items("/series", search="COPY n=4,op=a_b")] == [4]
    assert lab.items("/series", search="%") == lab.items("/series", benchmark="cop") == []
    assert "cursor" in lab.refusal("GET", "/alerts", order="worst", cursor="x")


def test_pruning_deletes_old_samples_and_keeps_summaries(lab):
    def samples():
        with lab.live.service.database.read() as session:
            mine = select(func.count()).select_from(ImportedSamples).join(Series)
            return session.scalar(mine.where(Series.project_id == lab.live.project_row(lab.name).id))

    lab.call("PATCH", "", {"repository": str(lab.repository.path)})
    rows = unpaired([3], samples=[1, 2, 3, 4, 5])
    lab.store(rows)
    job_id = lab.run(None, lab.first)
    before = lab.items("/series"), lab.points()
    assert (before[1][0]["low"], before[1][0]["high"]) == (2, 4)
    assert lab.call("POST", "/prune", {"older_than_days": 1}) == {"count": 0}
    assert samples() == 1
    assert lab.live.report(job_id).results[0].samples_ns

    assert lab.call("POST", "/prune", {"older_than_days": 0}) == {"count": 2}
    lab.store(rows)
    (result,) = lab.live.report(job_id).results
    assert (samples(), result.samples_ns, result.time_ns) == (0, [], 1000)
    assert (lab.items("/series"), lab.points()) == before
