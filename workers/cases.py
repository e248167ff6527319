"""Takes one case's variants through build, verify and time, and decides what each comparison means."""

from collections.abc import Iterator
from dataclasses import dataclass

from kernwatch.reports.models import Cache, Values, clip, label
from kernwatch.reports.statistics import SequentialTest
from kernwatch.workers import messages as m
from kernwatch.workers.locks import Locks
from kernwatch.workers.matching import Match
from kernwatch.workers.measuring import Candidate, Rig, Timing
from kernwatch.workers.planning import BenchmarkError, Planner
from kernwatch.workers.results import Finding


@dataclass(frozen=True)
class Method:
    """What the task's options and the benchmark's own choices come to."""

    cache: Cache
    harmless_feedback: bool
    threshold: float
    share: float
    measure_identical: bool


class CaseRun:
    def __init__(
        self,
        rig: Rig,
        locks: Locks,
        method: Method,
        case: Values,
        base: Planner | None,
        head: Planner | None,
        laid: set[str],
    ) -> None:
        """Without a base commit, `base` is `head`. `laid` are the files that base was lent by head."""
        self._rig, self._locks, self._method, self._case = rig, locks, method, case
        self._base, self._head, self._laid = base, head, laid
        self._candidates: dict[tuple[Planner, str], Candidate] = {}
        self._workload_change: list[str | None] = []

    def findings(self, matches: list[Match]) -> Iterator[Finding]:
        findings = (self._measure(*match) for match in matches)
        if self._base is not self._head:
            yield from findings
            return
        # The baseline variant may yet go wrong in its last comparison, so all are held back until then.
        baseline, *others = findings
        if baseline.head and baseline.head.ok:
            pair = next((other.timing for other in others if other.timing and other.timing.estimate), None)
            baseline.timing = pair.of_base() if pair else self._time(baseline.head)
        yield from (baseline, *others)

    def _measure(self, old: m.PlannedVariant | None, new: m.PlannedVariant | None) -> Finding:
        if new is None or self._head is None:
            assert old is not None
            return Finding(old.values, verdict="removed")
        head = self._candidate(self._head, new)
        finding = Finding(new.values, head)
        if old is not None and self._base is not None:
            try:
                finding.base = self._candidate(self._base, old)
            except BenchmarkError as error:
                finding.notes.append(clip(f"base's benchmark is broken: {error}"))
        if self._base is not self._head and (old is None or self._is_new(finding.base, head)):
            finding.base, finding.verdict = None, "added"

        if finding.base:
            self._compare(finding, finding.base, head)
        else:
            self._rig.verify(head)
            if head.ok and self._base is not self._head:
                finding.timing = self._time(head)
        return finding

    def _compare(self, finding: Finding, base: Candidate, head: Candidate) -> None:
        rig, method = self._rig, self._method
        # One kernel under one check has one status, so a flaky one is never blamed on a commit that left it alone.
        twins = base.identical_to(head) and base.held_alike(head)
        for candidate in (head,) if twins else (base, head):
            rig.verify(candidate)
        if twins and not base.verified:
            base.artifacts = head.artifacts
        finding.identical = base.identical_to(head)  # the first launch may have shown more than the build did
        if finding.identical and base.ok and head.ok:
            twins = True
        if base.artifacts and head.artifacts:
            finding.code_diff = rig.diff(base, head)

        changed = base.ok and head.ok and self._changed_workload(base, head)
        if base.ok and head.ok and (method.measure_identical or not finding.identical):
            test = SequentialTest(method.threshold, method.share)
            finding.timing = rig.time([base, head], method.cache, method.harmless_feedback, test)
        if finding.timing is None and head.ok and (base.ok or not twins):
            finding.timing = self._time(head)
        if twins and base.ok != head.ok:
            failed, other = (head, base) if base.ok else (base, head)
            other.status, other.message = failed.status, failed.message
        if changed and base.ok and head.ok:
            finding.verdict = "workload_changed"
            finding.notes.append(changed)

    def _time(self, candidate: Candidate) -> Timing | None:
        return self._rig.time([candidate], self._method.cache, self._method.harmless_feedback, None)

    def _candidate(self, planner: Planner, variant: m.PlannedVariant) -> Candidate:
        key = planner, label(variant.values)
        if key not in self._candidates:
            subject = m.Subject(backend=self._rig.device.backend, case=self._case, variant=variant.values)
            with self._locks.working():
                prepared = planner.ask(m.Prepare(subject=subject), m.Prepared)
            self._candidates[key] = Candidate(planner, subject, variant.launches, prepared)
            self._rig.build(self._candidates[key])
        return self._candidates[key]

    def _is_new(self, base: Candidate | None, head: Candidate) -> bool:
        """Under a lent benchmark: base cannot build the kernel, or builds nothing but what it was lent."""
        if not self._laid:
            return False
        if base is None:
            return True
        lent = all(launch.recipe.source in self._laid for launch in base.launches)
        return base.status == "build_failed" or (lent and base.identical_to(head))

    def _changed_workload(self, base: Candidate, head: Candidate) -> str | None:
        if (base.prepared.inputs, base.prepared.expected) == (head.prepared.inputs, head.prepared.expected):
            return None
        if not self._workload_change:
            with self._locks.working():
                exported = base.planner.ask(m.ExportProblem(case=self._case), m.ProblemFile)
                self._workload_change.append(head.planner.ask(exported, m.Objection).message)
        return self._workload_change[0]
