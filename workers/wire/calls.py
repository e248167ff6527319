"""What the pipeline says to a caller, which runs one side's Python calls, and to the parent that it is forked from."""

from typing import Annotated, Literal

from kernwatch.reports.terms import Cache, Status
from kernwatch.workers.wire.plans import Done as Done
from kernwatch.workers.wire.plans import Failure as Failure
from kernwatch.workers.wire.plans import Judge as Judge
from kernwatch.workers.wire.plans import Objection as Objection
from kernwatch.workers.wire.plans import Subject as Subject
from kernwatch.workers.wire.records import Limits, Message, Name, Record, Values
from kernwatch.workers.wire.traces import Lines as Lines
from kernwatch.workers.wire.traces import TraceLines as TraceLines

MAX_ACTIVITIES = 32

Time = Annotated[float, Limits(ge=1e-6, le=1e15)]
Count = Annotated[int, Limits(ge=0, le=2**61)]


class RunCommand(Record):
    """To a shell: a command that makes an environment, or builds an extension."""

    argv: list[str]
    folder: str
    timeout: float


# To the parent.


class Preload(Record):
    """Imports libraries once, for all the callers that are forked afterwards."""

    modules: list[str]
    project: list[str]
    """Top-level names that must be left to each caller."""


class Preloaded(Record):
    harmless: Count | None
    """Where the process is no longer fit to be forked: how many of the modules came before the one that did it."""


class Tell(Record):
    """Passes a request on to a caller, which is forked if it is new."""

    caller: int
    line: str


class Hear(Record):
    """Waits for a caller's answer, which is then this request's, and freezes the caller."""

    caller: int
    line: str = ""
    """A request to pass on first."""


class End(Record):
    caller: int


class PoolCaches(Record):
    """Copies what the sides compiled and autotuned into one folder. Of two equal entries, the later stays."""

    folders: list[str]
    target: str


# To a caller.


class Start(Record):
    root: str
    folder: str
    path: list[str]
    """The checkout's folders that come first on the import path."""
    working_tree: str | None
    """What an editable install would point at."""
    own: str
    """A folder for this side's problems and bytecode."""
    caches: str
    """A folder for compilers' and autotuners' caches."""
    gpu: bool
    cache: Cache
    harmless_feedback: bool
    host_cache_bytes: int
    rehearse: list[Subject] = []
    """Called once now, so that what a first call loads is loaded while other callers start too."""
    foresee: list[Subject] = []
    """Too large for that. Only their kernel functions run, and the GPU is opened."""


class Meet(Record):
    """Runs the kernel function for each."""

    subjects: list[Subject]


class Meeting(Record):
    device: Literal["cpu", "cuda"] | None = None
    """Null where it is skipped, or failed."""
    whole_call: bool = False
    status: Status = "ok"
    message: Message | None = None


class Met(Record):
    meetings: list[Meeting]


class Pose(Record):
    """Makes a case's inputs and expected outputs, and keeps them for later callers."""

    case: Values


class Posed(Record):
    inputs: Name
    """A fingerprint."""
    expected: Name
    nbytes: Count
    doubts: Annotated[list[Message], Limits(max_length=20)]
    """Wrong calls that the check would pass."""


class CompareProblem(Record):
    case: Values
    other: str
    """The other side's own folder."""


class Arrange(Record):
    """Makes a variant's first call in this process."""

    subject: Subject


class Arranged(Record):
    first_ns: Time
    call_ns: Time
    sample_ns: Time
    """Wall time, with what goes before and after a call."""
    batches: bool
    """Nothing has to be done between its calls."""


class Verify(Record):
    keep: str | None
    """A file for its outputs, which the other commit is to judge too."""


class Verified(Record):
    remembers: Annotated[float, Limits(gt=0, le=1e15)] | None
    """How many times quicker it is on inputs that it has seen."""
    gpu_share: Annotated[float, Limits(ge=0, le=1)]
    """The most of the GPU's memory that was seen in use."""


class Turn(Record):
    samples: int
    batch: int
    """Calls in a sample, where nothing has to be done between them."""
    lead_in: bool
    """An untimed call comes first, as the other side has had the caches."""
    seed: int | None = None
    """Each call gets new inputs, from this seed onwards."""


class Turned(Record):
    call_ns: list[Time]
    device_ns: list[Time]
    batch: Annotated[int, Limits(ge=1, le=2**31)]


class Conclude(Record):
    """Checks the last timed call's outputs and those of a call on other inputs, and frees the case's memory."""


class Traced(Record):
    """One kind of work on a GPU, for each call."""

    kind: Literal["kernel", "copy", "fill", "sync"]
    name: Message
    count: Annotated[float, Limits(ge=0, le=1e15)]
    time_ns: Annotated[float, Limits(ge=0, le=1e15)]
    bytes: Count | None = None
    registers: Count | None = None
    shared_bytes: Count | None = None
    groups: Count | None = None
    group_size: Count | None = None


class Concluded(Record):
    activities: Annotated[list[Traced], Limits(max_length=MAX_ACTIVITIES)]
    autotuned: Annotated[dict[Name, Message], Limits(max_length=MAX_ACTIVITIES)]


class ListImports(Record):
    pass


class Imports(Record):
    libraries: list[str]
    """Modules from outside the checkout, in the order of their import."""
    project: list[str]
    """The checkout's top-level names."""
    files: list[str]
    """Of the modules from the checkout, from its root."""
    variables: Annotated[dict[Name, Message], Limits(max_length=256)]
    """What has been set in the environment since the start."""
    stray: Message | None
    """Names a module of the project's that came from somewhere else."""
