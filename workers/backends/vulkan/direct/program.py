"""A variant's shaders, bound to their arguments and timed by the device's timestamps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import vulkan as vk

from kernwatch.workers.backends.interface import Program, Region, Step
from kernwatch.workers.backends.vulkan.arguments import Bound, fit_bindings, push_constants
from kernwatch.workers.backends.vulkan.direct.context import Context, Owner, lib, reported
from kernwatch.workers.backends.vulkan.direct.memory import DeviceBuffer, usable_format
from kernwatch.workers.backends.vulkan.direct.pipeline import Pipeline, descriptor_type
from kernwatch.workers.backends.vulkan.dispatch import require_within, shader_in, three
from kernwatch.workers.backends.vulkan.needs import Needs
from kernwatch.workers.wire.channel import Failed
from kernwatch.workers.wire.messages import ImageView, Pointer, Sampling, Texels, UniformBlock

_SHADERS = vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT
_SHADER_WRITES = vk.VK_ACCESS_SHADER_WRITE_BIT
_SHADER_ACCESSES = _SHADER_WRITES | vk.VK_ACCESS_SHADER_READ_BIT
_NARROW_STORAGE = {4433, 4448}  # the capabilities for 16 and 8 bits
_DEFAULT_SAMPLING = Sampling(filter="nearest", address="edge", normalized_coordinates=True)
_ADDRESS_MODES = {
    "edge": vk.VK_SAMPLER_ADDRESS_MODE_CLAMP_TO_EDGE,
    "border": vk.VK_SAMPLER_ADDRESS_MODE_CLAMP_TO_BORDER,
    "repeat": vk.VK_SAMPLER_ADDRESS_MODE_REPEAT,
    "mirror": vk.VK_SAMPLER_ADDRESS_MODE_MIRRORED_REPEAT,
}


@dataclass(frozen=True)
class _Launch:
    pipeline: Pipeline
    groups: list[int]
    copies: list[tuple[Any, bytes]]
    """The descriptor sets and push constants for each copy of the buffers."""


class DirectProgram(Program):
    def __init__(
        self,
        context: Context,
        steps: Sequence[Step],
        copies: Sequence[Mapping[str, Region]],
        uniforms: Mapping[str, DeviceBuffer],
    ) -> None:
        self._context, self._copies, self._uniforms = context, list(copies), uniforms
        self._owner = Owner(context)
        self._samplers: dict[tuple[Sampling, bool], Any] = {}
        self._recorded: dict[int, Any] = {}
        self._pipelines = {
            folder: Pipeline(context, shader_in(folder), recipe.subgroup_size)
            for folder, recipe in {step.folder: step.launch.recipe for step in steps}.items()
        }
        self._launches = list(map(self._bind, steps))

    def _bind(self, step: Step) -> _Launch:
        needs, pipeline = shader_in(step.folder).needs, self._pipelines[step.folder]
        bound, copies = fit_bindings(step.launch, needs), []
        for regions, sets in zip(self._copies, pipeline.descriptor_sets(len(self._copies)), strict=True):
            writes = [
                vk.VkWriteDescriptorSet(
                    dstSet=sets[one.binding.set],
                    dstBinding=one.binding.number,
                    dstArrayElement=one.element,
                    descriptorType=descriptor_type(one.binding),
                    **self._descriptor(one, regions, needs),
                )
                for one in bound
            ]
            vk.vkUpdateDescriptorSets(self._context.device, len(writes), writes, 0, None)
            addressed = (arg.buffer for arg in step.launch.args if isinstance(arg, Pointer) and arg.by_address)
            addresses = {name: regions[name].memory.address + regions[name].start for name in addressed}
            copies.append((sets, push_constants(step.launch, needs, addresses)))
        return _Launch(pipeline, three(step.launch.groups), copies)

    def _descriptor(self, bound: Bound, regions: Mapping[str, Region], needs: Needs) -> dict[str, Any]:
        match arg := bound.arg:
            case Pointer():
                return {"pBufferInfo": [self._range(arg.buffer, regions[arg.buffer], needs)]}
            case UniformBlock():
                buffer = self._uniforms[arg.hex]
                return {"pBufferInfo": [vk.VkDescriptorBufferInfo(buffer.handle, 0, buffer.capacity)]}
            case Sampling():
                return {"pImageInfo": [vk.VkDescriptorImageInfo(self._sampler(arg))]}
        assert isinstance(arg, ImageView)
        region = regions[arg.buffer]
        assert region.texels
        if region.texels.over_buffer:
            return {"pTexelBufferView": [self._texel_buffer(arg.name, region, region.texels, bound)]}
        sampler = None
        if bound.binding.kind == "image with sampler":
            sampler = self._sampler(arg.sampler or _DEFAULT_SAMPLING, region.texels)
        return {"pImageInfo": [vk.VkDescriptorImageInfo(sampler, region.memory.view, region.memory.layout)]}

    def _range(self, name: str, region: Region, needs: Needs) -> Any:
        """The range includes the guard after the buffer, since a device may drop a write outside the range."""
        limits, nbytes = self._context.physical.limits, region.memory.nbytes - region.start
        _require_aligned(name, region, limits.minStorageBufferOffsetAlignment)
        require_within("bytes in a buffer", region.nbytes, limits.maxStorageBufferRange)
        if needs.reads_lengths:
            nbytes = region.nbytes + (0 if _NARROW_STORAGE & set(needs.capabilities) else -region.nbytes % 4)
        return vk.VkDescriptorBufferInfo(region.memory.handle, region.start, min(nbytes, limits.maxStorageBufferRange))

    def _texel_buffer(self, name: str, region: Region, texels: Texels, bound: Bound) -> Any:
        limits = self._context.physical.limits
        _require_aligned(name, region, limits.minTexelBufferOffsetAlignment)
        require_within("texels in a buffer", prod(texels.extent), limits.maxTexelBufferElements)
        if bound.binding.kind == "storage image":
            format_ = usable_format(self._context, texels, vk.VK_FORMAT_FEATURE_STORAGE_TEXEL_BUFFER_BIT, "store to")
        else:
            format_ = usable_format(self._context, texels, vk.VK_FORMAT_FEATURE_UNIFORM_TEXEL_BUFFER_BIT, "sample")
        place = {"buffer": region.memory.handle, "offset": region.start, "range": region.nbytes}
        return self._owner.create("BufferView", format=format_, **place)

    def _sampler(self, sampling: Sampling, texels: Texels | None = None) -> Any:
        linear = sampling.filter == "linear"
        if texels and linear:
            usable_format(self._context, texels, vk.VK_FORMAT_FEATURE_SAMPLED_IMAGE_FILTER_LINEAR_BIT, "interpolate")
        if texels and not sampling.normalized_coordinates and (texels.layered or len(texels.extent) > 2):
            raise Failed("unsupported", "Vulkan samples 3D and layered images only at normalized coordinates")
        integers = texels is not None and np.dtype(texels.dtype).kind != "f" and not texels.normalized
        if (sampling, integers) not in self._samplers:
            filter_, mode = vk.VK_FILTER_LINEAR if linear else vk.VK_FILTER_NEAREST, _ADDRESS_MODES[sampling.address]
            self._samplers[sampling, integers] = self._owner.create(
                "Sampler",
                magFilter=filter_,
                minFilter=filter_,
                addressModeU=mode,
                addressModeV=mode,
                addressModeW=mode,
                borderColor=getattr(vk, f"VK_BORDER_COLOR_{'INT' if integers else 'FLOAT'}_TRANSPARENT_BLACK"),
                unnormalizedCoordinates=not sampling.normalized_coordinates,
            )
        return self._samplers[sampling, integers]

    def _record(self, count: int) -> Any:
        """Barriers keep the dispatches from overlapping. The first is bound before the timing starts."""
        context, commands, last = self._context, self._context.begin(), None
        lib.vkCmdResetQueryPool(commands, context.timestamps, 0, 2)
        context.barrier(commands)
        for turn in range(count):
            for launch in self._launches:
                if last is None or launch.pipeline is not last.pipeline:
                    launch.pipeline.bind(commands)
                if launch is not last or len(launch.copies) > 1:
                    launch.pipeline.give(commands, *launch.copies[turn % len(launch.copies)])
                if last is None:
                    lib.vkCmdWriteTimestamp(commands, vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, context.timestamps, 0)
                else:
                    context.barrier(commands, _SHADERS, _SHADER_WRITES, _SHADERS, _SHADER_ACCESSES)
                lib.vkCmdDispatch(commands, *launch.groups)
                last = launch
        lib.vkCmdWriteTimestamp(commands, vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, context.timestamps, 1)
        context.end(commands)
        return commands

    @reported()
    def run(self, count: int) -> float:
        if count not in self._recorded:
            self._recorded[count] = self._record(count)
        self._context.submit(self._recorded[count])
        return self._context.elapsed_ns()

    def close(self) -> None:
        while self._recorded:
            self._context.recycle(self._recorded.popitem()[1])
        for owner in (*self._pipelines.values(), self._owner):
            owner.close()
        self._copies.clear()


def _require_aligned(name: str, region: Region, alignment: int) -> None:
    if region.start % alignment:
        fix = "pass an index to the shader instead"
        raise Failed("unsupported", f"the offset of {name!r} must be a multiple of {alignment} here; {fix}")
