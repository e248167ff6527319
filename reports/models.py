"""The report and its parts, as they are printed, sent and stored."""

import sys
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StrictBool, StrictFloat, StrictInt, computed_field

from kernwatch.reports.backends import Backend
from kernwatch.reports.terms import MAX_MESSAGE as MAX_MESSAGE
from kernwatch.reports.terms import Cache as Cache
from kernwatch.reports.terms import Status as Status
from kernwatch.reports.terms import clip as clip
from kernwatch.reports.terms import label as label

Verdict = Literal["slower", "faster", "same", "inconclusive", "added", "removed", "workload_changed"]

FAILURES: frozenset[Status] = frozenset({"wrong", "build_failed", "crashed", "timed_out"})

UNVERIFIED = "Unverified: no check showed that this code is right. Give the suite a check command."

MAX_NAME = 200
MAX_DIFF = 20_000
MAX_SAMPLES = 10_000
MAX_IMPROVEMENTS = 64
MAX_REASONS = 10

# Reading the fields' docstrings would take a fifth of a child process's start-up, and only schemas show them.
_DESCRIBED = "kernwatch.workers.children" not in sys.modules


def _storable(text: str) -> str:
    if "\0" in text:
        raise ValueError("must not contain a NUL character")
    return text


Name = Annotated[str, Field(max_length=MAX_NAME), AfterValidator(_storable)]
Message = Annotated[str, Field(max_length=MAX_MESSAGE), AfterValidator(_storable)]
CodeDiff = Annotated[str, Field(max_length=MAX_DIFF), AfterValidator(_storable)]
Value = StrictBool | StrictInt | StrictFloat | Name
Values = Annotated[dict[Name, Value], Field(max_length=32)]
Nanoseconds = Annotated[float, Field(gt=0)]
Count = Annotated[int, Field(ge=0, lt=2**62)]


class Model(BaseModel):
    """Immutable, finite, and tolerant of fields that a later version adds."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, use_attribute_docstrings=_DESCRIBED, defer_build=True)

    @classmethod
    def model_rebuild(cls, **options: Any) -> bool | None:
        """By default pydantic reads the locals of a model's first user, which can crash Python 3.13.0 to 3.13.2."""
        options.setdefault("_types_namespace", {})
        return super().model_rebuild(**options)


class Ceilings(Model):
    """The best that a device was measured to do."""

    gb_per_s: float | None = None
    """Bytes read and written by a copy too large for the caches."""
    gflop_per_s: float | None = None
    """32-bit multiply-adds, each counted as two operations."""
    launch_floor_ns: float | None = None
    """The time reported for a kernel that does nothing."""


class Device(Model):
    """One backend on one piece of hardware."""

    backend: Backend
    name: Name
    """The model, such as `NVIDIA H100 80GB HBM3`. Identical hardware has one name."""
    hardware: Name
    """Which piece of its host this is: `cpu`, or `gpu-` and a UUID or bus address. Backends agree on it."""
    driver: Name = ""
    compiler: Name = ""
    model: Name = ""
    """What tells it from other models under any version of its driver, as `name` may not. It decides its series."""
    former_name: Name = ""
    """Where an earlier release named it otherwise."""
    ceilings: Ceilings | None = None

    @property
    def kind(self) -> Literal["cpu", "gpu"]:
        return "cpu" if self.hardware == "cpu" else "gpu"


class BuildCost(Model):
    """What it took to build a variant. A figure that the toolchain does not truly report is null."""

    time_ns: float | None = None
    """With caches off, including what the driver compiles at the first launch."""
    code_bytes: Count | None = None
    registers: Count | None = None
    spill_bytes: Count | None = None
    shared_bytes: Count | None = None


class Activity(Model):
    """One kind of work that a Python call gives its GPU, or one kind of wait for it. The figures are for one call."""

    kind: Literal["kernel", "copy", "fill", "sync"]
    name: Message
    """A kernel's name; a copy's direction; what a `sync` waits for: `stream`, `event` or `device`."""
    count: float
    time_ns: float
    """Of all of them: the device's time, or for a `sync` the host's."""
    bytes: Count | None = None
    registers: Count | None = None
    """This and the next three are of a kernel's longest launch."""
    shared_bytes: Count | None = None
    groups: Count | None = None
    group_size: Count | None = None


