"""Admits shaders by the device's features, and moves data to, from and within the device."""

from collections.abc import Mapping, Sequence
from math import prod
from pathlib import Path

import numpy as np
import vulkan as vk

from kernwatch.workers.backends import host
from kernwatch.workers.backends.interface import Bytes, Program, Region, Step
from kernwatch.workers.backends.vulkan.devices import Physical
from kernwatch.workers.backends.vulkan.direct.context import Context, lib, reported
from kernwatch.workers.backends.vulkan.direct.memory import DeviceBuffer, DeviceImage
from kernwatch.workers.backends.vulkan.direct.pipeline import Pipeline, build_figures
from kernwatch.workers.backends.vulkan.direct.program import DirectProgram
from kernwatch.workers.backends.vulkan.dispatch import Dispatch, own_shader, require_within, shader_in
from kernwatch.workers.backends.vulkan.features import features_of, unknown_capabilities
from kernwatch.workers.backends.vulkan.needs import Needs
from kernwatch.workers.wire.channel import Failed
from kernwatch.workers.wire.messages import Recipe, Texels, UniformBlock

_STAGING_BYTES = 16 << 20
_COMPARED_BYTES = 1 << 27  # the range that every device can bind
_KEPT_UNIFORMS = 256

Stored = DeviceBuffer | DeviceImage


