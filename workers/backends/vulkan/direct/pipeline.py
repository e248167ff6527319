"""A shader as the driver compiled it, with the layout that its bindings call for."""

import re
from collections import Counter
from typing import Any

import vulkan as vk

from kernwatch.workers.backends.vulkan.direct.context import Context, Owner, ffi, lib
from kernwatch.workers.backends.vulkan.dispatch import Shader
from kernwatch.workers.backends.vulkan.needs import Binding, Kind
from kernwatch.workers.wire.channel import Failed

_COMPUTE = vk.VK_SHADER_STAGE_COMPUTE_BIT
_AT_COMPUTE = vk.VK_PIPELINE_BIND_POINT_COMPUTE
_DESCRIPTORS: dict[tuple[Kind, bool], int] = {
    ("storage buffer", False): vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
    ("uniform buffer", False): vk.VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER,
    ("storage image", False): vk.VK_DESCRIPTOR_TYPE_STORAGE_IMAGE,
    ("storage image", True): vk.VK_DESCRIPTOR_TYPE_STORAGE_TEXEL_BUFFER,
    ("sampled image", False): vk.VK_DESCRIPTOR_TYPE_SAMPLED_IMAGE,
    ("sampled image", True): vk.VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER,
    ("image with sampler", False): vk.VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER,
    ("sampler", False): vk.VK_DESCRIPTOR_TYPE_SAMPLER,
}
"""By a binding's kind, and whether it is an image over a buffer."""
_STATISTICS = {
    "registers": r"register count|vgprs|numusedvgprs|registers used|gprs",
    "spill_bytes": r"local memory size|scratch (memory )?size|scratchmemusageinbytes",
    "shared_bytes": r"shared memory size|lds size|ldsusagesizeinbytes|workgroup memory size",
    "code_bytes": r"binary size|code size",
}
"""Each driver has its own names."""


def descriptor_type(binding: Binding) -> int:
    return _DESCRIPTORS[binding.kind, bool(binding.image and binding.image.over_buffer)]


class Pipeline(Owner):
    def __init__(self, context: Context, shader: Shader, subgroup_size: int | None = None, flags: int = 0) -> None:
        super().__init__(context)
        needs = shader.needs
        self._bindings = list({(one.set, one.number): one for one in needs.used}.values())
        self._push_bytes = -(-needs.push_bytes // 4) * 4
        self._set_layouts = [
            self.create("DescriptorSetLayout", pBindings=self._described(number) or None)
            for number in range(max((one.set for one in self._bindings), default=-1) + 1)
        ]
        pushed = [vk.VkPushConstantRange(_COMPUTE, 0, self._push_bytes)] if self._push_bytes else None
        self._layout = self.create("PipelineLayout", pSetLayouts=self._set_layouts or None, pPushConstantRanges=pushed)

        required, full = None, False
        if subgroup_size:
            required = vk.VkPipelineShaderStageRequiredSubgroupSizeCreateInfo(requiredSubgroupSize=subgroup_size)
            whole = needs.group_size is not None and needs.group_size[0] % subgroup_size == 0
            full = whole and "computeFullSubgroups" in context.features.names
        try:
            stage = vk.VkPipelineShaderStageCreateInfo(
                pNext=required,
                flags=lib.VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT * full,
                stage=_COMPUTE,
                module=self.create("ShaderModule", codeSize=len(shader.code), pCode=shader.code),
                pName="main",
            )
            info = vk.VkComputePipelineCreateInfo(flags=flags, stage=stage, layout=self._layout)
            made = vk.vkCreateComputePipelines(context.device, context.pipeline_cache, 1, [info], None)
        except vk.VkError as error:
            raise Failed("build_failed", f"the driver could not compile it ({type(error).__name__})") from None
        self._handle = self.own(made[0], lib.vkDestroyPipeline)

    def _described(self, set_: int) -> list[Any]:
        ours = (one for one in self._bindings if one.set == set_)
        return [vk.VkDescriptorSetLayoutBinding(one.number, descriptor_type(one), one.count, _COMPUTE) for one in ours]

    def descriptor_sets(self, copies: int) -> list[Any]:
        """For each copy, an array of empty sets."""
        if not self._bindings:
            return [[]] * copies
        counts = Counter(descriptor_type(one) for one in self._bindings for _ in range(one.count * copies))
        sizes = [vk.VkDescriptorPoolSize(*pair) for pair in counts.items()]
        pool = self.create("DescriptorPool", maxSets=copies * len(self._set_layouts), pPoolSizes=sizes)
        info = vk.VkDescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=self._set_layouts)
        return [vk.vkAllocateDescriptorSets(self.context.device, info) for _ in range(copies)]

    def bind(self, commands: Any) -> None:
        lib.vkCmdBindPipeline(commands, _AT_COMPUTE, self._handle)

    def give(self, commands: Any, sets: Any, pushed: bytes) -> None:
        if len(sets):
            lib.vkCmdBindDescriptorSets(commands, _AT_COMPUTE, self._layout, 0, len(sets), sets, 0, ffi.NULL)
        if self._push_bytes:
            lib.vkCmdPushConstants(commands, self._layout, _COMPUTE, 0, self._push_bytes, ffi.from_buffer(pushed))

    def statistics(self) -> dict[str, int]:
        """As the driver names them. The pipeline must have been made to capture them."""
        query, count = self.context.function("vkGetPipelineExecutableStatisticsKHR"), ffi.new("uint32_t*")
        info = vk.VkPipelineExecutableInfoKHR(pipeline=self._handle)
        query(self.context.device, ffi.addressof(info), count, ffi.NULL)
        empty = {"sType": vk.VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR}
        found = ffi.new("VkPipelineExecutableStatisticKHR[]", [empty] * count[0])
        query(self.context.device, ffi.addressof(info), count, found)
        whole = (
            vk.VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_INT64_KHR,
            vk.VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_UINT64_KHR,
        )
        return {ffi.string(one.name).decode(): one.value.u64 for one in found if one.format in whole}


def build_figures(statistics: dict[str, int]) -> dict[str, int]:
    """The fields of a `BuildCost`. NVIDIA's local memory size has other data in its upper half."""
    return {
        field: value & 0xFFFFFFFF
        for name, value in statistics.items()
        for field, pattern in _STATISTICS.items()
        if re.fullmatch(pattern, name.lower())
    }
