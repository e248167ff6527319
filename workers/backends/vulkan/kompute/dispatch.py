"""What kp can run: whole storage buffers in set 0, on a plain Vulkan 1.1 device, one dispatch at a time."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import kp
import numpy as np

from kernwatch.workers.backends.interface import Bytes, Program, Region, Step
from kernwatch.workers.backends.vulkan.arguments import fit_bindings, push_constants
from kernwatch.workers.backends.vulkan.devices import Physical
from kernwatch.workers.backends.vulkan.dispatch import Dispatch, own_shader, require_within, shader_in, three
from kernwatch.workers.backends.vulkan.features import features_of
from kernwatch.workers.backends.vulkan.kompute.memory import Allocation, DeviceBuffers, HostBuffers
from kernwatch.workers.backends.vulkan.needs import Needs
from kernwatch.workers.wire.channel import Failed
from kernwatch.workers.wire.messages import Pointer, Recipe, Texels

_MAX_TENSOR_BYTES = (1 << 32) - 1  # kp counts them in 32 bits


def _refuse(reason: str) -> NoReturn:
    raise Failed("unsupported", f"{reason}; KERNWATCH_VULKAN_DISPATCH=direct can")


def require_sound_build(physical: Physical) -> None:
    manager = kp.Manager(physical.index)
    if manager.tensor_t(np.arange(4, dtype=np.uint32)).data().tolist() != [0, 1, 2, 3]:
        raise ModuleNotFoundError("kp was built with a pybind11 before 2.13, and gives wrong data under NumPy 2")


class KomputeProgram(Program):
    def __init__(self, manager: Any, physical: Physical, steps: Sequence[Step], regions: Mapping[str, Region]) -> None:
        self._manager, self._physical = manager, physical
        for name, region in regions.items():
            if region.start:
                raise Failed("unsupported", f"kp cannot bind {name!r} at an offset; pass an index instead")
        self._algorithms = [self._bind(step, regions) for step in steps]

    def _bind(self, step: Step, regions: Mapping[str, Region]) -> Any:
        launch, shader = step.launch, shader_in(step.folder)
        if any(isinstance(arg, Pointer) and arg.by_address for arg in launch.args):
            _refuse("kp cannot pass a buffer's address")
        bound = fit_bindings(launch, shader.needs)
        names = {one.binding.number: one.arg.buffer for one in bound if isinstance(one.arg, Pointer)}
        filler = next(iter(regions))  # kp numbers the bindings from 0 with no gap, and needs at least one
        tensors = [regions[names.get(number, filler)].memory.tensor for number in range(max(names, default=0) + 1)]
        require_within("buffers", len(tensors), self._physical.limits.maxPerStageDescriptorStorageBuffers)
        require_within("bytes in a buffer", 4 * max(map(len, tensors)), self._physical.limits.maxStorageBufferRange)
        # kp gives push constants the type of the specialization array, so both go as raw bits.
        words = np.frombuffer(push_constants(launch, shader.needs, {}), np.uint32).copy()
        try:
            return self._manager.algorithm(tensors, shader.code, three(launch.groups), np.zeros(0, np.uint32), words)
        except RuntimeError as error:
            raise Failed("build_failed", f"the driver could not compile it: {error}") from None

    def run(self, count: int) -> float:
        ticks = 0
        # kp records no barrier between dispatches and never resets a query pool: one new sequence for each.
        for algorithm in self._algorithms * count:
            sequence = self._manager.sequence(0, 1)
            start, end = sequence.record(kp.OpAlgoDispatch(algorithm)).eval().get_timestamps()
            sequence.destroy()
            ticks += self._physical.ticks_between(start, end)
        return ticks * self._physical.tick_ns

    def close(self) -> None:
        for algorithm in self._algorithms:
            algorithm.destroy()
        self._algorithms.clear()


class KomputeDispatch(Dispatch):
    max_batch = 1
    binds_ranges = False

    def __init__(self, physical: Physical, scratch: Path) -> None:
        self._physical, self._manager = physical, kp.Manager(physical.index)
        self._buffers: HostBuffers | DeviceBuffers = HostBuffers(self._manager)
        if not physical.on_cpu:
            transfer = own_shader(Path(__file__).with_name("transfer.comp"), scratch)
            self._buffers = DeviceBuffers(self._manager, transfer.code)

    def admit(self, needs: Needs, recipe: Recipe) -> list[str]:
        for binding in needs.used:
            if binding.kind != "storage buffer":
                _refuse(f"kp cannot bind the {binding.kind} {binding.name}")
            if binding.count > 1:
                _refuse(f"kp cannot bind the array of buffers {binding.name}")
            if binding.set:
                _refuse(f"kp cannot bind {binding.name} in descriptor set {binding.set}")
        if recipe.subgroup_size:
            _refuse("kp cannot choose a subgroup size")
        notes = []
        if features := [name for name in features_of(needs) if not name.endswith("subgroup operations")]:
            notes.append(f"uses {', '.join(features)}, which kp does not enable: the driver need not run it correctly")
        if needs.reads_lengths:
            notes.append("reads its buffers' lengths, so they have no guard bytes")
        return notes

    def allocate(self, nbytes: int) -> Allocation:
        # The device's limit is on what a shader binds, and on a CPU no shader binds the buffers that flush a cache.
        limit = _MAX_TENSOR_BYTES if self._physical.on_cpu else self._physical.limits.maxStorageBufferRange
        require_within("bytes in a buffer", nbytes, limit)
        return self._buffers.allocate(nbytes)

    def allocate_image(self, texels: Texels) -> NoReturn:
        _refuse("kp cannot make images")

    def write(self, memory: Allocation, data: Bytes) -> None:
        self._buffers.write(memory, data)

    def read(self, memory: Allocation) -> Bytes:
        return self._buffers.read(memory)

    def copy(self, target: Allocation, source: Allocation) -> None:
        self._buffers.copy(target, source)

    def equal(self, one: Allocation, other: Allocation) -> bool:
        return self._buffers.equal(one, other)

    def load(self, steps: Sequence[Step], copies: Sequence[Mapping[str, Region]]) -> Program:
        return KomputeProgram(self._manager, self._physical, steps, copies[0])
