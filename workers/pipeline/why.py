"""Decides how much evidence to gather for each change, and turns that evidence into a result's reasons."""

import logging
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from kernwatch.reports.models import MAX_REASONS, Reason, clip
from kernwatch.workers.evidence.wording import Change, clue
from kernwatch.workers.host.child import Stopped
from kernwatch.workers.pipeline.work import Finding, Work
from kernwatch.workers.wire.evidence import Clue, Evidence

log = logging.getLogger(__name__)

_ACCOUNTS = 0.15
"""A clue that weighs less is shown only after saying that nothing accounts for the change."""
_WORTH_SHOWING = 0.08
_UNASKED_SHARE = 0.04  # of the time that a benchmark has taken so far
_THOROUGH_PROFILE_S = 0.3
_BRIEF_PROFILE_S = 0.008
_NOTHING = "Nothing that was measured accounts for the change"


def change_of(finding: Finding) -> Change | None:
    """The times before and after, if the verdict is `slower` or `faster`."""
    timing, sides = finding.timing, (finding.base, finding.head)
    if finding.verdict or not (timing and timing.estimate and all(one and one.ok for one in sides)):
        return None
    if timing.estimate.verdict not in ("slower", "faster"):
        return None
    return Change(timing.time_ns / (1 + timing.estimate.change), timing.time_ns)


def _badness(change: Change) -> tuple[bool, float]:
    return change.slower, change.ratio


def _ranked(gathered: Sequence[Evidence]) -> list[Clue]:
    """Other flags, compilers or libraries account for no time by themselves, so they follow what does."""
    clues = sorted((each for one in gathered for each in one.clues), key=lambda each: -each.weight)
    if not (clause := next((one.toolchain for one in gathered if one.toolchain), None)):
        return clues
    if not clues or clues[0].weight < _ACCOUNTS:
        return [clue("toolchain", 0.3, None, clause), *clues]
    return [clues[0].model_copy(update={"text": clip(f"{clues[0].text[:-1]}; {clause}.")}), *clues[1:]]


class Explainer:
    """For one benchmark on one device."""

    def __init__(self, work: Work) -> None:
        self._options, self._across_commits = work.options, work.across_commits
        self._wanted = not (work.method.glance or work.options.tune)
        self._start, self._spent_s = time.monotonic(), 0.0
        self._thorough: list[tuple[bool, float]] = []

    def worst_first(self, findings: Iterable[Finding]) -> list[tuple[Finding, Change]]:
        changed = [(one, change) for one in findings if self._wanted and (change := change_of(one))]
        return sorted(changed, key=lambda pair: _badness(pair[1]), reverse=True)

    def is_thorough(self, change: Change) -> bool:
        """Whether to explain it in full.

        Kernels' verdicts come one by one, so it need only be among the worst so far.
        """
        most = (self._options.explain_worst or 0) * self._across_commits
        worse = sum(other >= _badness(change) for other in self._thorough)
        if chosen := self._options.explain or (worse < most and len(self._thorough) < 3 * most):
            self._thorough.append(_badness(change))
        return chosen

    def profile_s(self, thorough: bool, cost_s: float = 0) -> float:
        """Seconds to profile each side. 0 if nobody asked for a profile, and its cost would be noticeable."""
        if thorough:
            return _THOROUGH_PROFILE_S
        allowed_s = _UNASKED_SHARE * (time.monotonic() - self._start)
        affordable = not (cost_s and self._spent_s) or self._spent_s + cost_s <= allowed_s
        return _BRIEF_PROFILE_S if affordable else 0

    @contextmanager
    def gathering(self, finding: Finding, thorough: bool) -> Iterator[list[Evidence]]:
        """The evidence that is put in the list becomes the finding's reasons, whatever goes wrong meanwhile."""
        gathered, start = list[Evidence](), time.monotonic()
        try:
            yield gathered
        except Stopped:
            raise
        except Exception as error:
            log.debug("no evidence", exc_info=True)
            said = clip(str(error).partition("\n")[0].replace("`", "'"), 200)
            gathered.append(Evidence(unavailable=[f"some of the evidence (`{said}`)"]))
        self._spent_s += 0 if thorough else time.monotonic() - start
        finding.why = self._reasons(gathered, finding.identical, thorough)
        if finding.why[0].kind != "unknown":
            finding.loops = next((one.loops for one in gathered if one.loops), None)

    def _reasons(self, gathered: Sequence[Evidence], identical: bool, thorough: bool) -> list[Reason]:
        clues, shown = _ranked(gathered), dict[str, Clue]()
        for one in clues:
            if one.weight >= max(_WORTH_SHOWING, clues[0].weight / 5):
                shown.setdefault(one.text, one)
        reasons = [Reason(text=self._worded(text), kind=it.kind, function=it.function) for text, it in shown.items()]
        if not clues or clues[0].weight < _ACCOUNTS:
            text = f"{_NOTHING}."
            if identical:
                text = f"{_NOTHING}: both sides have the same code, launch and inputs."
            elif any(one.same_code and one.profiled for one in gathered):
                text = f"{_NOTHING}: the code that takes the time has the same operations on both sides."
            reasons.insert(0, Reason(text=text + " `--explain` may find more." * (not thorough), kind="unknown"))
        del reasons[MAX_REASONS - 1 :]
        if missing := [what for one in gathered for what in one.unavailable]:
            reasons.append(Reason(text=clip(f"Not available: {'; '.join(missing)}."), kind="unavailable"))
        return reasons

    def _worded(self, text: str) -> str:
        """Without a base commit, rewords "before" and "now" as the baseline variant and this one."""
        if self._across_commits:
            return text
        parts = text.split("`")
        for pattern, words in (
            (r" before\b", " in the baseline"),
            (r" now(?=[).])", " here"),
            (" no longer v", " not v"),
        ):
            parts[::2] = [re.sub(pattern, words, part) for part in parts[::2]]
        return clip("`".join(parts))
