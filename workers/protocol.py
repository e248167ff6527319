"""What a worker and the service say to each other. Every call is the worker's, as JSON under `/api/v1`.

    PUT    /workers/{worker}                     Registration -> Welcome
    POST   /workers/{worker}/claim               Claim        -> Offer
    DELETE /workers/{worker}                     takes the worker's devices offline
    GET    /attempts/{attempt}/sources/{digest}  a gzipped tar archive
    POST   /attempts/{attempt}/heartbeat         Heartbeat    -> Ack
    POST   /attempts/{attempt}/results           Findings     -> Ack
    POST   /attempts/{attempt}/finish            Finish       -> Ack
    PUT    /pools                                Pools        -> Demands (an autoscaler's, with a worker's token)

`{worker}` is an id that the worker makes up each time it starts, such as `uuid4().hex`.

Every call may be repeated, and should be after a lost connection, a 429 or a 5xx. A refusal is `{"detail": "why"}`:

    401, 403  the token is unknown, revoked or not a worker's
    404       the worker is unknown (register again), or the attempt is not this token's
    409       the attempt is over: it was cancelled, ran out of time or moved. Drop it; nothing in the call was stored
    413, 422  the body is too large or malformed
    426       the service does not speak the worker's version of this protocol
"""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from kernwatch.reports.backends import Backend
from kernwatch.reports.models import Count, Device, Gap, Message, Model, Name, Result
from kernwatch.reports.unmatched import Unmatched
from kernwatch.workers.task import Folders, Options

PROTOCOL_VERSION = 2
# The service still serves this one, with the jobs that its workers can do right.
FIRST_PROTOCOL = 1

MAX_BODY_BYTES = 16 * 2**20
MAX_RESULTS_PER_CALL = 500
MAX_LOG_LINES_PER_CALL = 500
MAX_WAIT_S = 30
MAX_POOLS = 64

WORKER_ID_PATTERN = r"^[A-Za-z0-9_-]{8,64}$"
POOL_NAME_PATTERN = r"^[A-Za-z0-9_-]{1,40}$"
PoolName = Annotated[str, Field(pattern=POOL_NAME_PATTERN)]
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class _Body(Model):
    model_config = ConfigDict(defer_build=False)  # FastAPI cannot take a request body that is built later.


class Registration(_Body):
    """Sent at start, and again whenever the devices change, as when one goes down or its ceilings become known."""

    protocol: int
    """`PROTOCOL_VERSION`. It is checked before the rest of the body."""
    name: Name
    """For people; the host's name by default."""
    version: Name = ""
    """Of kernwatch on the worker."""
    labels: Annotated[list[Name], Field(max_length=32)] = []
    sandboxed: bool
    """A worker without a sandbox is offered trusted tasks only."""
    devices: Annotated[list[Device], Field(max_length=64)]
    pool: PoolName | None = None
    """The one, among its token's, that it was started for."""


class Welcome(Model):
    heartbeat_s: float
    """How often to send a heartbeat during an attempt, from the claim until the finish."""
    lease_s: float
    """An attempt that is silent for this long is over, and its task is offered again."""


class Claim(_Body):
    """A long poll for one task. Keep one open for each free piece of hardware, and never two for the same piece.

    A claim says that the hardware is free. If the service has an attempt on it that it never heard from, the offer was
    lost and is made again. Any other attempt on it is taken as lost.
    """

    hardware: Name
    """A registered device's `hardware`."""
    wait_s: Annotated[float, Field(ge=0, le=MAX_WAIT_S)] = 20


class Source(Model):
    """One commit's files, with its submodules', limited to the project's paths and named from the repository's root."""

    commit: Name
    digest: Digest
    """Names the files and not the archive's bytes: commits with equal files share it. Cache by project and digest."""
    left_out: Message = ""
    """Which submodules and files it lacks, and why."""


class Assignment(Model):
    """One attempt at a task: one benchmark folder on one device."""

    attempt: Name
    """The id in the `/attempts` routes. Each attempt has its own, which fences off the earlier ones."""
    job: int
    project: Name
    device: Device
    """As the worker registered it."""
    folders: Folders
    head: Source
    base: Source | None = None
    options: Options = Options()
    share: float = 1
    """This task's share of the report's false-alarm allowance."""
    trusted: bool
    """Otherwise it must run in the sandbox, with a throwaway build cache."""
    time_limit_s: float
    """What is left of the job's time limit. The service ends the attempt then, and the worker should too."""


class Offer(Model):
    assignment: Assignment | None = None
    """Null when the wait ended with nothing to do."""


class TaskProgress(Model):
    text: Message = ""
    done: Count = 0
    total: Count = 0
    unmatched: Unmatched | None = Field(default=None, exclude_if=lambda value: value is None)
    """Set where the task has nothing to measure."""


class LogLine(Model):
    number: Annotated[int, Field(ge=0, lt=2**31)]
    """Counts from 0 within the attempt, so that a repeated line is stored once."""
    text: Message


class Heartbeat(_Body):
    """Renews the lease. The answer to an attempt that is over is `cancel`, not a 409."""

    progress: TaskProgress | None = None
    log: Annotated[list[LogLine], Field(max_length=MAX_LOG_LINES_PER_CALL)] = []


class Findings(Heartbeat):
    """Results and gaps as they are measured, which also renew the lease. They are durable once acknowledged.

    The first result stored for a benchmark, case, variant and cache stays, so a repeat or a later attempt doubles
    nothing. A result must name the assignment's backend and device.
    """

    results: Annotated[list[Result], Field(max_length=MAX_RESULTS_PER_CALL)] = []
    gaps: Annotated[list[Gap], Field(max_length=MAX_RESULTS_PER_CALL)] = []


class Finish(Findings):
    """Ends the attempt, with any findings not yet sent."""

    outcome: Literal["done", "failed", "released"] = "done"
    """`done` even if kernels were wrong or `bench.py` was at fault. `failed` is the worker's own trouble, such as a
    full disk or a lost device: the task is tried again, a limited number of times. `released` hands the task back
    without using up an attempt, as when the worker is told to stop."""
    message: Message | None = None
    """Why it failed."""


class Ack(Model):
    cancel: bool = False
    """Stop measuring and drop the attempt; no finish is needed."""


class PoolState(_Body):
    """Workers that a scheduler starts on demand, all with the same devices."""

    name: PoolName
    digest: Name = ""
    """Of its configuration. After a change, the service learns its devices anew."""
    backends: Annotated[list[Backend], Field(max_length=8)] = []
    devices: Annotated[list[Name], Field(max_length=32)] = []
    """Parts of names. These and `backends` say which jobs wait for it, until a worker has shown its devices."""
    labels: Annotated[list[Name], Field(max_length=32)] = []
    pending: Count = 0
    running: Count = 0
    failing: bool = False
    """No worker is to be expected soon, so work waits for it no longer than for an offline device."""
    message: Message = ""
    """Why its tasks wait, in the scheduler's words."""


class Pools(_Body):
    """All of a token's pools. They are offline once this has not been sent for as long as a worker may be silent."""

    pools: Annotated[list[PoolState], Field(max_length=MAX_POOLS)]


class PoolWorker(Model):
    name: Name
    online: bool
    busy: bool


class Demand(Model):
    waiting: Count
    """Tasks that the pool could take. One that several pools could take counts for each."""
    proven: bool
    """Whether a worker has shown the pool's devices."""
    lacking: list[Name]
    """Devices that tasks wait for, and that an earlier worker had but the latest has not."""
    workers: list[PoolWorker]
    """With those that left lately."""


class Demands(Model):
    pools: dict[PoolName, Demand]
