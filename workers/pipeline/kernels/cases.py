"""Takes one case's variants through build, verify and time, and decides what each comparison means."""

from collections.abc import Iterator
from functools import cached_property

from kernwatch.reports.models import Values, clip, label
from kernwatch.workers.pipeline.kernels.candidate import Candidate
from kernwatch.workers.pipeline.kernels.rig import Rig
from kernwatch.workers.pipeline.matching import Match
from kernwatch.workers.pipeline.planning import BenchmarkError, Planner
from kernwatch.workers.pipeline.results import Finding
from kernwatch.workers.wire import messages as m


class CaseRun:
    def __init__(self, rig: Rig, case: Values, base: Planner | None, head: Planner | None, laid: set[str]) -> None:
        """Without a base commit, `base` is `head`. `laid` are the files that base was lent by head."""
        self._rig, self._case = rig, case
        self._base, self._head, self._laid = base, head, laid
        self._candidates: dict[tuple[Planner, str], Candidate] = {}

    def findings(self, matches: list[Match]) -> Iterator[Finding]:
        findings = (self._measure(*match) for match in matches)
        if self._base is not self._head:
            yield from findings
            return
        # The baseline variant may yet go wrong in its last comparison, so all are held back until then.
        baseline, *others = findings
        if baseline.head and baseline.head.ok:
            paired = [other.timing.of_base() for other in others if other.timing and other.timing.estimate]
            baseline.timing = min(paired, key=lambda one: one.time_ns) if paired else self._rig.time(baseline.head)
        for other in others:
            if baseline.timing and other.timing and (other.timing.estimate or other.identical):
                other.baseline_ns = baseline.timing.time_ns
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
                finding.timing = self._rig.time(head)
        return finding

    def _compare(self, finding: Finding, base: Candidate, head: Candidate) -> None:
        rig = self._rig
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
        if base.ok and head.ok and (rig.method.measure_identical or not finding.identical):
            finding.timing = rig.time(base, head)
        if finding.timing is None and head.ok and (base.ok or not twins):
            finding.timing = rig.time(head)
        if twins and base.ok != head.ok:
            failed, other = (head, base) if base.ok else (base, head)
            other.status, other.message = failed.status, failed.message
        if changed and base.ok and head.ok:
            finding.verdict = "workload_changed"
            finding.notes.append(changed)

    def _candidate(self, planner: Planner, variant: m.PlannedVariant) -> Candidate:
        key = planner, label(variant.values)
        if key not in self._candidates:
            subject = m.Subject(backend=self._rig.device.backend, case=self._case, variant=variant.values)
            with self._rig.locks.working():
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
        alike = (base.prepared.inputs, base.prepared.expected) == (head.prepared.inputs, head.prepared.expected)
        return None if alike else self._difference_of_problems

    @cached_property
    def _difference_of_problems(self) -> str | None:
        """Their bytes differ, but floats may still agree within tolerance."""
        assert self._base and self._head
        with self._rig.locks.working():
            exported = self._base.ask(m.ExportProblem(case=self._case), m.ProblemFile)
            return self._head.ask(exported, m.Objection).message
