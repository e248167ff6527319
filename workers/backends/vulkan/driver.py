"""Vulkan, from GLSL, HLSL or SPIR-V, timed by device timestamps."""

import shutil
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from math import prod
from pathlib import Path

import numpy as np

from kernwatch.reports.models import BuildCost, Device
from kernwatch.workers.backends import host, identity
from kernwatch.workers.backends.interface import Built, Bytes, Driver, Memory, Program, Region, Step, Unavailable
from kernwatch.workers.backends.vulkan import THROUGH_KP, nvidia
from kernwatch.workers.backends.vulkan.arguments import fit_bindings
from kernwatch.workers.backends.vulkan.compiler import COMPILER, compile_shader
from kernwatch.workers.backends.vulkan.devices import Physical, physical_devices
from kernwatch.workers.backends.vulkan.direct.dispatch import DirectDispatch
from kernwatch.workers.backends.vulkan.dispatch import Dispatch, require_within, shader_in, three
from kernwatch.workers.backends.vulkan.formats import as_bound
from kernwatch.workers.backends.vulkan.needs import Needs, needs_of
from kernwatch.workers.backends.vulkan.spirv import Module
from kernwatch.workers.wire.channel import Failed
from kernwatch.workers.wire.messages import ImageView, Recipe, Texels

if THROUGH_KP:
    from kernwatch.workers.backends.vulkan.kompute.dispatch import KomputeDispatch, require_sound_build

_DESCRIPTOR_LIMITS = {
    "buffers": ("maxPerStageDescriptorStorageBuffers", ["storage buffer"]),
    "uniform buffers": ("maxPerStageDescriptorUniformBuffers", ["uniform buffer"]),
    "storage images": ("maxPerStageDescriptorStorageImages", ["storage image"]),
    "sampled images": ("maxPerStageDescriptorSampledImages", ["sampled image", "image with sampler"]),
    "samplers": ("maxPerStageDescriptorSamplers", ["sampler", "image with sampler"]),
}


def _find() -> dict[Device, Physical]:
    found = physical_devices()
    if not shutil.which(COMPILER):
        raise Unavailable(f"{COMPILER} is not installed")
    return {
        Device(
            backend="vulkan",
            name=physical.name,
            model=identity.model(physical.facts),
            hardware=identity.hardware(physical.facts),
            # kp and direct dispatch give different times. As different drivers, they get a mark in the history and no
            # alert.
            driver=physical.driver if THROUGH_KP else f"{physical.driver}, direct",
            compiler=host.tool_version(COMPILER),
        ): physical
        for physical in found
    }


def _code(module: Module, recipe: Recipe) -> bytes:
    return module.to_bytes(debug=False) + str(recipe.subgroup_size or "").encode()


