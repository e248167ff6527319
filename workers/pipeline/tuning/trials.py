"""Measures chosen variants of one case, through whichever way suits their backend."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np

from kernwatch.reports.models import Gap, label
from kernwatch.workers.pipeline.candidate import Candidate
from kernwatch.workers.pipeline.matching import against_baseline
from kernwatch.workers.pipeline.timing import Method
from kernwatch.workers.pipeline.tuning.space import Space
from kernwatch.workers.pipeline.work import Finding, Way, Work
from kernwatch.workers.wire import plans as m


class CannotGoOn(Exception):
    """The benchmark, the device or the host failed, rather than one variant."""

    def __init__(self, gap: Gap) -> None:
        self.gap = gap


class Trials:
    """Variants are known by their places in `space`."""

    def __init__(self, way: Way, work: Work, case: m.PlannedCase) -> None:
        assert work.head is not None
        self.work, self.case = work, case
        self._way, self._planner = way, work.head
        with work.locks.working():
            legal = self._planner.ask(m.Survey(case=case.values), m.LegalVariants)
        mask = np.unpackbits(np.frombuffer(bytes.fromhex(legal.mask), np.uint8), count=legal.combinations)
        self.space = Space(legal.axes, mask.astype(bool))
        self._planned: dict[int, m.PlannedVariant | None] = {}
        self.failures: dict[int, Candidate] = {}

    def offered(self, places: Sequence[int]) -> list[int]:
        """Those that the backend's kernel function does not skip."""
        if new := {place: self.space.variant(place) for place in places if place not in self._planned}:
            request = m.DescribeCase(backend=self.work.device.backend, case=self.case.values, variants=[*new.values()])
            with self.work.locks.working():
                described = {label(one.values): one for one in self._planner.ask(request, m.PlannedCase).variants}
            self._planned |= {place: described.get(label(values)) for place, values in new.items()}
        return [place for place in places if self._planned[place]]

    def against_first(self, places: Sequence[int], method: Method) -> dict[int, Finding]:
        """Builds and verifies each, and pairs it with the first. Those that fail go to `failures` instead."""
        places = self.offered(list(dict.fromkeys(places)))
        matches = against_baseline([planned for place in places if (planned := self._planned[place])])
        found: dict[int, Finding] = {}
        with closing(self._way(replace(self.work, cases=[(self.case, matches)], method=method))) as events:
            for event in events:
                if isinstance(event, Gap):
                    raise CannotGoOn(event)
                if isinstance(event, Finding):
                    self._sort(event, found)
        return {place: found[place] for place in places if place in found}

    def failed(self) -> list[Finding]:
        return [Finding(self.case, candidate.variant, candidate) for candidate in self.failures.values()]

    def _sort(self, finding: Finding, found: dict[int, Finding]) -> None:
        place = self.space.place(finding.variant)
        assert place is not None and finding.head is not None
        if finding.head.ok:
            found[place] = finding
        else:
            self.failures[place] = finding.head


def ratio(finding: Finding) -> float | None:
    """Its time relative to the variant that it was paired with. None if that one failed, or if it had no partner."""
    if not (finding.base and finding.base.ok):
        return None
    estimate = finding.timing and finding.timing.estimate
    return 1 + estimate.change if estimate else 1 if finding.identical else None


def verdict(finding: Finding) -> str | None:
    estimate = finding.timing and finding.timing.estimate
    return estimate.verdict if estimate and ratio(finding) else None
