"""Vulkan through kp, from GLSL, HLSL or SPIR-V, timed by device timestamps."""

import shutil
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from math import prod
from pathlib import Path
from typing import Any

import kp
import numpy as np

from kernwatch.reports.models import BuildCost, Device
from kernwatch.workers.backends import host
from kernwatch.workers.backends.interface import Built, Bytes, Driver, Program, Region, Step, Unavailable
from kernwatch.workers.backends.vulkan import nvidia
from kernwatch.workers.backends.vulkan.compiler import COMPILER, compile_shader
from kernwatch.workers.backends.vulkan.devices import Physical, physical_devices
from kernwatch.workers.backends.vulkan.memory import Allocation, DeviceBuffers, HostBuffers
from kernwatch.workers.backends.vulkan.spirv import Module, Needs
from kernwatch.workers.wire.channel import Failed
from kernwatch.workers.wire.messages import Launch, LocalMemory, Pointer, Recipe, Scalar

_MAX_TENSOR_BYTES = (1 << 32) - 1  # kp counts them in 32 bits


def _find() -> dict[Device, Physical]:
    found = physical_devices()
    if not shutil.which(COMPILER):
        raise Unavailable(f"{COMPILER} is not installed")
    return {
        Device(
            backend="vulkan",
            name=physical.name,
            hardware="cpu" if physical.on_cpu else f"gpu-{physical.uuid.hex()}",
            driver=physical.driver,
            compiler=host.tool_version(COMPILER),
        ): physical
        for physical in found
    }


@dataclass(frozen=True)
class _Shader:
    code: bytes
    needs: Needs


@cache
def _load(folder: Path) -> _Shader:
    code = (folder / "module.spv").read_bytes()
    return _Shader(code, Module(code).needs())


def _three(sizes: Sequence[int]) -> list[int]:
    return [*sizes, 1, 1][:3]


def _require_within(what: str, amount: int, limit: int) -> None:
    """Past a limit a driver may do anything, and reports no error."""
    if amount > limit:
        raise Failed("unsupported", f"it needs {amount} {what}, over this device's limit of {limit}")


def _push_constants(launch: Launch) -> bytes:
    block = b""
    for arg in launch.args:
        if isinstance(arg, LocalMemory):
            raise Failed("unsupported", "Vulkan has no Local arguments: size the shared array with a constant")
        if isinstance(arg, Scalar):
            data = bytes.fromhex(arg.hex).ljust(4 * (arg.dtype == "bool"), b"\0")
            block += bytes(-len(block) % (4 if arg.dtype.startswith("void") else len(data))) + data
    return block + bytes(-len(block) % 4)


class VulkanProgram(Program):
    def __init__(self, driver: "VulkanDriver", steps: Sequence[Step], regions: Mapping[str, Region]) -> None:
        self._driver = driver
        for name, region in regions.items():
            if region.start:
                raise Failed("unsupported", f"kp cannot bind {name!r} at an offset; pass an index instead")
        self._algorithms = [self._bind(step, regions) for step in steps]

    def _bind(self, step: Step, regions: Mapping[str, Region]) -> Any:
        launch, shader, physical = step.launch, _load(step.folder), self._driver.physical
        tensors = [regions[arg.buffer].memory.tensor for arg in launch.args if isinstance(arg, Pointer)]
        pushed, groups, needs = _push_constants(launch), _three(launch.groups), shader.needs
        if len(tensors) < (bindings := max(needs.bindings, default=0) + 1):  # kp makes no pipeline without a buffer
            raise Failed("build_failed", f"the shader needs {bindings} buffers, but args has {len(tensors)}")
        if len(pushed) < needs.push_bytes:
            raise Failed(
                "build_failed", f"its push constants take {needs.push_bytes} bytes, but args has {len(pushed)}"
            )
        _require_within("buffers", len(tensors), physical.max_buffers)
        _require_within("bytes in a buffer", 4 * max(map(len, tensors)), physical.max_buffer_bytes)
        _require_within("bytes of push constants", len(pushed), physical.max_push_bytes)
        for axis, count, most in zip("xyz", groups, physical.max_groups, strict=True):
            _require_within(f"groups along {axis}", count, most)
        # kp gives push constants the type of the specialization array, so both go as raw bits.
        words = np.frombuffer(pushed, np.uint32).copy()
        try:
            return self._driver.manager.algorithm(tensors, shader.code, groups, np.zeros(0, np.uint32), words)
        except RuntimeError as error:
            raise Failed("build_failed", f"the driver could not compile it: {error}") from None

    def run(self, count: int) -> float:
        ticks = 0
        # kp records no barrier between dispatches and never resets a query pool: one new sequence for each.
        for algorithm in self._algorithms * count:
            sequence = self._driver.manager.sequence(0, 1)
            start, end = sequence.record(kp.OpAlgoDispatch(algorithm)).eval().get_timestamps()
            sequence.destroy()
            ticks += self._driver.physical.ticks_between(start, end)
        return ticks * self._driver.tick_ns

    def close(self) -> None:
        for algorithm in self._algorithms:
            algorithm.destroy()
        self._algorithms.clear()