class DirectDispatch(Dispatch):
    max_batch = 64
    binds_ranges = True

    def __init__(self, physical: Physical, scratch: Path) -> None:
        self._context = Context(physical)
        self._mapped = physical.on_cpu
        """Buffers are the host's own memory, which it copies and compares more quickly than a CPU driver does."""
        self._uniforms: dict[str, DeviceBuffer] = {}
        self._plain: DeviceBuffer | None = None
        if not self._mapped:
            self._staging = DeviceBuffer(self._context, _STAGING_BYTES, mapped=True)
            self._differs = DeviceBuffer(self._context, 4, mapped=True)
            self._comparer = Pipeline(self._context, own_shader(Path(__file__).with_name("differs.comp"), scratch))
            (self._compared,) = self._comparer.descriptor_sets(1)

    def admit(self, needs: Needs, recipe: Recipe) -> list[str]:
        wanted = features_of(needs) + ["subgroupSizeControl"] * bool(recipe.subgroup_size)
        if lacking := [name for name in wanted if name not in self._context.features.names]:
            raise Failed("unsupported", f"this device lacks {', '.join(lacking)}")
        if size := recipe.subgroup_size:
            physical = self._context.physical
            if size not in physical.subgroup_sizes:
                sizes = ", ".join(map(str, physical.subgroup_sizes)) or "none"
                raise Failed("unsupported", f"this device has no subgroups of {size}; the sizes to choose are: {sizes}")
            require_within("subgroups in a group", -(-prod(needs.group_size or ()) // size), physical.max_subgroups)
        return [
            f"declares SPIR-V capability {number}, which is not enabled: the driver need not run it correctly"
            for number in unknown_capabilities(needs)
        ]

    def statistics(self, step: Step) -> dict[str, int]:
        if "pipelineExecutableInfo" not in self._context.features.names:
            return {}
        flags = vk.VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR
        pipeline = Pipeline(self._context, shader_in(step.folder), step.launch.recipe.subgroup_size, flags)
        return build_figures(pipeline.statistics())

    @reported()
    def allocate(self, nbytes: int) -> DeviceBuffer:
        return DeviceBuffer(self._context, nbytes, self._mapped)

    @reported()
    def allocate_image(self, texels: Texels) -> DeviceImage:
        return DeviceImage(self._context, texels)

    @reported()
    def write(self, memory: Stored, data: Bytes) -> None:
        if isinstance(memory, DeviceImage):
            self.write(plain := self._plain_buffer(memory.nbytes), data)
            memory.copy_from(plain)
        elif memory.host is not None:
            self._on_host(memory)[: data.size] = data
        else:
            for start in range(0, data.size, _STAGING_BYTES):
                part = data[start : start + _STAGING_BYTES]
                self._on_host(self._staging)[: part.size] = part
                memory.copy_from(self._staging, part.size, start=start)

    @reported()
    def read(self, memory: Stored) -> Bytes:
        buffer, nbytes = self._as_buffer(memory), memory.nbytes
        if buffer.host is not None:
            return self._on_host(buffer)[:nbytes].copy()
        data = np.empty(nbytes, np.uint8)
        for start in range(0, nbytes, _STAGING_BYTES):
            part = data[start : start + _STAGING_BYTES]
            self._staging.copy_from(buffer, part.size, source_start=start)
            part[:] = self._on_host(self._staging)[: part.size]
        return data

    @reported()
    def copy(self, target: Stored, source: Stored) -> None:
        buffer = self._as_buffer(source)
        if isinstance(target, DeviceImage):
            target.copy_from(buffer)
        elif self._mapped:
            self._on_host(target)[:] = self._on_host(buffer)[: target.nbytes]
        else:
            target.copy_from(buffer, target.nbytes)
        if self._mapped:  # or the next launch would be charged with the processor time
            self._context.submit()

    @reported()
    def equal(self, one: Stored, other: Stored) -> bool:
        if isinstance(one, DeviceImage) and isinstance(other, DeviceImage):
            return host.same_bytes(self.read(one), self.read(other))
        pair, nbytes = [self._as_buffer(one), self._as_buffer(other)], one.nbytes
        if self._mapped:
            return host.same_bytes(*(self._on_host(buffer)[:nbytes] for buffer in pair))
        starts = range(0, nbytes, _COMPARED_BYTES)
        return all(self._same_part(pair, start, min(nbytes - start, _COMPARED_BYTES)) for start in starts)

    @reported()
    def load(self, steps: Sequence[Step], copies: Sequence[Mapping[str, Region]]) -> Program:
        if len(self._uniforms) > _KEPT_UNIFORMS:
            self._uniforms = {}
        for arg in (arg for step in steps for arg in step.launch.args):
            if isinstance(arg, UniformBlock) and arg.hex not in self._uniforms:
                data = bytes.fromhex(arg.hex)
                data += bytes(-len(data) % 16)  # a shader may load whole vectors
                require_within("bytes of uniforms", len(data), self._context.physical.limits.maxUniformBufferRange)
                self.write(buffer := self.allocate(len(data)), np.frombuffer(data, np.uint8))
                self._uniforms[arg.hex] = buffer
        return DirectProgram(self._context, steps, copies, self._uniforms)

    def _on_host(self, buffer: DeviceBuffer) -> Bytes:
        """Once the commands that wait have run."""
        self._context.submit()
        assert buffer.host is not None
        return buffer.host

    def _as_buffer(self, memory: Stored) -> DeviceBuffer:
        """A buffer that starts with its bytes, until the next call."""
        if isinstance(memory, DeviceBuffer):
            return memory
        memory.copy_to(plain := self._plain_buffer(memory.nbytes))
        return plain

    def _plain_buffer(self, nbytes: int) -> DeviceBuffer:
        if self._plain is None or self._plain.nbytes < nbytes:
            self._plain = self.allocate(nbytes)
        return self._plain

    def _same_part(self, pair: Sequence[DeviceBuffer], start: int, nbytes: int) -> bool:
        pipeline, sets, flag = self._comparer, self._compared, self._differs
        ranges = [(buffer.handle, start, -(-nbytes // 16) * 16) for buffer in pair] + [(flag.handle, 0, 4)]
        kind = vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER
        write = vk.VkWriteDescriptorSet(dstSet=sets[0], descriptorType=kind, pBufferInfo=ranges)  # bindings 0 to 2
        vk.vkUpdateDescriptorSets(self._context.device, 1, [write], 0, None)
        assert flag.host is not None
        flag.host[:] = 0
        commands = self._context.later(*pair)
        pipeline.bind(commands)
        pipeline.give(commands, sets, nbytes.to_bytes(4, "little"))
        lib.vkCmdDispatch(commands, min(-(-nbytes // 2048), 4096), 1, 1)
        return not self._on_host(flag).any()
