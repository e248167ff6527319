"""Which combinations of a benchmark's axes exist."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from kernwatch.kernels import Benchmark, Parameters
from kernwatch.reports.selectors import selector_terms, value_matches
from kernwatch.reports.terms import label
from kernwatch.workers.wire import plans as m
from kernwatch.workers.wire.records import Values

MAX_VARIANTS = 1024
"""Of one case, where each is to be timed."""
MAX_IN_ALL = 10_000
_WAY_OUT = "Search them with `kernwatch tune`, or choose some with --variant"


class Space:
    """selectors: the task's filter. It is applied here where that makes a space small enough, and for a search."""

    def __init__(self, bench: Benchmark, full: bool, selectors: Sequence[str]) -> None:
        self._axes = bench._all_axes if full else bench._axes
        self._where, self._selectors = bench._where, selectors
        self._shape = tuple(map(len, self._axes.values()))
        self.first = {name: values[0] for name, values in self._axes.items()}

    def listed(self, cases: Sequence[Values], searching: bool) -> list[list[Values]]:
        """The variants of each case. A search asks for those that it wants later."""
        if not any(next(self._legal(case, np.ones(self._shape, bool)), None) for case in cases):
            raise ValueError(f"`where` allows none of the {math.prod(self._shape)} variants, for any case")
        found = [[] if searching else self._variants(case) for case in cases]
        if (count := sum(map(len, found))) > MAX_IN_ALL:
            raise ValueError(f"{len(cases)} cases make {count} variants, over the limit of {MAX_IN_ALL}. {_WAY_OUT}")
        return found

    def _variants(self, case: Values) -> list[Values]:
        everything = np.ones(self._shape, bool)
        for wanted in (everything, self._selected()) if self._selectors else (everything,):
            found = [variant for _, variant in itertools.islice(self._legal(case, wanted), MAX_VARIANTS + 1)]
            if len(found) <= MAX_VARIANTS:
                return found
        raise ValueError(
            f"the axes make {math.prod(self._shape)} variants"
            + f", and `where` leaves too many for {label(case) or 'the case'}" * bool(self._where)
            + f"; the limit is {MAX_VARIANTS}. {_WAY_OUT}"
        )

    def survey(self, case: Values) -> m.LegalVariants:
        legal = self._selected().ravel()
        if self._where:
            places = [place for place, _ in self._legal(case, legal)]
            legal = np.zeros_like(legal)
            legal[places] = True
        return m.LegalVariants(axes=self._axes, combinations=len(legal), mask=np.packbits(legal).tobytes().hex())

    def _legal(self, case: Values, wanted: NDArray[np.bool_]) -> Iterator[tuple[int, Values]]:
        where, given, names = self._where, Parameters(case), list(self._axes)
        combinations = itertools.compress(enumerate(itertools.product(*self._axes.values())), wanted.tobytes())
        for place, values in combinations:
            variant = dict(zip(names, values, strict=True))
            try:
                if where is None or where(given, Parameters(variant)):
                    yield place, variant
            except Exception as error:
                error.args = (f"{error} (in `where`, for {label(case)} and {label(variant)})",)
                raise

    def _selected(self) -> NDArray[np.bool_]:
        selected = np.full(self._shape, not self._selectors)
        for terms in map(selector_terms, self._selectors):
            if all(name in self._axes for name, _ in terms):
                kept = [
                    [all(value_matches(value, wanted) for name, wanted in terms if name == axis) for value in values]
                    for axis, values in self._axes.items()
                ]
                selected[np.ix_(*kept)] = True
        return selected
