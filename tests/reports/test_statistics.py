"""Seeded simulations of the stopping rule, and properties of its estimates."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import wilcoxon

from kernwatch.reports.samples import BlockEstimate, block_estimate, loads_differ, undisturbed_time
from kernwatch.reports.statistics import LOOKS, SequentialTest, _SignedRanks

PAIRS = 12
TICK = 40.0


def normal(rng, time):
    return time * np.exp(rng.normal(0, 0.01, PAIRS) + rng.normal(0, 0.003))


def heavy_tailed(rng, time):
    stalls = (rng.random(PAIRS) < 0.15) * rng.pareto(1.2, PAIRS)
    return time * np.exp(0.004 * rng.standard_t(2)) * (1 + stalls)


def two_state(rng, time):
    """Each load is lucky or unlucky as a whole, which is what fools a test on samples."""
    return time * rng.choice([1, 1.04]) * np.exp(rng.normal(0, 0.002, PAIRS))


def coarse(rng, time):
    return np.floor(normal(rng, time) / TICK + rng.random(PAIRS)) * TICK


NOISES = [normal, heavy_tailed, two_state, coarse]


def simulate(noise, change, rng, share, budget=48):
    test, tick = SequentialTest(0.01, share), TICK * (noise is coarse)
    for count in range(1, LOOKS[-1] + 1):
        block = block_estimate(noise(rng, 1010.0), noise(rng, 1010.0 * (1 + change)), tick)
        if estimate := test.add(block, out_of_time=count >= budget):
            return estimate
    raise AssertionError("the last look must decide")


@pytest.mark.parametrize("noise", NOISES)
def test_equal_kernels_are_not_flagged(noise):
    """At a share of 1/10 the rule promises under 0.5%."""
    rng = np.random.default_rng(1)
    verdicts = [simulate(noise, 0, rng, share=0.1).verdict for _ in range(400)]
    assert verdicts.count("slower") + verdicts.count("faster") <= 2


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("change", [0.01, -0.05])
def test_the_interval_holds_the_truth_wherever_sampling_stops(noise, change):
    rng = np.random.default_rng(2)
    intervals = [simulate(noise, change, rng, share=1 / 40).interval for _ in range(150)]
    assert np.mean([low <= change <= high for low, high in intervals]) >= 0.93


@pytest.mark.parametrize("noise", NOISES)
def test_three_percent_is_found(noise):
    rng = np.random.default_rng(3)
    verdicts = [simulate(noise, 0.03, rng, share=1 / 40, budget=128).verdict for _ in range(60)]
    assert verdicts.count("slower") >= 57


@pytest.mark.parametrize(("share", "factor"), [(0.75, 2), (0.25, 5)])
def test_a_kernel_that_is_slow_on_only_some_calls_is_slower(share, factor):
    rng, test = np.random.default_rng(6), SequentialTest(0.01, 1 / 40)
    slowed = np.where(np.arange(PAIRS) < share * PAIRS, factor, 1)
    while not (estimate := test.add(block_estimate(normal(rng, 1000), normal(rng, 1000) * slowed))):
        pass
    assert (estimate.verdict, estimate.uneven) == ("slower", True)
    assert estimate.change == pytest.approx(slowed.mean() - 1, rel=0.05)


def decide(blocks, share=1.0, budget=math.inf):
    test = SequentialTest(0.01, share)
    for count, block in enumerate(blocks, 1):
        if estimate := test.add(BlockEstimate(*[block(test) if callable(block) else block] * 2), count >= budget):
            return estimate, count
    raise AssertionError("no verdict")


@pytest.mark.parametrize("seen", [0, 0.004])
def test_a_change_that_the_second_process_does_not_see_is_not_flagged(seen):
    rng = np.random.default_rng(4)
    estimate, _ = decide([lambda test: rng.normal(seen if test.confirming else 0.05, 0.002)] * 256)
    assert estimate.verdict == "same"


@pytest.mark.parametrize(("share", "blocks"), [(1, 16), (1 / 40, 16), (1 / 3500, 22)])
def test_a_slow_kernel_is_flagged_past_its_budget_and_a_larger_report_needs_more(share, blocks):
    estimate, count = decide([0.5 + index / 1000 for index in range(256)], share, budget=1)
    assert (estimate.verdict, count) == ("slower", blocks)


def test_too_much_noise_is_inconclusive_and_says_what_could_be_seen():
    estimate, count = decide(np.random.default_rng(5).normal(0, 0.1, 256), budget=20)
    assert (estimate.verdict, count) == ("inconclusive", 20)
    assert 0.05 < estimate.detectable < 0.2


times = st.lists(st.tuples(st.floats(1, 1e9), st.floats(1, 1e9)), min_size=2, max_size=30)


@given(times)
def test_swapping_sides_negates_a_block_and_keeps_its_doubt(pairs):
    base, head = zip(*pairs, strict=True)
    quick, overall, doubt, weight = block_estimate(head, base)
    assert block_estimate(base, head) == pytest.approx([-quick, -overall, doubt, weight], abs=1e-9)


@given(st.integers(0, 2**32), st.integers(8, 30), st.sampled_from([0.01, 0.05]))
def test_the_interval_agrees_with_scipys_signed_rank_test(seed, count, alpha):
    rng = np.random.default_rng(seed)
    blocks, scales, change = rng.normal(0.5, 1, count), rng.uniform(0.2, 3, count), rng.normal(0.5, 0.7)
    low, high = _SignedRanks(blocks, scales).bounds(alpha)
    assert (not low <= change <= high) == (wilcoxon((blocks - change) / scales, method="exact").pvalue <= alpha)


@pytest.mark.parametrize("budget", [1, 9, 40, 200, 256])
def test_the_looks_spend_no_more_than_their_allowance(budget):
    """A change on the threshold stays a suspect, and so takes every look that there is."""
    rng, test, spent = np.random.default_rng(7), SequentialTest(0.01, 1e-30), []
    look = test._look
    test._look = lambda alpha: spent.append(alpha) or look(alpha)
    for count in itertools.count(1):
        if test.add(BlockEstimate(*[rng.normal(0.02, 0.02)] * 2), count >= budget):
            break
    assert 0.033 < sum(spent) <= 0.05 + 1e-12


def test_a_time_leaves_out_disturbed_samples_and_is_otherwise_the_median():
    assert undisturbed_time([100, 101, 102, 103, 104]) == 102
    assert undisturbed_time([100, 101, 102, 190, 200, 210, 220]) == 101


def test_a_disturbed_launch_costs_only_itself():
    assert block_estimate([100, 150, 100, 170], [160, 102, 140, 102]).quick == pytest.approx(math.log(1.02))


@pytest.mark.parametrize(("between", "differ"), [(0.0, False), (0.03, True)])
def test_loads_are_told_apart_from_scatter_within_them(between, differ):
    rng = np.random.default_rng(8)
    halves = 0.02 + rng.normal(0, between, (60, 1)) + rng.normal(0, 0.01, (60, 2))
    assert loads_differ(halves) == differ
