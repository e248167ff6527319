"""What a way to dispatch shaders provides. The ways share all else: building, reading SPIR-V, and the limits."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from kernwatch.workers.backends.interface import Bytes, Memory, Program, Region, Step
from kernwatch.workers.backends.vulkan.compiler import compile_shader
from kernwatch.workers.backends.vulkan.needs import Needs, needs_of
from kernwatch.workers.backends.vulkan.spirv import Module
from kernwatch.workers.wire.channel import Failed
from kernwatch.workers.wire.messages import Recipe, Texels


@dataclass(frozen=True)
class Shader:
    code: bytes
    needs: Needs


@cache
def shader_in(folder: Path) -> Shader:
    code = (folder / "module.spv").read_bytes()
    return Shader(code, needs_of(Module(code)))


def own_shader(source: Path, scratch: Path) -> Shader:
    """One of those that come with kernwatch. The processes that confirm flags share a folder, and compile it once."""
    (folder := scratch / source.stem).mkdir(exist_ok=True)
    if not (folder / "module.spv").exists():
        compile_shader(Recipe(source=str(source), entry="main"), folder / "module.spv")
    return shader_in(folder)


def three(sizes: Sequence[int]) -> list[int]:
    return [*sizes, 1, 1][:3]


def require_within(what: str, amount: int, limit: int) -> None:
    """Past a limit a driver may do anything, and reports no error."""
    if amount > limit:
        raise Failed("unsupported", f"it needs {amount} {what}, over this device's limit of {limit}")


class Dispatch(ABC):
    """The methods without a description are `Driver`'s."""

    max_batch: int
    binds_ranges: bool
    """Whether a shader can be given part of a buffer."""

    @abstractmethod
    def admit(self, needs: Needs, recipe: Recipe) -> list[str]:
        """Raises where it cannot run the shader, and otherwise gives its notes on it."""

    def statistics(self, step: Step) -> dict[str, int]:
        """The figures of a `BuildCost` that the driver reports."""
        return {}

    @abstractmethod
    def allocate(self, nbytes: int) -> Memory: ...

    @abstractmethod
    def allocate_image(self, texels: Texels) -> Memory: ...

    @abstractmethod
    def write(self, memory: Memory, data: Bytes) -> None: ...

    @abstractmethod
    def read(self, memory: Memory) -> Bytes: ...

    @abstractmethod
    def copy(self, target: Memory, source: Memory) -> None: ...

    @abstractmethod
    def equal(self, one: Memory, other: Memory) -> bool: ...

    @abstractmethod
    def load(self, steps: Sequence[Step], copies: Sequence[Mapping[str, Region]]) -> Program: ...
