"""What the pipeline and a runner, which has a device open, say to each other: each request, then its answer."""

# ruff: noqa: F403, F405

from pathlib import Path
from typing import Annotated

from pydantic import Field

from kernwatch.reports.backends import Backend
from kernwatch.reports.models import BuildCost, Cache, CodeDiff, Device, Message, Model
from kernwatch.workers.wire.plans import *  # a plan's parts are passed on to the runner


class ListDevices(Model):
    backend: Backend


class Devices(Model):
    devices: list[Device] = []
    reason: Message = ""
    needs_package: bool = False


class Fork(Model):
    """Hands the line to a new process, until that is told to `Leave`."""

    backend: Backend


class Leave(Model):
    pass


class Open(Model):
    device: Device
    cache_dir: str


class Compile(Model):
    root: str
    python_path: list[str]
    commit: str | None
    recipe: Recipe
    scratch: str


class Artifact(Model):
    folder: str
    digests: list[str]
    """Of what was built, then of what the driver made from it. Artifacts that share one are the same code."""
    cost: BuildCost
    notes: list[Message] = []
    opens_files: bool = False
    """What it does may depend on its commit's files, so equal code does not make it identical."""
    fresh: bool = False
    """Not launched yet, so its cost is not complete."""
    entry: Path | None = None
    """Where in the cache it will go."""


class Side(Model):
    """A built variant and its data."""

    id: int
    launches: list[Launch]
    artifacts: list[Artifact]
    buffers: dict[str, Contents]
    folder: str
    root: str
    """Its checkout."""


class Verify(Model):
    side: Side
    unseen: Unseen | None


class Verified(Model):
    artifacts: list[Artifact]
    """With what the driver compiled at the first launch added to their cost."""
    outputs: list[Outputs]


class Arrange(Model):
    """Readies one side, or two on the same buffers, for timing. With none, frees the last ones' memory."""

    sides: list[Side]
    cache: Cache
    harmless_feedback: bool


class TimeBlock(Model):
    least_s: float


class Samples(Model):
    """One block's times."""

    samples: list[list[Annotated[float, Field(ge=1e-6, le=1e15)]]]
    """For each side, the time per launch."""
    tick_ns: Annotated[float, Field(ge=0, le=1e9)]
    """The timer's resolution, per launch."""
    calls: Annotated[int, Field(ge=1, le=1 << 40)] | None = None
    """How many launches each sample is the mean of. None where a longer block would hold no more of them."""


class Block(Samples):
    outputs: list[list[Outputs]]
    """For each side, what it gave, unless the planner has seen the same bytes before."""


class Sanitize(Model):
    """To a checker's child, which builds the side again and runs it once."""

    device: Device
    root: str
    python_path: list[str]
    side: Side
    timeout: float


class Sanitized(Model):
    finding: Message | None = None
    note: Message | None = None
    """Where there is no finding: that it was checked, or why it was not."""


class VerifyAgain(Model):
    """Gives other inputs to each side as it was last timed, then frees their memory."""

    unseen: list[Unseen | None]


class VerifiedAgain(Model):
    outputs: list[list[Outputs]]


class Diff(Model):
    """Between the code in two lists of artifacts' folders. It needs no open device."""

    backend: Backend
    base: list[str]
    head: list[str]


class Text(Model):
    text: CodeDiff
