import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernwatch.service.history.series.index import PairedChange, fit, interval_of, variance_of


def link(base, head, shift, sigma=0.002):
    return PairedChange(base, head, shift, sigma**2, "same", 0.01)


@given(st.integers(0, 10**6), st.integers(2, 14), st.integers(0, 4))
def test_fit_is_the_weighted_least_squares_solution(seed, size, hidden):
    rng = np.random.default_rng(seed)
    pairs = [(head - 1, head) for head in range(1, size)]
    pairs += [sorted(rng.choice(size, 2, replace=False).tolist()) for _ in range(rng.integers(0, 8))]
    pairs += [(-1 - base, int(rng.integers(size))) for base in range(hidden) for _ in range(2)]
    links = [link(base, head, rng.normal(0, 0.05), rng.uniform(0.001, 0.02)) for base, head in pairs]

    design = np.zeros((len(links), size + hidden))
    for row, one in enumerate(links):
        design[row, one.head], design[row, one.base] = 1, -1
    weights = np.diag([1 / one.variance for one in links])
    design = design[:, 1:]
    covariance = np.linalg.inv(design.T @ weights @ design)
    levels = covariance @ design.T @ weights @ [one.shift for one in links]

    fitted = np.array(fit(range(size), links))
    assert fitted[0].tolist() == [0, 0]
    assert fitted[1:, 0] == pytest.approx(levels[: size - 1], abs=1e-9)
    assert fitted[1:, 1] == pytest.approx(np.diag(covariance)[: size - 1])


def test_the_pinned_commit_corrects_a_biased_chain_without_a_jump():
    chain = [link(head - 1, head, 0.003) for head in range(1, 21)]
    alone, anchored = (np.array(fit(range(21), links)) for links in (chain, [*chain, link(0, 20, 0)]))
    assert alone[20, 0] == pytest.approx(0.06)
    assert abs(anchored[20, 0]) < 0.003
    assert np.abs(np.diff(anchored[:, 0])).max() < 0.001
    assert anchored[20, 1] < alone[20, 1] / 15


def test_the_band_covers_the_truth_95_times_in_100():
    rng = np.random.default_rng(1)
    covered = 0
    for _ in range(400):
        pairs = [(head - 1, head) for head in range(1, 26)] + [(0, 10), (0, 20)]
        low, high = interval_of(*fit(range(26), [link(*pair, rng.normal(0, 0.002)) for pair in pairs])[15])
        covered += low <= 0 <= high
    assert 0.92 <= covered / 400 <= 0.98


def test_a_point_that_nothing_ties_carries_the_level_on():
    levels = [level for level, _ in fit([0, 1, 2, 3], [link(0, 1, 0.1), link(2, 3, 0.2)])]
    assert levels == pytest.approx([0, 0.1, 0.1, 0.3])


def test_an_interval_survives_the_round_trip():
    low, high = 1.05 / 1.01 - 1, 1.05 * 1.01 - 1
    assert interval_of(math.log(1.05), variance_of(low, high)) == pytest.approx((low, high))
