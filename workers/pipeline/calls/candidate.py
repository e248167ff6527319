"""What the pipeline knows of one variant of one commit's call."""

from dataclasses import dataclass, field
from statistics import median

from kernwatch.reports.models import Activity, BuildCost, CallProfile
from kernwatch.workers.pipeline.calls.side import Side
from kernwatch.workers.pipeline.candidate import Candidate
from kernwatch.workers.wire import calls as m

_LEAST_BUILD_NS = 10e6  # any first call is slower than the next, by about this much at most


@dataclass(kw_only=True, eq=False)
class CallCandidate(Candidate):
    side: Side
    subject: m.Subject
    whole_call: bool = False
    """On a GPU, it asks to be judged on the whole call's time."""
    problem: m.Posed | None = None
    build_ns: float = 0
    remembers: float | None = None
    gpu_share: float = 0
    concluded: m.Concluded | None = None
    call_ns: list[float] = field(default_factory=list)
    """The median of each block."""
    device_ns: list[float] = field(default_factory=list)

    @property
    def answers(self) -> tuple[str, str] | None:
        """Fingerprints of what it is given, and of what it must give."""
        return (self.problem.inputs, self.problem.expected) if self.problem else None

    @property
    def cost(self) -> BuildCost | None:
        if not self.verified:
            return None
        kernels = [one for one in self.concluded.activities if one.kind == "kernel"] if self.concluded else []
        return BuildCost(
            time_ns=self.build_ns if self.build_ns > _LEAST_BUILD_NS else None,
            registers=max((one.registers or 0 for one in kernels), default=None),
            shared_bytes=max((one.shared_bytes or 0 for one in kernels), default=None),
        )

    @property
    def notes(self) -> list[str]:
        return self.problem.doubts if self.ok and self.problem else []

    @property
    def profile(self) -> CallProfile | None:
        if not (self.ok and self.concluded and self.call_ns):
            return None
        return CallProfile(
            call_ns=median(self.call_ns),
            device_ns=median(self.device_ns) if self.device_ns else None,
            activities=[Activity(**vars(one)) for one in self.concluded.activities],
            autotuned=self.concluded.autotuned,
        )