class VulkanDriver(Driver):
    suffixes = (".comp", ".glsl", ".hlsl", ".spv")
    sample_ns = 100_000
    compiles_at_launch = True

    def __init__(self, device: Device, scratch: Path, cache: Path) -> None:
        super().__init__(device, scratch, cache)
        physical = _find()[device]
        self._dispatch: Dispatch = (KomputeDispatch if THROUGH_KP else DirectDispatch)(physical, scratch)
        self._limits, self.tick_ns = physical.limits, physical.tick_ns
        self.max_batch, self.takes_offsets = self._dispatch.max_batch, self._dispatch.binds_ranges
        if physical.by_nvidia:
            nvidia.hold_clock(physical.uuid)

    @classmethod
    def devices(cls) -> list[Device]:
        found = _find()
        if THROUGH_KP:
            require_sound_build(next(iter(found.values())))
        return list(found)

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
        constants = {
            int(key): np.frombuffer(bytes.fromhex(value.hex), value.dtype)[0] for key, value in recipe.constants.items()
        }
        module.specialize(constants)
        needs = needs_of(module)
        notes = self._dispatch.admit(needs, recipe)
        self._require_fit(needs, recipe)
        output.write_bytes(module.to_bytes())

        if unknown := constants.keys() - module.constant_ids():
            notes.append(f"has no constant_id {min(unknown)}, so that constant changes nothing")
        if recipe.source.endswith(".hlsl") and len({(one.set, one.number) for one in needs.used}) < len(needs.used):
            notes.append("has two resources at one binding, as t0 and u0 are; number them with [[vk::binding(N)]]")
        cost = BuildCost(time_ns=elapsed, code_bytes=len(module.to_bytes(debug=False)))
        return Built(_code(module, recipe), cost, notes)

    def _require_fit(self, needs: Needs, recipe: Recipe) -> None:
        limits = self._limits
        require_within("bytes of shared memory", needs.shared_bytes, limits.maxComputeSharedMemorySize)
        require_within("bytes of push constants", needs.push_bytes, limits.maxPushConstantsSize)
        sets = max((one.set + 1 for one in needs.used), default=0)
        require_within("descriptor sets", sets, limits.maxBoundDescriptorSets)
        bindings = {(one.set, one.number): one for one in needs.used}.values()
        counts = Counter[str](one.kind for one in bindings for _ in range(one.count))
        for what, (limit, kinds) in _DESCRIPTOR_LIMITS.items():
            require_within(what, sum(counts[kind] for kind in kinds), getattr(limits, limit))
        if needs.group_size is None:
            return
        if recipe.group_size and three(recipe.group_size) != needs.group_size:
            raise Failed("build_failed", f"its local size is {needs.group_size}, but group_size is {recipe.group_size}")
        require_within("work items in a group", prod(needs.group_size), limits.maxComputeWorkGroupInvocations)
        for axis, size, most in zip("xyz", needs.group_size, limits.maxComputeWorkGroupSize, strict=True):
            require_within(f"work items along a group's {axis}", size, most)

    def finish_build(self, step: Step, cost: BuildCost) -> Built | None:
        if not (figures := self._dispatch.statistics(step)):
            return None
        return Built(_code(Module(shader_in(step.folder).code), step.launch.recipe), cost.model_copy(update=figures))

    @staticmethod
    def listing(folder: Path) -> str:
        if not shutil.which("spirv-dis"):
            return ""
        return host.run_tool(["spirv-dis", "--no-header", "--no-indent", folder / "module.spv"])

    def sees_lengths(self, step: Step) -> bool:
        return not self._dispatch.binds_ranges and shader_in(step.folder).needs.reads_lengths

    def as_used(self, key: str, texels: Texels, steps: Sequence[Step]) -> Texels:
        uses = [
            (one.arg.name, one.binding)
            for step in steps
            for one in fit_bindings(step.launch, shader_in(step.folder).needs)
            if isinstance(one.arg, ImageView) and one.arg.buffer == key
        ]
        for name, binding in uses:
            texels = as_bound(name, texels, binding)
        for name, binding in uses:
            if as_bound(name, texels, binding) != texels:
                raise Failed("build_failed", f"Image({name!r}) is bound both with layers and without")
        return texels

    def allocate(self, nbytes: int) -> Memory:
        return self._dispatch.allocate(nbytes)

    def allocate_image(self, texels: Texels) -> Memory:
        return self._dispatch.allocate_image(texels)

    def write(self, memory: Memory, data: Bytes) -> None:
        self._dispatch.write(memory, data)

    def read(self, memory: Memory) -> Bytes:
        return self._dispatch.read(memory)

    def copy(self, target: Memory, source: Memory) -> None:
        self._dispatch.copy(target, source)

    def equal(self, one: Memory, other: Memory) -> bool:
        return self._dispatch.equal(one, other)

    def load(self, steps: Sequence[Step], copies: Sequence[Mapping[str, Region]]) -> Program:
        limits = self._limits.maxComputeWorkGroupCount
        for step in steps:
            for axis, count, most in zip("xyz", step.launch.groups, limits, strict=False):
                require_within(f"groups along {axis}", count, most)
        return self._dispatch.load(steps, copies)
