"""The search of one case: tries what looks promising, with timings too short to be reported."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from statistics import median

import numpy as np

from kernwatch.reports.models import Improvement, Value, clip, label
from kernwatch.reports.units import format_time
from kernwatch.workers.pipeline.candidate import Candidate
from kernwatch.workers.pipeline.timing import Glance
from kernwatch.workers.pipeline.tuning.journal import Entry, Journal
from kernwatch.workers.pipeline.tuning.search import BATCH, Search
from kernwatch.workers.pipeline.tuning.trials import Trials, ratio
from kernwatch.workers.task import Tuning

_BLOCKS = 3
_HOPELESS = 1.15
"""A variant this much behind the best is dropped after its first block."""
_NEW_REFERENCE = 1.2
"""A reference is kept until it is this much slower than the best, because each change of reference adds error."""
_LOOKED_AT_FOR_A_BASELINE = 256


class Screening:
    def __init__(self, trials: Trials, tuning: Tuning, journal: Journal, first: Iterable[int]) -> None:
        """first: variants that did well elsewhere."""
        self._trials, self._tuning, self._journal = trials, tuning, journal
        self.baseline = self._first_offered()
        self.search = Search(trials.space, tuning.seed, [self.baseline, *first] if self.baseline is not None else [])
        self._reference: int | None = None
        self._seconds = 0.0
        for entry in journal.entries():
            if (place := trials.space.place(entry.variant)) is not None:
                self.search.tell(place, entry.time_ns)
                self._seconds = entry.seconds
                if entry.status != "ok":
                    failed = Candidate(variant=entry.variant, status=entry.status, message=entry.message)
                    trials.failures[place] = failed

    def run(self) -> Iterator[str]:
        """Yields a line of progress after each batch."""
        start = time.monotonic() - self._seconds
        while self.baseline is not None and (count := self._affordable()) and (asked := self.search.ask(count)):
            offered = self._trials.offered(asked)
            for place in set(asked) - set(offered):
                self.search.rule_out(place)
            if offered:
                times = self._times(offered)
                self._seconds = time.monotonic() - start
                for place, time_ns in times.items():
                    self._record(place, time_ns)
                yield self._state()

    def improvements(self) -> list[Improvement]:
        found: list[Improvement] = []
        for count, (place, time_ns) in enumerate(self._working().items(), 1):
            if time_ns < (found[-1].time_ns if found else math.inf):
                found.append(Improvement(evaluation=count, variant=self._trials.space.variant(place), time_ns=time_ns))
        return found

    def axis_costs(self, winner: int) -> dict[str, float]:
        """For each axis, the median slowdown of the best variant with each value other than the winner's."""
        space, times = self._trials.space, self._working()
        best: dict[str, dict[Value, float]] = defaultdict(dict)
        for place in sorted(times, key=times.__getitem__):
            for axis, value in space.variant(place).items() if times[place] < math.inf else ():
                best[axis].setdefault(value, times[place])
        costs = {}
        for axis, chosen in space.variant(winner).items():
            if others := [time_ns for value, time_ns in best[axis].items() if value != chosen]:
                costs[axis] = round(max(0, median(others) / min(times.values()) - 1), 4)
        return dict(sorted(costs.items(), key=lambda item: -item[1]))

    def _working(self) -> dict[int, float]:
        """The times so far, but none for a variant that has failed since."""
        return self.search.times | dict.fromkeys(self._trials.failures.keys() & self.search.times.keys(), math.inf)

    def _first_offered(self) -> int | None:
        legal = np.flatnonzero(self._trials.space.legal)
        start, count = 0, 1
        while start < len(legal):
            if offered := self._trials.offered(legal[start : start + count].tolist()):
                return offered[0]
            start, count = start + count, _LOOKED_AT_FOR_A_BASELINE
        return None

    def _affordable(self) -> int:
        done, seconds = len(self.search.times), self._tuning.seconds
        count = min(BATCH, self._tuning.most_evaluations - done)
        if seconds and self._seconds:
            count = min(count, math.ceil((seconds - self._seconds) / self._seconds * done))
        return max(0, min(count, 2) if seconds and not done else count)

    def _times(self, places: list[int]) -> dict[int, float | None]:
        """Times each variant against a reference variant, so that the machine's drift is not taken for a difference."""
        times = self.search.times
        reference = self._reference = next(one for one in (self._renewed_reference(), places[0]) if one is not None)
        hopeless = _HOPELESS * (min(times.values()) / times[reference] if reference in times else 1)
        method = replace(self._trials.work.method, glance=Glance(_BLOCKS, hopeless))
        found = self._trials.against_first([reference, *places], method)

        alone = {place: finding.timing.time_ns for place, finding in found.items() if finding.timing}
        if reference not in found:
            self._reference = None
            return {place: alone.get(place) for place in (reference, *places)}
        anchor = times.get(reference) or alone[reference]
        paired = {place: anchor * relative for place, finding in found.items() if (relative := ratio(finding))}
        return {place: paired.get(place) or alone.get(place) for place in places}

    def _renewed_reference(self) -> int | None:
        """The reference to use next. A new one is timed again first, or a lucky time would bias every later one."""
        times, old = self.search.times, self._reference
        best = next(iter(self.search.leaders(1)), None)
        if old is None or best is None or times[old] <= _NEW_REFERENCE * times[best]:
            return best if old is None else old
        method = replace(self._trials.work.method, glance=Glance(2 * _BLOCKS, math.inf))
        again = self._trials.against_first([old, best], method).get(best)
        relative = ratio(again) if again else None
        self._record(best, times[old] * relative if relative else times[best] if again else None)
        return old if times[best] > times[old] and old not in self._trials.failures else best if again else None

    def _record(self, place: int, time_ns: float | None) -> None:
        self.search.tell(place, time_ns)
        failed = self._trials.failures.get(place)
        status, message = (failed.status, failed.message and clip(failed.message)) if failed else ("ok", None)
        variant = self._trials.space.variant(place)
        self._journal.add(
            Entry(variant=variant, status=status, message=message, time_ns=time_ns, seconds=self._seconds)
        )

    def _state(self) -> str:
        times, failures = self.search.times, len(self._trials.failures)
        state = f"{len(times)} tried" + f", {failures} failed" * bool(failures)
        for place in self.search.leaders(1):
            state += f"; best so far {format_time(times[place])}, {label(self._trials.space.variant(place))}"
        return state
