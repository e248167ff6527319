import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernwatch.service.history.alerts.detection import Finding, paired_findings, undone, unpaired_findings
from kernwatch.service.history.series.index import PairedChange


def link(base, head, change, sigma=0.001, job_id=None):
    shift = math.log1p(change)
    flagged = abs(change) > 0.01 and abs(shift) > 4 * sigma
    verdict = ("slower" if change > 0 else "faster") if flagged else "same" if sigma < 0.003 else "inconclusive"
    return PairedChange(base, head, shift, sigma**2, verdict, 0.01, job_id)


def chain(changes):
    return [link(at, at + 1, change) for at, change in enumerate(changes)]


def summary(findings):
    return [(finding.kind, finding.base, finding.head, round(math.expm1(finding.shift), 3)) for finding in findings]


def test_a_step_is_blamed_once_on_the_shortest_link():
    links = [*chain([0, 0, 0.05, 0, 0]), link(0, 5, 0.046), link(1, 4, 0.055)]
    assert summary(paired_findings(links)) == [("paired", 2, 3, 0.05)]


def test_a_change_over_unmeasured_commits_narrows_as_they_are_measured():
    links = [link(0, 64, 0.05)]
    assert summary(paired_findings(links)) == [("paired", 0, 64, 0.05)]
    links += [link(0, 32, 0), link(32, 60, 0, sigma=0.05)]
    assert summary(paired_findings(links)) == [("paired", 32, 64, 0.05)]
    links += [link(32, 48, 0.05)]
    assert summary(paired_findings(links)) == [("paired", 32, 48, 0.05)]


def test_a_second_regression_in_a_bisected_range_stays_on_record():
    found = paired_findings([link(0, 64, 0.21), link(9, 10, 0.1)])
    assert summary(found) == [("paired", 9, 10, 0.1), ("paired", 0, 64, 0.1)]


def test_creep_is_not_blamed_on_the_one_commit_that_was_not_measured():
    found = paired_findings([*chain([0.004] * 19), link(0, 20, 1.004**20 - 1)])
    assert [finding.head - finding.base > 10 for finding in found] == [True]


CREEP = [*chain([0.004] * 20), link(0, 10, 1.004**10 - 1), link(0, 20, 1.004**20 - 1)]


def test_twenty_small_changes_are_one_creep():
    assert summary(paired_findings(CREEP)) == [("creep", 0, 20, 0.083)]


def test_only_further_creep_is_reported_after_a_dismissal():
    assert summary(paired_findings(CREEP, settled={10})) == [("creep", 0, 10, 0.041), ("creep", 10, 20, 0.041)]


def test_commits_that_clearly_had_no_part_are_not_blamed():
    quiet = [link(at, at + 1, 0, sigma=1e-6) for at in range(10)]
    unclear = [*quiet[:4], link(4, 5, 0.8, sigma=0.3), *quiet[5:], link(0, 10, 0.85)]
    assert summary(paired_findings(unclear)) == [("paired", 4, 5, 0.85)]
    gradual = [*quiet[:2], *chain([0.008] * 6)[2:], *quiet[6:], link(0, 10, 0.032)]
    assert summary(paired_findings(gradual)) == [("creep", 2, 6, 0.032)]


@given(
    st.lists(st.tuples(st.integers(0, 8), st.integers(1, 8), st.sampled_from([0, 0.006, 0.05, -0.05, 1])), max_size=25)
)
def test_any_mix_of_runs_gives_ordered_findings_within_the_runs(runs):
    links = [
        link(base, base + span, change, 0.001 if at % 4 else 0.1, at) for at, (base, span, change) in enumerate(runs)
    ]
    found = paired_findings(links)
    assert [finding.head for finding in found] == sorted(finding.head for finding in found)
    for finding in found:
        assert links[finding.job_id].base <= finding.base < finding.head <= links[finding.job_id].head
        assert finding.variance > 0


def test_a_large_step_that_measures_larger_the_second_time_is_no_creep():
    assert summary(paired_findings([*chain([0, 1.94, 0]), link(0, 3, 3.2)])) == [("paired", 1, 2, 1.94)]


def test_creep_is_not_hidden_by_an_improvement():
    links = [*chain([-0.1] + [0.004] * 19), link(0, 20, 0.9 * 1.004**19 - 1)]
    assert summary(paired_findings(links)) == [("paired", 0, 1, -0.1), ("creep", 0, 20, 0.079)]


def test_a_rerun_that_reaches_a_verdict_replaces_the_first():
    first = link(0, 1, 0.05, job_id=1)
    assert paired_findings([first, link(0, 1, 0, job_id=2)]) == []
    assert len(paired_findings([first, link(0, 1, 0.01, sigma=0.05, job_id=2)])) == 1


def test_noise_around_real_steps_raises_no_creep():
    rng = np.random.default_rng(0)
    for _ in range(100):
        truth = np.zeros(61)
        truth[rng.integers(1, 61) :] = 0.05
        pairs = [(at, at + 1) for at in range(60)] + [(0, head) for head in range(10, 61, 10)]
        links = [link(a, b, math.expm1(truth[b] - truth[a] + rng.normal(0, 0.002)), 0.002) for a, b in pairs]
        assert [finding.kind for finding in paired_findings(links)] == ["paired"]


def test_an_unpaired_step_is_found_and_a_spike_is_not():
    values = 100 + np.random.default_rng(0).normal(0, 0.5, 80)
    values[20] *= 2
    values[50:] *= 1.2
    (found,) = unpaired_findings(range(0, 800, 10), values.tolist())
    assert (found.base, found.head) == (490, 500)
    assert math.expm1(found.shift) == pytest.approx(0.2, abs=0.01)


@pytest.mark.parametrize(
    ("ratios", "higher_is_better", "ended"),
    [
        ([1.1], False, {}),
        ([1.1, 1 / 1.1], False, {0: 1, 1: 1}),
        ([1.1, 1 / 1.05], False, {}),
        ([1.1, 1 / 1.05, 1.05 / 1.1], False, {0: 2, 2: 2}),
        ([1.1, 0.5], False, {0: 1}),
        ([0.9, 1 / 0.9], False, {0: 1}),
        ([0.9, 1 / 0.9], True, {0: 1, 1: 1}),
    ],
)
def test_what_ends_a_finding(ratios, higher_is_better, ended):
    findings = [Finding("paired", at, at + 1, math.log(ratio), 1e-6, 0.01) for at, ratio in enumerate(ratios)]
    assert undone(findings, higher_is_better) == ended