class CallProfile(Model):
    """What one side's Python call does. The times are medians, and are not paired."""

    call_ns: Nanoseconds
    """From the call until its work is done, on the host's clock."""
    device_ns: Nanoseconds | None = None
    """For which a GPU is busy, over all streams."""
    activities: Annotated[list[Activity], Field(max_length=32)] = []
    """The longest first."""
    autotuned: Annotated[dict[Name, Message], Field(max_length=32)] = {}
    """What Triton's autotuner chose, by kernel."""


class Reason(Model):
    """One measured difference that may account for a change."""

    text: Message
    """A sentence, with names from the measured code between backticks."""
    kind: Name = ""
    """Such as `vectorisation` or `occupancy`. `unknown` says that nothing accounts for the change, and `unavailable`
    which evidence could not be had."""
    function: Name | None = None


class LoopListing(Model):
    """The generated code of the loop that a change is put down to."""

    function: Name
    text: Message
    marked: Annotated[list[Count], Field(max_length=256)] = []
    """The lines, from 0, whose operation the other side's loop lacks."""


class Conditions(Model):
    """The state of the hardware while it was timed, where it can be read."""

    clock_mhz: float | None = None
    load: float | None = None
    """The host's one-minute load average."""
    throttled: bool | None = None
    shared: bool | None = None
    """Whether another Slurm job ran on the node. Null outside Slurm, or where the node hides its processes."""


class Improvement(Model):
    """A variant that was the best so far, by a search's short timings."""

    evaluation: Count
    variant: Values
    time_ns: Nanoseconds


class Overall(Model):
    """The one variant that is best over all of a benchmark's cases, and what it loses to one case's winner."""

    variant: Values
    change: float
    interval: tuple[float, float]


class Tuned(Model):
    """How a search came to its winner."""

    ties: Annotated[list[Values], Field(max_length=64)]
    """The leaders that the final race could not tell from the winner."""
    legal: Count
    """How many variants there were to choose from."""
    evaluations: Count
    improvements: Annotated[list[Improvement], Field(max_length=MAX_IMPROVEMENTS)] = []
    axis_costs: Annotated[dict[Name, float], Field(max_length=32)] = {}
    """For each axis, what another value than the winner's typically cost, as a fraction. From the short timings."""
    overall: Overall | None = None


class Winner(Tuned):
    """The best variant of one case on one device. The `base_variant` is the baseline variant, unless that won."""

    benchmark: Name
    case: Values
    variant: Values
    backend: Backend | None
    device: Name
    time_ns: Nanoseconds
    base_variant: Values | None = None
    verdict: Verdict | None = None
    change: float | None = None
    interval: tuple[float, float] | None = None