class VulkanDriver(Driver):
    suffixes = (".comp", ".glsl", ".hlsl", ".spv")
    max_batch = 1
    sample_ns = 0
    takes_offsets = False
    compiles_at_launch = True

    def __init__(self, device: Device, scratch: Path, cache: Path) -> None:
        super().__init__(device, scratch, cache)
        self.physical = _find()[device]
        self.tick_ns = self.physical.tick_ns
        self.manager = kp.Manager(self.physical.index)
        self._buffers: HostBuffers | DeviceBuffers = HostBuffers(self.manager)
        if not self.physical.on_cpu:
            transfer = Recipe(source=str(Path(__file__).with_name("transfer.comp")), entry="main")
            compile_shader(transfer, scratch / "transfer.spv")
            self._buffers = DeviceBuffers(self.manager, (scratch / "transfer.spv").read_bytes())
        if self.physical.by_nvidia:
            nvidia.hold_clock(self.physical.uuid)

    @classmethod
    def devices(cls) -> list[Device]:
        found = _find()
        manager = kp.Manager(next(iter(found.values())).index)
        if manager.tensor_t(np.arange(4, dtype=np.uint32)).data().tolist() != [0, 1, 2, 3]:
            raise ModuleNotFoundError("kp was built with a pybind11 before 2.13, and gives wrong data under NumPy 2")
        return list(found)

    def toolchain(self, recipe: Recipe) -> str:
        if not recipe.compiler or "/" in recipe.compiler:
            return super().toolchain(recipe)
        if not shutil.which(recipe.compiler):
            raise Failed("unsupported", f"the compiler {recipe.compiler} is not installed on this host")
        return f"{super().toolchain(recipe)} {host.tool_version(recipe.compiler)}"

    def build(self, recipe: Recipe, folder: Path) -> Built:
        output, elapsed = folder / "module.spv", 0
        if recipe.source.endswith(".spv"):
            shutil.copyfile(recipe.source, output)
        else:
            start = time.perf_counter_ns()
            compile_shader(recipe, output)
            elapsed = time.perf_counter_ns() - start
        module = Module(output.read_bytes())
        module.choose_entry(recipe.entry)
        module.require_storage_buffers()
        constants = {
            int(key): np.frombuffer(bytes.fromhex(value.hex), value.dtype)[0] for key, value in recipe.constants.items()
        }
        module.specialize(constants)
        needs = module.needs()
        self._require_fit(needs, recipe)
        output.write_bytes(module.to_bytes())

        notes = []
        if features := module.optional_features():
            notes.append(f"uses {', '.join(features)}, which kp does not enable: the driver need not run it correctly")
        if unknown := constants.keys() - module.constant_ids():
            notes.append(f"has no constant_id {min(unknown)}, so that constant changes nothing")
        if recipe.source.endswith(".hlsl") and len(set(needs.bindings)) < len(needs.bindings):
            notes.append("has two buffers at one binding, as t0 and u0 are; number them with [[vk::binding(N)]]")
        if needs.reads_lengths:
            notes.append("reads its buffers' lengths, so they have no guard bytes")
        code = module.to_bytes(debug=False)
        return Built(code, BuildCost(time_ns=elapsed, code_bytes=len(code)), notes)

    def _require_fit(self, needs: Needs, recipe: Recipe) -> None:
        _require_within("bytes of shared memory", needs.shared_bytes, self.physical.max_shared_bytes)
        if needs.group_size is None:
            return
        if recipe.group_size and _three(recipe.group_size) != needs.group_size:
            raise Failed("build_failed", f"its local size is {needs.group_size}, but group_size is {recipe.group_size}")
        _require_within("work items in a group", prod(needs.group_size), self.physical.max_group_items)
        for axis, size, most in zip("xyz", needs.group_size, self.physical.max_group_size, strict=True):
            _require_within(f"work items along a group's {axis}", size, most)

    def listing(self, folder: Path) -> str:
        if not shutil.which("spirv-dis"):
            return ""
        return host.run_tool(["spirv-dis", "--no-header", "--no-indent", folder / "module.spv"])

    def sees_lengths(self, step: Step) -> bool:
        return _load(step.folder).needs.reads_lengths

    def allocate(self, nbytes: int) -> Allocation:
        # The device's limit is on what a shader binds, and on a CPU no shader binds the buffers that flush a cache.
        limit = _MAX_TENSOR_BYTES if self.physical.on_cpu else self.physical.max_buffer_bytes
        _require_within("bytes in a buffer", nbytes, limit)
        return self._buffers.allocate(nbytes)

    def write(self, memory: Allocation, data: Bytes) -> None:
        self._buffers.write(memory, data)

    def read(self, memory: Allocation) -> Bytes:
        return self._buffers.read(memory)

    def copy(self, target: Allocation, source: Allocation) -> None:
        self._buffers.copy(target, source)

    def equal(self, one: Allocation, other: Allocation) -> bool:
        return self._buffers.equal(one, other)

    def load(self, steps: Sequence[Step], copies: Sequence[Mapping[str, Region]]) -> Program:
        return VulkanProgram(self, steps, copies[0])
