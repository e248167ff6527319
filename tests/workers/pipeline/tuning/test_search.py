"""The search alone, on spaces whose best variant is known."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernwatch.workers.pipeline.tuning.search import BATCH, Search
from kernwatch.workers.pipeline.tuning.space import Space

AXES = {
    "x": [1, 2, 4, 8, 16, 32, 64],
    "y": list(range(1, 21)),
    "z": list(range(12)),
    "way": ["a", "b", "c"],
    "on": [0, 1],
}


def valley(variant):
    """Best at x=16, y=7, way=b. Large groups fail, and z and on do nothing."""
    if variant["x"] * variant["y"] > 400:
        return None
    return (1 + abs(math.log2(variant["x"] / 16)) / 3 + abs(variant["y"] - 7) / 20) * (
        1 if variant["way"] == "b" else 1.4
    )


def searched(space, seed, evaluations, time=valley, first=()):
    search = Search(space, seed, first)
    while len(search.times) < evaluations and (places := search.ask(BATCH)):
        assert len(set(places)) == len(places)
        for place in places:
            assert space.legal[place]
            assert place not in search.times
            search.tell(place, time(space.variant(place)))
    return search


def whole(axes):
    return Space(axes, np.ones(math.prod(map(len, axes.values())), bool))


@pytest.mark.parametrize("seed", range(3))
def test_it_finds_the_best_of_ten_thousand_in_a_hundred_and_learns_from_failures(seed):
    space = whole(AXES)
    search = searched(space, seed, 96)
    assert valley(space.variant(search.leaders(1)[0])) == 1
    assert list(search.times.values())[32:].count(math.inf) < 64 / 7  # at random, one in seven fails


def test_a_seed_fixes_the_order_and_given_variants_come_first():
    space = whole(AXES)
    first, again, other = (list(searched(space, seed, 32, first=[5, 9]).times) for seed in (1, 1, 2))
    assert first == again != other
    assert first[:2] == [5, 9]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 4), max_size=3), st.integers(0, 2**32), st.sampled_from([None, 1.0, "varied"]))
def test_a_small_space_is_tried_whole_and_only_where_it_is_legal(sizes, seed, times):
    rng = np.random.default_rng(seed)
    space = Space({f"a{n}": list(range(size)) for n, size in enumerate(sizes)}, rng.random(math.prod(sizes)) < 0.8)
    search = searched(space, seed, 1000, lambda variant: 1 + rng.random() if times == "varied" else times)
    assert sorted(search.times) == np.flatnonzero(space.legal).tolist()
    assert all(space.place(space.variant(place)) == place for place in search.times)
