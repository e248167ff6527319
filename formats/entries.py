"""What every format's reader takes and gives."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from kernwatch.reports.backends import Backend
from kernwatch.reports.models import Cache, Name, Value, clip

Better = Literal["lower", "higher"]


class BadFile(Exception):
    """Refuses a file whole. The message names the place and the cause."""


class ImportOptions(BaseModel):
    """What a file may not say by itself."""

    commit: Name | None = Field(None, description="The commit that was measured. A history's own commits stand.")
    timestamp: Name | None = Field(None, description="That commit's time. Default: the file's date, else now.")
    device: Name | None = Field(None, description="What it ran on. A file that tells devices apart keeps its names.")
    better: Better | None = Field(None, description="For units other than times. Default: higher for rates only.")
    encoding: Name = Field("utf-8-sig", description="A CSV file's encoding.")
    decimal: Literal["point", "comma"] | None = Field(None, description="A CSV file's decimal mark.")
    dates: Literal["day-first", "month-first"] | None = Field(None, description="How to read 01/02/2024.")


@dataclass(slots=True)
class Entry:
    """A measurement as the file gives it: unchecked, and in its own unit."""

    place: str
    benchmark: str
    value: float
    unit: str
    samples: Sequence[float] = ()
    metric: str = ""
    processor_ns: Sequence[float] = ()
    """The processor time of each repetition, where the file has that beside its real time."""
    case: Mapping[str, Value] = field(default_factory=dict)
    variant: Mapping[str, Value] = field(default_factory=dict)
    backend: Backend | None = None
    device: str = ""
    former_device: str | None = None
    """What an earlier copy of the same file may have called the device."""
    driver: str = ""
    compiler: str = ""
    workload: str = ""
    """Changes when the benchmark's own code does."""
    cache: Cache = "warm"
    better: Better | None = None
    guessed: bool = False
    """Whether `better` comes from the unit alone."""
    commit: str = ""
    subject: str = ""
    timestamp: float | None = None
    """Seconds since 1970."""
    repeat: int = 0
    """How many earlier entries of the file are equal to it."""

    @property
    def higher_is_better(self) -> bool:
        return self.better == "higher"


@dataclass(frozen=True, slots=True)
class Skipped:
    """An entry that holds no measurement."""

    place: str
    benchmark: str
    reason: str

    @property
    def in_error(self) -> bool:
        """It was not left out on purpose. NVBench reports an exception as a skip."""
        return self.reason.startswith(("failed", "skipped: Unexpected error"))


Reader = Callable[[Path, ImportOptions], Iterator[Entry | Skipped]]


def quote(text: object) -> str:
    """A piece of the file, for a message."""
    return repr(clip(str(text), 60))
