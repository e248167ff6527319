"""The choices of a bisection: which commits to compare next, and what a comparison says about them."""

import itertools
from collections.abc import Sequence
from typing import Literal, NamedTuple

from kernwatch.reports.models import FAILURES, Result, Status
from kernwatch.service.history.series.index import shift_of

Outcome = Literal["good", "bad", "skipped", "unclear"]

# An unclear comparison is repeated; the last of this many is decided by its estimate.
MAX_TRIES = 3


class Probe(NamedTuple):
    """What a comparison said of a commit, given by its place in the range: 0 is good, and the last is bad."""

    head: int
    outcome: Outcome


def judge(result: Result | None, change: float | None, *, last_try: bool) -> Outcome:
    """Whether a comparison with a good commit shows the change that is being looked for."""
    if result is None or result.change is None or result.verdict == "workload_changed":
        return "skipped"
    if not change:
        return "unclear" if result.verdict == "inconclusive" and not last_try else "good"
    low, high = result.interval or (result.change, result.change)
    share, *ends = (shift_of(value) / shift_of(change) for value in (result.change, low, high))
    if result.verdict in ("slower", "faster") and share > 1 / 3:
        return "bad"
    if result.verdict != "inconclusive" or max(ends) < 1 / 2:
        return "good"
    if min(ends) > 1 / 2:
        return "bad"
    return "unclear" if not last_try else "bad" if share > 1 / 2 else "good"


def judge_failure(result: Result | None, sought: Status | None) -> Outcome:
    """Whether a commit fails in the way that is being looked for, or in any. Another failure may hide that one."""
    if result is None:
        return "skipped"
    if result.status == "ok":
        return "good"
    return "bad" if result.status in FAILURES and sought in (None, result.status) else "skipped"


def bounds(size: int, probes: Sequence[Probe]) -> tuple[int, int]:
    """The last commit known to be good and the first known to be bad, among `size`."""
    good = max((probe.head for probe in probes if probe.outcome == "good"), default=0)
    bad = min((probe.head for probe in probes if probe.outcome == "bad"), default=size - 1)
    return good, bad


def next_head(size: int, probes: Sequence[Probe]) -> int | None:
    """The commit to compare with the last good one, or None when nothing is left between good and bad.

    Commits that don't build come in runs, so after one is skipped the longest untried stretch is halved instead.
    """
    good, bad = bounds(size, probes)
    skipped = {probe.head for probe in probes if probe.outcome == "skipped" and good < probe.head < bad}
    fences = sorted({good, bad, *skipped})
    stretches = [(low, high) for low, high in itertools.pairwise(fences) if high - low > 1]
    # A stretch between two skipped commits is probably broken too, so it comes last.
    low, high = max(stretches, key=lambda ends: (not skipped.issuperset(ends), ends[1] - ends[0]), default=(good, good))
    return (low + high) // 2 if high > low else None
