"""Takes each case's variants through build, verify and time, and decides what each comparison means."""

from collections.abc import Generator, Iterator
from functools import cached_property

from kernwatch.reports.models import Gap, clip, label
from kernwatch.workers.host.trouble import HostTrouble
from kernwatch.workers.pipeline.kernels.candidate import KernelCandidate
from kernwatch.workers.pipeline.kernels.explaining import explain_kernels
from kernwatch.workers.pipeline.kernels.rig import Rig
from kernwatch.workers.pipeline.kernels.runners import DeviceError
from kernwatch.workers.pipeline.matching import Match
from kernwatch.workers.pipeline.planning import BenchmarkError, Planner
from kernwatch.workers.pipeline.why import Explainer
from kernwatch.workers.pipeline.work import Finding, Progress, Work, relate_to_baseline
from kernwatch.workers.wire import messages as m


def measure_kernels(work: Work) -> Generator[Finding | Gap | Progress, None, None]:
    rig = work.kept.one(Rig, lambda: Rig(work))
    rig.method, explainer = work.method, Explainer(work)
    rig.build_ahead(
        (planner.checkout, variant.launches)
        for _, matches in work.cases
        for match in matches
        for planner, variant in zip((work.base, work.head), match, strict=True)
        if planner and variant
    )
    for index, (case, matches) in enumerate(work.cases):
        yield work.starting(index)
        try:
            yield from CaseRun(rig, case, work, explainer).findings(matches)
        except BenchmarkError as error:
            yield work.gap(str(error), error=True)
        except HostTrouble as error:
            rig.restart()
            yield work.gap(f"{label(case.values)}: {error}", error=False).model_copy(update={"host": True})
        except DeviceError as error:
            yield work.gap(str(error), error=False)
            return


class CaseRun:
    def __init__(self, rig: Rig, case: m.PlannedCase, work: Work, explainer: Explainer) -> None:
        self._rig, self._case, self._explainer = rig, case, explainer
        self._base, self._head, self._laid = work.base, work.head, work.laid
        self._candidates: dict[tuple[Planner, str], KernelCandidate] = {}

    def findings(self, matches: list[Match]) -> Iterator[Finding]:
        findings = (self._measure(*match) for match in matches)
        if self._base is not self._head:
            yield from findings
            return
        # The baseline variant may still fail in its last comparison, so no finding is yielded before then.
        held: list[Finding] = []
        try:
            for finding in findings:
                held.append(finding)
            first = next(iter(self._candidates.values()))
            relate_to_baseline(held[0], held[1:], lambda: self._rig.time(first))
        except (KeyboardInterrupt, HostTrouble):
            if held:
                relate_to_baseline(held[0], held[1:], lambda: None)
            yield from (one for one in held if one.timing or not (one.head and one.head.ok))
            raise
        yield from held

    def _measure(self, old: m.PlannedVariant | None, new: m.PlannedVariant | None) -> Finding:
        if new is None or self._head is None:
            assert old is not None
            return Finding(self._case, old.values, verdict="removed")
        head = self._candidate(self._head, new)
        finding, base = Finding(self._case, new.values, head), None
        if old is not None and self._base is not None:
            try:
                base = self._candidate(self._base, old)
            except BenchmarkError as error:
                finding.notes.append(clip(f"base's benchmark is broken: {error}"))
        if self._base is not self._head and (old is None or self._is_new(base, head)):
            base, finding.verdict = None, "added"

        if base:
            finding.base = base
            self._compare(finding, base, head)
            explain_kernels(finding, self._rig, self._explainer)
        else:
            self._rig.verify(head)
            if head.ok and self._base is not self._head:
                finding.timing = self._rig.time(head)
        return finding

    def _compare(self, finding: Finding, base: KernelCandidate, head: KernelCandidate) -> None:
        rig = self._rig
        changed = base.ok and head.ok and self._changed_workload(base, head)
        two_checks = self._base is not self._head and (base.check != head.check or base.prepared.own_check)
        if two_checks and base.launches and head.ok and not self._changed_workload(base, head):
            head.also_held_by = base.planner
        # Identical kernels under the same check share one status, so that a flaky kernel is never blamed on a commit
        # that did not touch it. Not with `--sanitize`, which rebuilds from sources that may differ.
        twins = base.identical_to(head) and base.held_alike(head) and not rig.sanitizes
        if not rig.method.glance:
            rig.diffs.begin(base, head)
        for candidate in (head,) if twins else (base, head):
            rig.verify(candidate)
        if twins and not base.verified:
            base.artifacts = head.artifacts
        finding.identical = base.identical_to(head)  # again, since a driver may finish compiling at the first launch
        if finding.identical and base.ok and head.ok:
            twins = True

        if base.ok and head.ok and (rig.method.measure_identical or not finding.identical):
            finding.timing = rig.time(base, head)
        if finding.timing is None and head.ok and (base.ok or not twins):
            finding.timing = rig.time(head)
        if not rig.method.glance:
            finding.code_diff = rig.diffs.take(base, head)
        if twins and base.ok != head.ok:
            failed, other = (head, base) if base.ok else (base, head)
            other.status, other.message = failed.status, failed.message
        if changed and base.ok and head.ok:
            finding.verdict = "workload_changed"
            finding.notes.append(changed)

    def _candidate(self, planner: Planner, variant: m.PlannedVariant) -> KernelCandidate:
        key = planner, label(variant.values)
        if key not in self._candidates:
            subject = m.Subject(backend=self._rig.device.backend, case=self._case.values, variant=variant.values)
            prepared, mistake = self._prepare(planner, subject, variant)
            self._candidates[key] = KernelCandidate(
                variant=variant.values,
                status="build_failed" if mistake else "ok",
                message=mistake,
                workload=prepared.inputs or None,
                check=planner.plan().check,
                planner=planner,
                subject=subject,
                launches=[] if mistake else variant.launches,
                prepared=prepared,
            )
            self._rig.build(self._candidates[key])
        return self._candidates[key]

    def _prepare(
        self, planner: Planner, subject: m.Subject, variant: m.PlannedVariant
    ) -> tuple[m.Prepared, str | None]:
        """Also returns any mistake in `bench.py` that affects only this variant. Raises if the case has no other."""
        try:
            if variant.mistake:
                raise BenchmarkError(variant.mistake, of_variant=True)
            with self._rig.locks.working():
                return planner.ask(m.Prepare(subject=subject), m.Prepared), None
        except BenchmarkError as error:
            if not error.of_variant or len(self._case.variants) == 1:
                raise
            return m.Prepared(buffers={}, folder="", own_check=False, inputs="", expected=""), str(error)

    def _is_new(self, base: KernelCandidate | None, head: KernelCandidate) -> bool:
        """For a benchmark that base borrowed from head: whether base cannot build the kernel, or builds only head's
        files.
        """
        if not self._laid:
            return False
        if base is None:
            return True
        lent = all(launch.recipe.source in self._laid for launch in base.launches)
        return base.status == "build_failed" or (lent and base.identical_to(head))

    def _changed_workload(self, base: KernelCandidate, head: KernelCandidate) -> str | None:
        alike = (base.prepared.inputs, base.prepared.expected) == (head.prepared.inputs, head.prepared.expected)
        return None if alike else self._difference_of_problems

    @cached_property
    def _difference_of_problems(self) -> str | None:
        """How the commits' inputs or expected outputs differ. None if only floats do, and within tolerance."""
        assert self._base and self._head
        with self._rig.locks.working():
            exported = self._base.ask(m.ExportProblem(case=self._case.values), m.ProblemFile)
            return self._head.ask(exported, m.Objection).message
