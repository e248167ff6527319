"""What the pipeline and a launcher, which builds and runs benchmark programs, say to each other."""

from typing import Annotated

from pydantic import Field

from kernwatch.reports.models import Message, Model, Name, Status
from kernwatch.workers.wire.plans import PlannedSuite

MAX_ENTRIES = 10_000
MAX_SAMPLES_OF_A_RUN = 128

_Times = Annotated[list[Annotated[float, Field(ge=1e-6, le=1e15)]], Field(max_length=MAX_SAMPLES_OF_A_RUN)]


class Site(Model):
    """One commit's program, and where it is."""

    suite: PlannedSuite
    checkout: str
    root: str
    """The kept copy of the checkout that it is built and run in, or else the checkout itself."""
    working_tree: str
    """Where an editable install of the project leads."""
    folder: str
    python_path: list[str]
    hardware: str
    compiler_cache: str | None
    """For ccache, where its usual folder is out of reach."""
    timeout_s: float


class Make(Model):
    site: Site


class Made(Model):
    clean: bool
    """Nothing of an earlier build was used."""
    seconds: float


class RunCheck(Model):
    site: Site


class ListEntries(Model):
    site: Site


class Effort(Model):
    """How long one run spends on each entry. A harness follows whichever figure it can."""

    samples: int
    seconds: float


class RunEntries(Model):
    site: Site
    names: list[str]
    effort: Effort
    watch_for_gpu: bool = False


class Reading(Model):
    """What one run said of one entry. A mere listing has neither a failure nor times."""

    status: Status = "ok"
    message: Message | None = None
    times_ns: _Times = []
    processor_ns: _Times = []
    """The same samples without the time that other processes took, where the two differ by nothing else."""
    tick_ns: Annotated[float, Field(ge=0, le=1e9)] = 0
    """What the last digit of a printed figure is worth."""
    unit: Name = "ns"
    """As the program gave it. Where that is a rate, the times are its inverse."""
    note: Message | None = None


class Readings(Model):
    entries: Annotated[dict[Name, Reading], Field(max_length=MAX_ENTRIES)]
    selectable: bool
    """The program can run some of its entries without the rest."""
    counts_samples: bool
    """It takes one number of samples for all entries of a run, where others take a time for each."""
    seconds: float
    opened_gpu: bool
