"""What a backend provides: building, memory, and launches that time themselves."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from kernwatch.reports.models import BuildCost, Device
from kernwatch.workers.wire.channel import Failed
from kernwatch.workers.wire.messages import Launch, Recipe, Texels

Bytes = NDArray[np.uint8]
Memory = Any
"""A backend's own handle, which frees the memory when it is dropped."""

PAGE = 4096


class Unavailable(Exception):
    """Why a backend cannot start."""


@dataclass(frozen=True)
class Region:
    """The part of an allocation that a kernel is given."""

    memory: Memory
    start: int
    nbytes: int
    texels: Texels | None = None
    """Where it is bound as an image."""


@dataclass(frozen=True)
class Built:
    code: bytes
    """The bytes that identify this code, without paths, times or debug information."""
    cost: BuildCost
    notes: list[str] = field(default_factory=list)
    opens_files: bool = False


@dataclass(frozen=True)
class Step:
    """A launch, and the folder that `Driver.build` filled for it."""

    launch: Launch
    folder: Path
    root: str = "."
    """Its checkout, where a relative path that the kernel opens must lead."""


class Program(ABC):
    """One fresh load of a variant's launches, bound to one or more copies of its buffers."""

    @abstractmethod
    def run(self, count: int) -> float:
        """Runs the launches `count` times, each time on the next copy, and gives the total in nanoseconds."""

    def set_up(self) -> None:  # noqa: B027
        """Runs its untimed launches again, as it must once its inputs have changed. The first `run` does so itself."""

    @abstractmethod
    def close(self) -> None: ...


class Driver(ABC):
    """One open device. Methods raise `Failed` with the status to report for the kernel."""

    suffixes: ClassVar[tuple[str, ...]]
    max_batch: int
    """How many runs may share a sample. 1 where they could overlap."""
    sample_ns: ClassVar[float]
    """Short kernels are batched up to this, which dwarfs the cost of reading the timer."""
    takes_offsets: bool = True
    compiles_at_launch: ClassVar[bool] = False

    tick_ns: float
    checked = False
    """A checker watches this process, and must know where each buffer ends."""

    def __init__(self, device: Device, scratch: Path, cache: Path) -> None:
        self.device, self.scratch, self.cache = device, scratch, cache

    @property
    def runs_on_host_threads(self) -> bool:
        """Whether a launch is the work of the driver's own threads, which sleep when they have none."""
        return self.device.kind == "cpu"

    @classmethod
    @abstractmethod
    def devices(cls) -> list[Device]:
        """Raises `Unavailable` where there is none."""

    @abstractmethod
    def build(self, recipe: Recipe, folder: Path) -> Built:
        """Builds into `folder`. The current directory is the checkout's root.

        The cache watches which files this reads, so it must read them anew each time.
        """

    @staticmethod
    @abstractmethod
    def listing(folder: Path) -> str:
        """The generated code as text, or nothing where the toolchain gives none."""

    def warm_up_compiler(self) -> None:  # noqa: B027
        """So that the first kernel's build time does not include starting a compiler inside this process."""

    def finish_build(self, step: Step, cost: BuildCost) -> Built | None:
        """Adds what the driver compiled at the first launch to the step's folder, where it can be had."""
        return None

    def check_local_memory(self, steps: Sequence[Step], regions: Mapping[str, Region]) -> None:  # noqa: B027
        """Runs the steps once with guards behind their `Local` arguments, where the API allows any."""

    def sees_lengths(self, step: Step) -> bool:
        """Whether the kernel asks for its buffers' lengths, so that they can have neither guards nor slack."""
        return False

    @abstractmethod
    def allocate(self, nbytes: int) -> Memory:
        """Page-aligned, where the API lets that be chosen."""

    def as_used(self, key: str, texels: Texels, steps: Sequence[Step]) -> Texels:
        """The image that the launches know by `key`, completed with what their kernels declare of it."""
        return texels

    def allocate_image(self, texels: Texels) -> Memory:
        """The methods below take it as they do a buffer that holds its texels row by row."""
        raise Failed("unsupported", "this backend has no images")

    @abstractmethod
    def write(self, memory: Memory, data: Bytes) -> None: ...

    @abstractmethod
    def read(self, memory: Memory) -> Bytes:
        """Valid until the memory is next used."""

    @abstractmethod
    def copy(self, target: Memory, source: Memory) -> None: ...

    @abstractmethod
    def equal(self, one: Memory, other: Memory) -> bool:
        """Best done on the device: fetching a large buffer takes longer than timing it."""

    @abstractmethod
    def load(self, steps: Sequence[Step], copies: Sequence[Mapping[str, Region]]) -> Program: ...
