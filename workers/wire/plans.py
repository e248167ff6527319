"""What the pipeline and a planner, which runs one commit's `bench.py`, say to each other."""

from typing import Annotated, Literal

from kernwatch.reports.backends import Backend
from kernwatch.reports.terms import Cache, Status
from kernwatch.workers.wire.records import Limits, Message, Name, Record, Values


class Done(Record):
    pass


class Failure(Record):
    status: Status
    message: Message


class Scalar(Record):
    dtype: str
    hex: str


class Pointer(Record):
    buffer: str


class LocalMemory(Record):
    nbytes: int


class Command(Record):
    argv: list[str]
    folder: str
    inputs: list[str]
    timeout: float


class Recipe(Record):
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


class Launch(Record):
    recipe: Recipe
    args: list[Pointer | Scalar | LocalMemory]
    groups: list[int]


class PlannedVariant(Record):
    values: Values
    launches: list[Launch]


class PlannedCase(Record):
    values: Values
    variants: list[PlannedVariant]
    bytes: Annotated[float, Limits(ge=0, le=1e24)] | None
    operations: Annotated[float, Limits(ge=0, le=1e24)] | None


class Describe(Record):
    root: str
    python_path: list[str]
    folder: str
    backends: list[Backend]
    full: bool


class Plan(Record):
    name: Name | None
    threshold: Annotated[float, Limits(gt=0, le=1000)] | None
    cache: Cache
    harmless_feedback: bool
    check: str
    """A fingerprint of the tolerances and the check function."""
    first_values: Values
    cases: dict[Backend, list[PlannedCase]]


class Subject(Record):
    """One variant of one case."""

    backend: Backend
    case: Values
    variant: Values


class Prepare(Record):
    subject: Subject


class Contents(Record):
    role: Literal["input", "output", "in_place", "scratch"]
    nbytes: int
    offset: int = 0
    file: str | None = None
    """Named after its digest. Null where the buffer starts poisoned."""


class Prepared(Record):
    buffers: dict[str, Contents]
    folder: str
    """Where the buffers' files are."""
    own_check: bool
    """The benchmark's own code has a say in whether outputs are right."""
    inputs: Name
    """A fingerprint of the logical inputs."""
    expected: Name


class ExportProblem(Record):
    case: Values


class ProblemFile(Record):
    case: Values
    path: str


class Outputs(Record):
    """What a run left in a variant's output buffers, in files."""

    files: dict[str, str]
    poison: int


class Check(Record):
    subject: Subject
    outputs: Outputs


class Objection(Record):
    message: Message | None
