import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.steps import NOISES, simulate
from kernwatch.reports.steps import MARGIN, WINDOW, find_steps, hop_size


def noisy(*runs, seed=0):
    levels = np.concatenate([np.full(count, float(level)) for level, count in runs])
    return levels * np.random.default_rng(seed).normal(1, 0.005, len(levels))


def indices(values):
    return [step.index for step in find_steps(values)]


def test_a_step_has_its_place_and_levels():
    (step,) = find_steps(noisy((100, 40), (110, 30)))
    assert step.index == 40
    assert (step.before, step.after) == pytest.approx((100, 110), rel=0.005)
    assert step.change == pytest.approx(0.1, abs=0.005)


@pytest.mark.parametrize("length", [1, 2])
@pytest.mark.parametrize("following", [0, 1, 30])
def test_a_spike_is_no_step(length, following):
    assert [indices(noisy((100, 50), (300, length), (100, following), seed=seed)) for seed in range(20)] == [[]] * 20


def test_three_points_make_a_level_even_after_an_old_spike():
    assert indices(noisy((100, 30), (300, 1), (100, 49), (110, 3))) == [80]


@pytest.mark.parametrize(("before", "after"), [(5, 5), (7, 7), (10, 3), (20, 4)])
def test_a_short_history_is_enough_for_a_clear_step(before, after):
    assert [indices(noisy((100, before), (120, after), seed=seed)) for seed in range(20)] == [[before]] * 20


def test_a_reverted_change_is_two_steps():
    assert indices(noisy((100, 70), (110, 6), (100, 70))) == [70, 76]


@pytest.mark.parametrize(
    ("first", "places"), [([201], (12, 12)), ([220, 219], (12, 12)), ([5000], (12, 13)), ([141], (12, 13))]
)
def test_the_range_holds_a_step_whose_first_points_are_off_the_new_level(first, places):
    (step,) = find_steps([100] * 12 + first + [200] * 11)
    assert (step.earliest, step.latest) == places


@pytest.mark.parametrize("gap", [1.06, 1.3, 40])
def test_hops_between_two_levels_are_no_steps_and_hide_none(gap):
    found, flat = [], []
    for seed in range(20):
        hops = np.where(np.random.default_rng(seed + 99).random(120) < 0.4, gap, 1)
        steps = find_steps(noisy((100, 70), (104, 50), seed=seed) * hops)
        found.append([(step.earliest <= 70 <= step.latest, round(step.change, 2)) for step in steps])
        flat += find_steps(values := noisy((100, 120), seed=seed) * hops)
        assert hop_size(values) == pytest.approx(gap - 1, rel=0.1)
    assert (flat, found.count([(True, 0.04)]) >= 19) == ([], True)


def test_a_step_of_one_level_alone_is_found():
    upper = np.random.default_rng(1).random(150) < 0.7
    (step,) = find_steps(np.where(upper, noisy((300, 150)), noisy((100, 75), (110, 75))))
    assert (step.earliest <= 75 <= step.latest, step.change) == (True, pytest.approx(0.1, abs=0.01))


def test_noise_a_revert_and_a_coarse_timer_are_not_hops():
    wave = np.round(50 + 2 * np.sin(np.arange(150) / 4))
    assert [hop_size(values) for values in (noisy((100, 150)), noisy((100, 50), (120, 9), (100, 50)), wave)] == [
        None
    ] * 3


def test_noiseless_counts_and_zero():
    steps = find_steps([0] * 20 + [8] * 20 + [-4] * 20)
    assert [(step.index, step.before, step.after) for step in steps] == [(20, 0, 8), (40, 8, -4)]
    assert steps[0].change == 1


def test_a_step_under_the_threshold_is_dropped():
    values = [1000] * 20 + [1005] * 20
    assert find_steps(values) == []
    assert len(find_steps(values, threshold=0.001)) == 1


@pytest.mark.parametrize("offset", range(-4, 5))
def test_a_step_where_windows_meet_is_found_once(offset):
    place = WINDOW - MARGIN + offset
    assert indices(noisy((100, place), (110, 400))) == [place]


def test_a_long_series_keeps_all_its_steps():
    runs = [(100 + 10 * (number % 3), 199) for number in range(100)]
    assert indices(noisy(*runs)) == list(range(199, 19_900, 199))


@pytest.mark.parametrize("kind", NOISES)
def test_every_kind_of_noise(kind):
    rng = np.random.default_rng(7)
    assert sum(bool(find_steps(simulate(rng, NOISES[kind], 0)[0])) for _ in range(50)) <= 5
    stepped = [simulate(rng, NOISES[kind], 1) for _ in range(50)]
    assert sum(any(abs(index - place) <= 3 for index in indices(values)) for values, (place,) in stepped) >= 35


@pytest.mark.filterwarnings("error")
@given(st.lists(st.tuples(st.floats(-1e100, 1e100), st.integers(1, 90)), max_size=8))
def test_any_finite_series_gives_ordered_steps_inside_it(runs):
    values = [level for level, count in runs for _ in range(count)]
    found = indices(values)
    assert found == sorted(set(found))
    assert all(3 <= index <= len(values) - 3 for index in found)


@given(st.integers(0, 1000), st.sampled_from([1e-9, 1e6]))
def test_the_unit_does_not_matter(seed, scale):
    values = noisy((100, 30), (104, 30), seed=seed)
    assert indices(values * scale) == indices(values)
