"""Why an entry of two programs differs."""

from collections.abc import Iterable

from kernwatch.workers.evidence.toolchains import build_command
from kernwatch.workers.pipeline.programs.candidate import ProgramCandidate
from kernwatch.workers.pipeline.why import Explainer
from kernwatch.workers.pipeline.work import Finding, Work
from kernwatch.workers.wire.evidence import Evidence, ExplainEntry

_SHORTEST_PROFILE_S = 0.02  # or the program's start would have most of the samples


def explain_entries(findings: Iterable[Finding], work: Work, explainer: Explainer) -> None:
    for finding, change in explainer.worst_first(findings):
        base, head, thorough = finding.base, finding.head, explainer.is_thorough(change)
        assert isinstance(base, ProgramCandidate) and isinstance(head, ProgramCandidate)
        run_s = head.program.start_s + max(_SHORTEST_PROFILE_S, change.slow_ns / 1e9)
        seconds = explainer.profile_s(thorough, 2 * run_s)
        request = ExplainEntry(
            sites=(base.program.site, head.program.site),
            name=head.name,
            times_ns=(change.before_ns, change.after_ns),
            profile_s=seconds and max(seconds, _SHORTEST_PROFILE_S),
            thorough=thorough,
        )
        with explainer.gathering(finding, thorough) as gathered, work.locks.verifying(work.device.hardware):
            gathered.append(Evidence(toolchain=build_command(*(site.suite.build for site in request.sites))))
            gathered.append(head.program.evidence(request))
