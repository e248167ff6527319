"""Takes a benchmark's Python calls through build, verify and time, and decides what each comparison means."""

import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from itertools import groupby
from pathlib import Path

from kernwatch.reports.models import Device, Gap, clip, label
from kernwatch.workers.host.trouble import HostTrouble
from kernwatch.workers.pipeline import matching
from kernwatch.workers.pipeline.calls.callers import Parents
from kernwatch.workers.pipeline.calls.candidate import CallCandidate
from kernwatch.workers.pipeline.calls.explaining import explain_calls
from kernwatch.workers.pipeline.calls.remarks import remarks
from kernwatch.workers.pipeline.calls.side import Side
from kernwatch.workers.pipeline.calls.source import Calls, CallSource
from kernwatch.workers.pipeline.calls.verifier import StrayModule, Verifier
from kernwatch.workers.pipeline.planning import BenchmarkError
from kernwatch.workers.pipeline.timing import Sampler, Timing
from kernwatch.workers.pipeline.why import Explainer
from kernwatch.workers.pipeline.work import Finding, Progress, Work, relate_to_baseline
from kernwatch.workers.wire import calls as m
from kernwatch.workers.wire.plans import Plan, PlannedCase, PlannedVariant

NO_GPU = (
    'its calls with device="cuda" need an NVIDIA GPU, and this host shows none. Run it where `nvidia-smi` works; '
    "in a container, pass the GPU in"
)
_PROGRESS_S = 3


def _calls_device(device: Device) -> str:
    return "cuda" if device.kind == "gpu" else "cpu"


def has_calls_for(device: Device, plans: Sequence[Plan]) -> bool:
    return any(plan.calls and _calls_device(device) in plan.calls.devices for plan in plans)


def lacks_gpu(devices: Sequence[Device], plans: Sequence[Plan]) -> bool:
    """Whether a benchmark that has only calls for a GPU is on a host with none."""
    only_cuda = any(plan.calls and plan.calls.devices == ["cuda"] for plan in plans[-1:])
    return only_cuda and any(device.backend == "python" for device in devices) and not _host_has_gpu()


def _host_has_gpu() -> bool:
    return Path("/dev/nvidiactl").exists() or Path("/dev/dxg").exists()


def measure_calls(work: Work) -> Generator[Finding | Gap | Progress, None, None]:
    try:
        yield from _Run(work, work.kept.one(_Processes, lambda: _Processes(work))).events()
    except StrayModule as error:
        yield work.gap(str(error), error=True)


class _Processes:
    """The processes that are slow to start, and so are reused."""

    def __init__(self, work: Work) -> None:
        sides = [Side(one, work) for one in dict.fromkeys((work.base, work.head)) if one and one.has_calls]
        self.parents = work.kept.enter_context(closing(Parents(work, sides)))
        self.verifiers = {side.planner: Verifier(side, self.parents, work) for side in sides}


