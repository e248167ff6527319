"""Chooses which variants to try next. It sees times only as numbers, so recorded spaces can be replayed."""

import math
from collections.abc import Iterable

import numpy as np

from kernwatch.workers.pipeline.tuning.model import Floats, Surrogate
from kernwatch.workers.pipeline.tuning.space import Places, Space

BATCH = 8
"""How many variants are chosen at once, so that they can be built side by side."""
LEADERS = 12
"""How many go on to the race."""

_RANDOM_START = 16
_MODELLED = 500  # points; a forecast takes quadratic time in this
_RANDOM_CANDIDATES = 1500
_CENTRES = 8
_OPTIMISM = (0.5, 1.0, 2.0, 1.0)
"""Upper confidence bounds, used in turn: the standard deviations added to a forecast. More explores further."""


class Search:
    def __init__(self, space: Space, seed: int, first: Iterable[int] = ()) -> None:
        """`first` are tried before any other."""
        self._space, self._rng = space, np.random.default_rng(seed)
        self._first = list(dict.fromkeys(first))
        self._untried = space.legal.copy()
        self._model = Surrogate(list(space.axes.values()))
        self._turn = 0
        self.times: dict[int, float] = {}
        """By place. Infinite for a variant that failed."""

    def tell(self, place: int, time: float | None) -> None:
        self._untried[place] = False
        self.times[place] = time or math.inf

    def rule_out(self, place: int) -> None:
        self._untried[place] = False

    def ask(self, count: int) -> list[int]:
        """Fewer, or none, where the space runs out."""
        if first := [place for place in self._first if self._untried[place]]:
            return first[:count]
        untried = np.flatnonzero(self._untried)
        some = self._rng.choice(untried, min(len(untried), _RANDOM_CANDIDATES), replace=False)
        if len(self.times) < _RANDOM_START or len(untried) <= count or len(set(self.times.values())) < 2:
            return list(map(int, some[:count]))
        return self._most_promising(some, count)

    def leaders(self, count: int) -> list[int]:
        return [
            place for place in sorted(self.times, key=self.times.__getitem__)[:count] if self.times[place] < math.inf
        ]

    def _most_promising(self, some: Places, count: int) -> list[int]:
        tried, scores = self._scores()
        near = self._space.neighbours(tried[:_CENTRES])
        further = self._space.neighbours(self._space.neighbours(tried[:1]))
        further = self._rng.permutation(further[self._untried[further]])[:_RANDOM_CANDIDATES]
        candidates = np.unique(np.concatenate([some, near[self._untried[near]], further]))

        choices = self._space.choices(tried)
        self._model.fit(choices, scores, steps=3 if self._turn else 20)
        forecast = self._model.predict(choices, scores, self._space.choices(candidates))
        picked: list[int] = []
        for _ in range(count):
            hope = forecast.mean + _OPTIMISM[self._turn % len(_OPTIMISM)] * forecast.spread
            hope[picked] = -np.inf
            picked.append(int(np.argmax(hope)))
            forecast.assume_tried(picked[-1])
            self._turn += 1
        return list(map(int, candidates[picked]))

    def _scores(self) -> tuple[Places, Floats]:
        """The variants and their standardised speeds, best first.

        Speeds suit the model better than times: they differ most among the good variants, and a failure is simply 0.
        """
        places, times = np.array(list(self.times)), np.array(list(self.times.values()))
        order = np.argsort(times, kind="stable")
        if len(order) > _MODELLED:
            best, rest = np.split(order, [_MODELLED // 2])
            order = np.concatenate([best, rest[np.linspace(0, len(rest) - 1, _MODELLED // 2).astype(int)]])
        speeds = times.min() / times[order]
        return places[order], (speeds - speeds.mean()) / speeds.std()
