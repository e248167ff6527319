"""What the pipeline and its child processes say to each other: each request, then its answer."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from kernwatch.reports.backends import Backend
from kernwatch.reports.models import BuildCost, Cache, CodeDiff, Device, Message, Model, Name, Status, Values


class Done(Model):
    pass


class Failure(Model):
    status: Status
    message: Message


# To the planner, which runs one commit's bench.py.


class Scalar(Model):
    dtype: str
    hex: str


class Pointer(Model):
    buffer: str


class LocalMemory(Model):
    nbytes: int


class Command(Model):
    argv: list[str]
    folder: str
    inputs: list[str]
    timeout: float


class Recipe(Model):
    """All that decides a kernel's code. Paths start at the checkout's root."""

    source: str
    entry: str
    defines: dict[str, str] = {}
    include: list[str] = []
    flags: list[str] = []
    compiler: str | None = None
    link: list[str] = []
    constants: dict[str, Scalar] = {}
    group_size: list[int] | None = None
    command: Command | None = None


class Launch(Model):
    recipe: Recipe
    args: list[Pointer | Scalar | LocalMemory]
    groups: list[int]


class PlannedVariant(Model):
    values: Values
    launches: list[Launch]


class PlannedCase(Model):
    values: Values
    variants: list[PlannedVariant]
    bytes: Annotated[float, Field(ge=0, le=1e24)] | None
    operations: Annotated[float, Field(ge=0, le=1e24)] | None


class Describe(Model):
    root: str
    python_path: list[str]
    folder: str
    backends: list[Backend]
    full: bool


class Plan(Model):
    name: Name | None
    threshold: Annotated[float, Field(gt=0, le=1000)] | None
    cache: Cache
    harmless_feedback: bool
    check: str
    """A fingerprint of the tolerances and the check function."""
    first_values: Values
    cases: dict[Backend, list[PlannedCase]]


class Subject(Model):
    """One variant of one case."""

    backend: Backend
    case: Values
    variant: Values


class Prepare(Model):
    subject: Subject


class Contents(Model):
    role: Literal["input", "output", "in_place", "scratch"]
    nbytes: int
    offset: int = 0
    file: str | None = None
    """Named after its digest. Null where the buffer starts poisoned."""


class Prepared(Model):
    buffers: dict[str, Contents]
    folder: str
    """Where the buffers' files are."""
    own_check: bool
    """The benchmark's own code has a say in whether outputs are right."""
    inputs: Name
    """A fingerprint of the logical inputs."""
    expected: Name


class ExportProblem(Model):
    case: Values


class ProblemFile(Model):
    case: Values
    path: str


class Outputs(Model):
    """What a run left in a variant's output buffers, in files."""

    files: dict[str, str]
    poison: int


class Check(Model):
    subject: Subject
    outputs: Outputs


class Objection(Model):
    message: Message | None


# To the runner, which has a device open.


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


class Verify(Model):
    side: Side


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


class Block(Samples):
    outputs: list[list[Outputs]]
    """For each side, what it gave, unless the planner has seen the same bytes before."""


class Diff(Model):
    base: list[Artifact]
    head: list[Artifact]


class Text(Model):
    text: CodeDiff
