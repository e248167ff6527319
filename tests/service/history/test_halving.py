import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernwatch.reports.models import Result
from kernwatch.service.history.bisections.halving import Probe, bounds, judge, next_head


def search(size, culprit, broken=()):
    probes = []
    while (head := next_head(size, probes)) is not None:
        outcome = "skipped" if head in broken else "bad" if head >= culprit else "good"
        probes.append(Probe(head, outcome))
    return bounds(size, probes), len(probes)


def test_any_of_64_commits_is_found_in_six_runs():
    for culprit in range(1, 65):
        assert search(65, culprit) == ((culprit - 1, culprit), 6)


@given(st.integers(2, 80), st.data())
def test_the_bounds_are_the_nearest_commits_that_build(size, data):
    culprit = data.draw(st.integers(1, size - 1))
    broken = data.draw(st.sets(st.integers(1, size - 1))) - {size - 1}
    (good, bad), runs = search(size, culprit, broken)
    assert good == max(at for at in range(culprit) if at not in broken)
    assert bad == min(at for at in range(culprit, size) if at not in broken)
    assert runs <= math.ceil(math.log2(size)) + 3 * len(broken)


def test_a_run_of_broken_commits_is_not_walked_one_by_one():
    found, runs = search(65, 55, broken=range(20, 40))
    assert found == (54, 55)
    assert runs <= 9


@pytest.mark.parametrize(
    ("verdict", "change", "interval", "outcomes"),
    [
        ("slower", 0.048, (0.04, 0.056), ("bad", "bad")),
        ("slower", 0.012, (0.011, 0.013), ("good", "good")),
        ("faster", -0.05, (-0.06, -0.04), ("good", "good")),
        ("same", 0.0, None, ("good", "good")),
        ("inconclusive", 0.005, (-0.01, 0.02), ("good", "good")),
        ("inconclusive", 0.04, (-0.01, 0.09), ("unclear", "bad")),
        ("inconclusive", 0.01, (-0.04, 0.06), ("unclear", "good")),
        ("workload_changed", 0.05, None, ("skipped", "skipped")),
        (None, None, None, ("skipped", "skipped")),
    ],
)
def test_judging_a_comparison_against_a_five_percent_regression(verdict, change, interval, outcomes):
    key = {"benchmark": "b", "case": {}, "variant": {}, "backend": "c", "device": "d"}
    result = Result(**key, status="ok", verdict=verdict, change=change, interval=interval)
    assert tuple(judge(result, 0.05, last_try=last) for last in (False, True)) == outcomes