class Result(Model):
    """One variant, case and device: head's measurement and, where there is one, its comparison.

    Fields named `base_…` describe what head was compared with: the base commit's kernel, or in a report with no base
    commit, the baseline variant.
    """

    benchmark: Name
    case: Values
    variant: Values
    backend: Backend | None
    """Null only for a result that was imported from another harness."""
    device: Name
    cache: Cache = "warm"

    status: Status | None
    """Head's. Null only where head has no such kernel (`removed`)."""
    message: Message | None = None
    time_ns: Nanoseconds | None = None
    """Of one launch that nothing disturbed."""
    verified: bool | None = None
    """Head's outputs were checked and right: for a benchmark program, its `check` passed. Null where not recorded."""

    verdict: Verdict | None = None
    change: float | None = None
    """New time ÷ old time − 1."""
    interval: tuple[float, float] | None = None
    """The change's 95% interval, valid under the stopping rule."""
    threshold: float | None = None
    """The smallest change that counts, as a fraction."""
    detectable: float | None = None
    """The smallest change that this comparison could have flagged, given its noise."""
    identical: bool = False
    """Both sides have the same code, launch and inputs."""

    base_status: Status | None = None
    base_message: Message | None = None
    base_time_ns: Nanoseconds | None = None
    """`time_ns` less the change."""
    base_variant: Values | None = None

    build: BuildCost | None = None
    base_build: BuildCost | None = None
    call: CallProfile | None = None
    """For the backend `python`."""
    base_call: CallProfile | None = None
    code_diff: CodeDiff | None = None
    """A unified diff of the generated code, from base to head, where the toolchain gives text."""
    why: Annotated[list[Reason], Field(max_length=MAX_REASONS)] = []
    """Of a `slower` or `faster` result. The first accounts for the most time."""
    hot_loop: LoopListing | None = None
    base_hot_loop: LoopListing | None = None

    gb_per_s: float | None = None
    gflop_per_s: float | None = None
    workload: Name | None = None
    """A fingerprint of the inputs, for marking a history. Verdicts never rest on it."""
    check_changed: bool = False
    """Head's tolerance or check function differs from base's."""
    notes: Annotated[list[Message], Field(max_length=20)] = []
    """Reasons to read the figures with care."""
    tuned: Tuned | None = None
    """Only on the winner of a search."""
    conditions: Conditions | None = None
    measuring_s: float | None = None
    """Wall time spent in the timing step, with loading and checking, but without starting a process."""

    samples_ns: Annotated[list[float], Field(max_length=MAX_SAMPLES)] = []
    """Time per launch of each sample. Equal positions in `base_samples_ns` were taken as a pair."""
    base_samples_ns: Annotated[list[float], Field(max_length=MAX_SAMPLES)] = []
    block_sizes: Annotated[list[Count], Field(max_length=MAX_SAMPLES)] = []
    """How many consecutive samples belong to each block."""

    @property
    def failed(self) -> bool:
        return self.status in FAILURES

    @property
    def newly_failing(self) -> bool:
        """Head has stopped being `ok`, or brings a new kernel that fails."""
        if self.base_status == "ok":
            return self.status not in ("ok", None)
        return self.failed and self.base_status not in FAILURES

    @property
    def recovered(self) -> bool:
        """Head works, and what it was compared with fails."""
        return self.status == "ok" and self.base_status in FAILURES

    @property
    def unverified(self) -> bool:
        """It has a time, though nothing says that the code is right. A kernel never does."""
        return self.status == "ok" and not self.verified and (self.verified is False or self.backend == "command")

    @property
    def undecided(self) -> bool:
        return self.verdict in ("inconclusive", "workload_changed")


def result_key(source: Any) -> tuple[Any, ...]:
    """What a result, or a series of them, measures. The order of a case's or variant's values does not count."""
    values = frozenset(source.case.items()), frozenset(source.variant.items())
    return source.benchmark, *values, source.backend, source.device, source.cache


class Gap(Model):
    """Something that was asked for and not measured."""

    reason: Message
    benchmark: Name | None = None
    backend: Backend | None = None
    device: Name | None = None
    error: bool = False
    """The benchmark itself is at fault, as with a mistake in head's `bench.py`. Otherwise a device was missing."""
    host: bool = False
    """The host is at fault: its disk or memory was full, or a process was killed from outside."""


class Commit(Model):
    sha: Name | None
    """Null for a working tree."""
    subject: Message = ""


class Report(Model):
    """All results of a job or of a local run."""

    version: Literal[1] = 1
    head: Commit | None = None
    base: Commit | None = None
    results: list[Result]
    devices: list[Device] = []
    gaps: list[Gap] = []
    notes: list[Message] = []
    """Reasons to read the whole report with care."""
    paired: bool = True
    """False for two result files that were set side by side, which `head` and `base` then name."""
    partial: bool = False
    """The command was interrupted, and these are its results so far."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def winners(self) -> list[Winner]:
        """Of a search: one for each benchmark, case and device."""
        return [Winner.model_validate(dict(one) | dict(one.tuned)) for one in self.results if one.tuned]
