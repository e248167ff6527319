"""Why two Python calls differ."""

from collections.abc import Iterable

from kernwatch.workers.evidence.calls import gpu_differences, line_differences
from kernwatch.workers.evidence.toolchains import library_versions
from kernwatch.workers.host.nvml import compute_capability
from kernwatch.workers.pipeline.calls.callers import Caller, Parents
from kernwatch.workers.pipeline.calls.candidate import CallCandidate
from kernwatch.workers.pipeline.calls.side import Side
from kernwatch.workers.pipeline.calls.verifier import first_call_timeout_s
from kernwatch.workers.pipeline.why import Explainer
from kernwatch.workers.pipeline.work import Finding, Work
from kernwatch.workers.wire import calls as m
from kernwatch.workers.wire.evidence import Evidence
from kernwatch.workers.wire.traces import Lines, TraceLines


def explain_calls(findings: Iterable[Finding], parents: Parents, work: Work, explainer: Explainer) -> None:
    callers: dict[Side, Caller] = {}
    timeout = first_call_timeout_s(work)

    def lines(candidate: CallCandidate, seconds: float) -> Lines:
        side = candidate.side
        if not (side in callers and callers[side].alive):
            callers[side] = Caller(parents.of(side), side)
            callers[side].hear(m.Done)
        callers[side].ask(m.Arrange(subject=candidate.subject), m.Arranged, timeout)
        return callers[side].ask(TraceLines(seconds=seconds), Lines, timeout)

    for finding, change in explainer.worst_first(findings):
        base, head, thorough = finding.base, finding.head, explainer.is_thorough(change)
        assert isinstance(base, CallCandidate) and isinstance(head, CallCandidate)
        on_host = work.device.kind == "cpu" or base.whole_call or head.whole_call
        with explainer.gathering(finding, thorough) as gathered:
            if base.profile and head.profile:
                capability = compute_capability(work.device.hardware)
                gathered.append(
                    Evidence(clues=list(gpu_differences(base.profile, head.profile, change, on_host, capability)))
                )
            if on_host or base.side.planner.interpreter != head.side.planner.interpreter:
                with work.locks.verifying(work.device.hardware):
                    before, after = (lines(one, explainer.profile_s(thorough)) for one in (base, head))
                gathered.append(Evidence(toolchain=library_versions(before.versions, after.versions)))
            if on_host:
                clues = sorted(line_differences(before, after, change), key=lambda clue: -clue.weight)[:50]
                if work.device.kind == "gpu":  # a line that waits for the GPU only repeats what its kernels say
                    clues = [one.model_copy(update={"weight": one.weight * 0.9}) for one in clues]
                gathered.append(Evidence(clues=clues))
            if thorough:
                gathered.append(Evidence(unavailable=["counters, which are not read for Python calls"]))
    for caller in callers.values():
        caller.end()