class _Run:
    def __init__(self, work: Work, processes: _Processes) -> None:
        self._work, self._parents, self._verifiers = work, processes.parents, processes.verifiers
        self._candidates: dict[tuple[object, str, str], CallCandidate] = {}
        self._elsewhere: set[str] = set()
        self._timings: dict[Calls, Timing] = {}

    def events(self) -> Iterator[Finding | Gap | Progress]:
        work, verifiers, explainer = self._work, self._verifiers.values(), Explainer(self._work)
        yield Progress(f"{work.benchmark} on python: building and importing", 0, len(work.cases))
        with work.locks.working():  # others may use the GPU while libraries are imported
            for step in Verifier.build, Verifier.start, Verifier.wait_for_the_start:
                for verifier in verifiers:
                    step(verifier)
        with work.locks.verifying(work.device.hardware):
            self._meet()
        yield from self._gaps_for_other_devices()
        findings: list[Finding] = []
        try:
            yield from self._verify(findings)
            yield from self._time(findings)
        except (KeyboardInterrupt, HostTrouble):
            self._conclude(findings)
            yield from (one for one in findings if one.timing or not (one.head and one.head.ok))
            raise
        self._conclude(findings)
        explain_calls(findings, self._parents, work, explainer)
        yield from findings

    def _verify(self, findings: list[Finding]) -> Iterator[Gap | Progress]:
        work = self._work
        for index, (case, matches) in enumerate(work.cases):
            yield work.starting(index)
            try:
                with work.locks.verifying(work.device.hardware):
                    findings += [self._verified(case, *match) for match in self._existing(case, matches)]
            except StrayModule:
                raise
            except BenchmarkError as error:
                yield work.gap(str(error), error=True)
        for verifier in self._verifiers.values():
            verifier.note_imports()
            verifier.close()
        for finding in filter(self._is_new, findings):
            finding.base, finding.verdict = None, "added"

    def _meet(self) -> None:
        """Runs the kernel function for every variant. One that is skipped, or for another device, gets no candidate."""
        work = self._work
        for planner, verifier in self._verifiers.items():
            subjects = {
                (planner, label(case.values), label(variant.values)): m.Subject(
                    backend="python", case=case.values, variant=variant.values
                )
                for case, matches in work.cases
                for match in matches
                for owner, variant in zip((work.base, work.head), match, strict=True)
                if variant and owner is planner
            }
            for (key, subject), meeting in zip(subjects.items(), verifier.meet(list(subjects.values())), strict=True):
                if meeting.status != "ok" or meeting.device == _calls_device(work.device):
                    self._candidates[key] = CallCandidate(
                        variant=subject.variant,
                        status=meeting.status,
                        message=meeting.message,
                        check=planner.plan().check,
                        side=verifier.side,
                        subject=subject,
                        whole_call=meeting.whole_call,
                    )
                elif meeting.device:
                    self._elsewhere.add(meeting.device)
            verifier.note_imports()

    def _gaps_for_other_devices(self) -> Iterator[Gap]:
        planned = {device for planner in self._verifiers if (calls := planner.plan().calls) for device in calls.devices}
        if "cuda" in self._elsewhere and not _host_has_gpu():
            yield self._work.gap(NO_GPU, error=False)
        elif unplanned := self._elsewhere - planned:
            reason = (
                f"some of its calls are for {min(unplanned)}, which no Call(...) in bench.py names; write one there"
            )
            yield self._work.gap(reason, error=True)

    def _candidate(self, planner: object, case: PlannedCase, variant: PlannedVariant | None) -> CallCandidate | None:
        return self._candidates.get((planner, label(case.values), label(variant.values))) if variant else None

    def _existing(
        self, case: PlannedCase, matches: list[matching.Match]
    ) -> list[tuple[CallCandidate | None, CallCandidate | None]]:
        work = self._work
        if not work.across_commits:
            matches = matching.against_baseline(
                [new for _, new in matches if new and self._candidate(work.head, case, new)]
            )
        pairs = [(self._candidate(work.base, case, old), self._candidate(work.head, case, new)) for old, new in matches]
        return [pair for pair in pairs if any(pair)]

    def _verified(self, case: PlannedCase, base: CallCandidate | None, head: CallCandidate | None) -> Finding:
        if head is None:
            assert base is not None
            return Finding(case, base.variant, verdict="removed")
        verifier = self._verifiers[head.side.planner]
        # A check's fingerprint does not cover the functions and constants that it uses.
        own_check = (
            base and base.side is not head.side and (calls := base.side.planner.plan().calls) and calls.own_check
        )
        checks_differ = bool(own_check or (base and base.check != head.check))
        verifier.verify(head, keep=checks_differ)
        finding = Finding(case, head.variant, head, verdict="added" if self._work.across_commits and not base else None)
        if base:
            try:
                self._verifiers[base.side.planner].verify(base)
            except StrayModule:
                raise
            except BenchmarkError as error:
                finding.notes.append(clip(f"base's benchmark is broken: {error}"))
                finding.verdict = "added" if self._work.laid else None
                return finding
            finding.base = base
            may_differ = base.ok and head.ok and base.answers != head.answers
            if may_differ and (changed := verifier.difference(case.values, base.side)):
                finding.verdict = "workload_changed"
                finding.notes.append(changed)
            if checks_differ and base.ok and head.ok and not finding.verdict:
                self._verifiers[base.side.planner].judge(head)
        return finding

    def _is_new(self, finding: Finding) -> bool:
        """For a benchmark that base borrowed from head: whether base lacks what it calls, or runs only head's files."""
        base, head, laid = finding.base, finding.head, self._work.laid
        if not (laid and isinstance(base, CallCandidate) and isinstance(head, CallCandidate)):
            return False
        only_lent = base.side.imports and laid.issuperset(base.side.imports.files)
        same_python = base.side.planner.interpreter == head.side.planner.interpreter
        return base.status == "build_failed" or bool(only_lent and same_python)

    def _time(self, findings: list[Finding]) -> Iterator[Progress]:
        work = self._work
        with work.locks.working():
            if any(map(_sides, findings)):
                self._pool_caches()
        with work.locks.timing(work.device.hardware):
            yield from self._sample([sides for one in findings if len(sides := _sides(one)) == 2])
            paired = {candidate for sides in self._timings if all(one.ok for one in sides) for candidate in sides}
            alone = [sides[-1:] for one in findings if (sides := _sides(one)) and sides[-1] not in paired]
            yield from self._sample(alone)

    def _conclude(self, findings: list[Finding]) -> None:
        work = self._work
        for finding in findings:
            finding.timing = self._timings.get(_sides(finding))
            finding.notes += remarks(finding, work.device)
            if not (finding.base and finding.base.ok and finding.head and finding.head.ok):
                finding.verdict = None if finding.verdict == "workload_changed" else finding.verdict
        for _, (baseline, *others) in groupby(findings if not work.across_commits else [], lambda one: one.case):
            relate_to_baseline(baseline, others, lambda: baseline.timing)  # noqa: B023

    def _pool_caches(self) -> None:
        """A kernel that is the same on both sides then runs as the same binary, with the same autotuned choice."""
        sides = [verifier.side for verifier in self._verifiers.values()]
        if len(sides) == 2:
            base, head = sides
            pool = self._work.workspace.scratch / f"{base.folder.name}-pool"
            request = m.PoolCaches(folders=[str(head.caches), str(base.caches)], target=str(pool))
            self._parents.of(head).ask(request, m.Done, self._work.method.timeout_s + 600)
            base.caches = head.caches = pool

    def _sample(self, wanted: list[Calls]) -> Iterator[Progress]:
        if not wanted:
            return
        work, shown = self._work, -float(_PROGRESS_S)
        with closing(CallSource(self._parents, work, wanted)) as source:
            sampler = Sampler(source, work.method, wanted)
            for count, _ in enumerate(sampler.rounds(), start=1):
                self._timings |= sampler.timings
                if sampler.undecided and time.monotonic() > shown + _PROGRESS_S:
                    text = f"{work.benchmark} on python: block {count}, {sampler.undecided} of {len(wanted)} still open"
                    yield Progress(text, len(work.cases) - 1, len(work.cases))
                    shown = time.monotonic()


def _sides(finding: Finding) -> Calls:
    """The finding's candidates that can be timed."""
    able = tuple(one for one in (finding.base, finding.head) if isinstance(one, CallCandidate) and one.ok)
    return able if finding.head and finding.head.ok else ()
