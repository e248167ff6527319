"""The input and output of a way to measure (kernels, Python calls or programs), for one device."""

from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from kernwatch.reports.models import Device, Gap, LoopListing, Reason, Tuned, Values, Verdict, clip, label
from kernwatch.reports.unmatched import Unmatched
from kernwatch.workers.host.child import Workspace
from kernwatch.workers.host.locks import Locks
from kernwatch.workers.pipeline.candidate import Candidate
from kernwatch.workers.pipeline.matching import Match
from kernwatch.workers.pipeline.planning import Planner
from kernwatch.workers.pipeline.timing import Method, Timing
from kernwatch.workers.task import Options
from kernwatch.workers.wire.messages import PlannedCase

T = TypeVar("T")


@dataclass(frozen=True)
class Progress:
    text: str
    done: int
    total: int
    """Cases, over all devices."""
    unmatched: Unmatched | None = None


class Kept(ExitStack):
    """Things that are started once for a device, such as processes, and reused by each round of a search."""

    def __init__(self) -> None:
        super().__init__()
        self._things: dict[type, Any] = {}

    def one(self, kind: type[T], start: Callable[[], T]) -> T:
        if kind not in self._things:
            self._things[kind] = start()
        thing: T = self._things[kind]
        return thing


@dataclass(frozen=True)
class Work:
    """One benchmark on one device."""

    benchmark: str
    device: Device
    cases: Sequence[tuple[PlannedCase, list[Match]]]
    base: Planner | None
    """Without a base commit this is `head`, and variants are compared with the baseline variant."""
    head: Planner | None
    laid: set[str]
    """The files that were copied from head to base, because base lacks the benchmark."""
    method: Method
    workspace: Workspace
    locks: Locks
    cache: Path
    options: Options
    kept: Kept = field(default_factory=Kept)

    @property
    def across_commits(self) -> bool:
        return self.base is not self.head

    def starting(self, index: int) -> Progress:
        text = f"{self.benchmark} {label(self.cases[index][0].values)} on {self.device.backend}"
        return Progress(text, index, len(self.cases))

    def gap(self, reason: str, error: bool) -> Gap:
        device = self.device
        return Gap(
            reason=clip(reason), error=error, benchmark=self.benchmark, backend=device.backend, device=device.name
        )


@dataclass
class Finding:
    """The outcome for one variant of one case, before it is written as a `Result`."""

    case: PlannedCase
    variant: Values
    head: Candidate | None = None
    base: Candidate | None = None
    timing: Timing | None = None
    verdict: Verdict | None = None
    """Set only for a verdict that does not come from timing, such as `added`."""
    identical: bool = False
    baseline_ns: float | None = None
    """The baseline variant's time. This variant's is derived from it and the change, so that drift cannot reorder them.
    """
    code_diff: str | None = None
    why: list[Reason] = field(default_factory=list)
    loops: tuple[LoopListing, LoopListing] | None = None
    tuned: Tuned | None = None
    notes: list[str] = field(default_factory=list)


Way = Callable[[Work], Generator[Finding | Gap | Progress, None, None]]
"""A way to measure. It builds and verifies the candidates, and times them through a `BlockSource` of its own."""


def relate_to_baseline(baseline: Finding, others: Sequence[Finding], time_alone: Callable[[], Timing | None]) -> None:
    """Without a base commit: gives the baseline variant a time, from its comparisons if it had any."""
    if baseline.head and baseline.head.ok:
        paired = [other.timing.of_base() for other in others if other.timing and other.timing.estimate]
        baseline.timing = min(paired, key=lambda one: one.time_ns) if paired else time_alone()
    for other in others:
        if baseline.timing and other.timing and (other.timing.estimate or other.identical):
            other.baseline_ns = baseline.timing.time_ns
