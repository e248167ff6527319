"""What the pipeline and a planner, which runs one commit's `bench.py`, say to each other."""

from typing import Annotated, Literal

from kernwatch.reports.backends import Backend
from kernwatch.reports.terms import Cache, Status
from kernwatch.workers.wire.records import Limits, Message, Name, Record, Reported, Values


class Done(Record):
    pass


class Failure(Record):
    status: Status
    message: Message


class Scalar(Record):
    dtype: str
    hex: str
    count: int = 1
    """Above 1 for a vector."""
    pointers: dict[str, str] = {}
    """In a struct: by offset, the buffer whose address belongs there."""


class Pointer(Record):
    buffer: str
    by_address: bool = False


class UniformBlock(Record):
    hex: str


class Sampling(Record):
    filter: Literal["nearest", "linear"]
    address: Literal["edge", "border", "repeat", "mirror"]
    normalized_coordinates: bool


class ImageView(Record):
    name: str
    buffer: str
    """Its key among the variant's buffers."""
    sampler: Sampling | None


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
    subgroup_size: int | None = None
    command: Command | None = None


Argument = ImageView | Pointer | Scalar | LocalMemory | UniformBlock | Sampling


class Launch(Record):
    recipe: Recipe
    args: list[Argument]
    groups: list[int]
    """For OpenCL with no group size, the work items."""
    setup: bool = False
    fills: list[str] = []
    """The scratch buffers of a set-up launch."""


class PlannedVariant(Record):
    values: Values
    launches: list[Launch]
    mistake: Message | None = None
    """What its kernel function did wrong. It then has no launches."""


class PlannedCase(Record):
    values: Values
    variants: list[PlannedVariant]
    bytes: Annotated[float, Limits(ge=0, le=1e24)] | None
    operations: Annotated[float, Limits(ge=0, le=1e24)] | None


class PlannedSuite(Record):
    """A command that is a string is for `sh -c`."""

    command: str | list[str]
    format: str | None
    pattern: str | None
    build: Command | None
    check: str | list[str] | None
    device: Literal["cpu", "gpu"] | None


class PlannedCalls(Record):
    devices: list[Literal["cpu", "cuda"]]
    """Those that its calls may be for."""
    own_check: bool
    build: Command | None


class Describe(Record):
    root: str
    python_path: list[str]
    folder: str
    backends: list[Backend]
    full: bool
    suite: dict[str, str] | None = None
    """Stands in for the `bench.py`."""
    working_tree: str | None = None
    variants: list[str] = []
    """The task's filter."""
    searching: bool = False
    """The plan lists no variants, as there may be millions."""


class Survey(Record):
    case: Values


class LegalVariants(Record):
    axes: dict[Name, list[Annotated[bool | int | float | str, Reported("Value")]]]
    combinations: Annotated[int, Limits(ge=1, le=1 << 24)]
    mask: str
    """In hexadecimal, a bit for each combination of the axes, in the order of `itertools.product`."""


class DescribeCase(Record):
    backend: Backend
    case: Values
    variants: list[Values]


class Plan(Record):
    name: Name | None
    threshold: Annotated[float, Limits(gt=0, le=1000)] | None
    cache: Cache
    harmless_feedback: bool
    check: str
    """A fingerprint of the tolerances and the check function."""
    first_values: Values
    cases: dict[Backend, list[PlannedCase]]
    suite: PlannedSuite | None = None
    calls: PlannedCalls | None = None


class Subject(Record):
    """One variant of one case."""

    backend: Backend
    case: Values
    variant: Values


class Prepare(Record):
    subject: Subject


class Texels(Record):
    """An image's format and size. A side that it lacks is 0."""

    dtype: str
    nbytes: int
    channels: int
    width: int
    height: int = 0
    depth: int = 0
    normalized: bool = False
    over_buffer: bool = False
    layered: bool = False
    """Its last side counts the layers of an array. The driver learns this from the kernel, and the next too."""
    storage: bool = False
    """A kernel may write it."""

    @property
    def extent(self) -> tuple[int, ...]:
        return tuple(filter(None, (self.width, self.height, self.depth)))

    @property
    def shape(self) -> tuple[int, ...]:
        return (*reversed(self.extent), self.channels)


class Contents(Record):
    role: Literal["input", "output", "in_place", "scratch"]
    nbytes: int
    offset: int = 0
    file: str | None = None
    """Named after its digest. Null where the buffer starts poisoned."""
    texels: Texels | None = None


class Unseen(Record):
    """Other inputs for the same buffers."""

    draw: int
    buffers: dict[str, Contents]


class Prepared(Record):
    buffers: dict[str, Contents]
    unseen: list[Unseen] = []
    """The first is for before the timing, and the last for after it."""
    doubts: list[Message] = []
    """Wrong kernels that the check would pass."""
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
    draw: int = 0
    """Which inputs it was given: 0 for those that are timed."""


class Check(Record):
    subject: Subject
    outputs: Outputs
    keep: bool = False
    """Write them out if they are right, for the other commit to judge."""


class Objection(Record):
    message: Message | None
    kept: str | None = None


class Judge(Record):
    """Holds the other commit's outputs to this one's tolerances or check."""

    case: Values
    path: str
