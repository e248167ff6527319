"""Vulkan's optional features: which ones a shader's capabilities call for, and which ones a device has.

A device is opened before any shader is known, so it gets every feature that a shader could declare. Robust buffer
access stays off: it changes the code that the driver makes, and hides stray writes from the guards.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import vulkan as vk

from kernwatch.workers.backends.vulkan.needs import Needs

_EVERYWHERE = {0, 1, 43, 44, 46, 47, 49, 50, 4437, *range(4464, 4469)}  # the last are the float controls
_SUBGROUP_OPERATIONS = {
    **dict(enumerate(("basic", "vote", "arithmetic", "ballot", "shuffle", "relative shuffle", "clustered"), 61)),
    68: "quad",
    5297: "partitioned",
}
"""In the order of their bits."""
_BY_CAPABILITY = {
    9: "shaderFloat16",
    10: "shaderFloat64",
    11: "shaderInt64",
    12: "shaderBufferInt64Atomics",
    22: "shaderInt16",
    25: "shaderImageGatherExtended",
    28: "shaderUniformBufferArrayDynamicIndexing",
    29: "shaderSampledImageArrayDynamicIndexing",
    30: "shaderStorageBufferArrayDynamicIndexing",
    31: "shaderStorageImageArrayDynamicIndexing",
    39: "shaderInt8",
    55: "shaderStorageImageReadWithoutFormat",
    56: "shaderStorageImageWriteWithoutFormat",
    4212: "shaderFloat8",
    4213: "shaderFloat8CooperativeMatrix",
    4423: "VK_EXT_shader_subgroup_ballot",
    4428: "workgroupMemoryExplicitLayout",
    4429: "workgroupMemoryExplicitLayout8BitAccess",
    4430: "workgroupMemoryExplicitLayout16BitAccess",
    4431: "VK_EXT_shader_subgroup_vote",
    4433: "storageBuffer16BitAccess",
    4434: "uniformAndStorageBuffer16BitAccess",
    4435: "storagePushConstant16",
    4441: "variablePointersStorageBuffer",
    4442: "variablePointers",
    4448: "storageBuffer8BitAccess",
    4449: "uniformAndStorageBuffer8BitAccess",
    4450: "storagePushConstant8",
    5055: "shaderSubgroupClock",
    5116: "shaderBFloat16Type",
    5117: "shaderBFloat16DotProduct",
    5118: "shaderBFloat16CooperativeMatrix",
    5345: "vulkanMemoryModel",
    5346: "vulkanMemoryModelDeviceScope",
    5347: "bufferDeviceAddress",
    5357: "cooperativeMatrixNV",
    5373: "shaderSMBuiltins",
    5430: "cooperativeMatrixReductions",
    5431: "cooperativeMatrixConversions",
    5432: "cooperativeMatrixPerElementOperations",
    5433: "cooperativeMatrixTensorAddressing",
    5434: "cooperativeMatrixBlockLoads",
    5439: "cooperativeMatrixTensorAddressing",
    5612: "shaderBufferFloat32AtomicMinMax",
    5613: "shaderBufferFloat64AtomicMinMax",
    5616: "shaderBufferFloat16AtomicMinMax",
    5629: "shaderExpectAssume",
    **dict.fromkeys(range(6016, 6020), "shaderIntegerDotProduct"),
    6022: "cooperativeMatrix",
    6024: "shaderReplicatedComposites",
    6026: "shaderSubgroupRotate",
    6029: "shaderFloatControls2",
    6033: "shaderBufferFloat32AtomicAdd",
    6034: "shaderBufferFloat64AtomicAdd",
    6095: "shaderBufferFloat16AtomicAdd",
    **{number: f"{name} subgroup operations" for number, name in _SUBGROUP_OPERATIONS.items()},
}
_LEFT_OFF = ("Robust", "CaptureReplay", "MultiDevice")
_PLAIN_EXTENSIONS = (
    *("VK_KHR_spirv_1_4", "VK_KHR_shader_float_controls", "VK_KHR_shader_non_semantic_info"),
    *("VK_EXT_shader_subgroup_ballot", "VK_EXT_shader_subgroup_vote", "VK_NV_shader_subgroup_partitioned"),
    "VK_KHR_portability_subset",  # a device that lists it must have it enabled
)
_NEWEST_SPIRV = {1: 3, 2: 5, 3: 6}
"""By Vulkan's minor version."""


@dataclass(frozen=True)
class _Structure:
    """One in the chain of `VkPhysicalDeviceFeatures2`: a type, a pointer to the next, and booleans."""

    type: int
    names: list[str]
    core: int | None = None
    """The minor version of Vulkan that has it without the extension."""


def _known(name: str, core: int | None = None) -> _Structure:
    empty = getattr(vk, f"VkPhysicalDevice{name}")()
    return _Structure(empty.sType, [field for field, _ in vk.ffi.typeof(empty).fields[2:]], core)


def _structures() -> dict[str, _Structure]:
    """By extension. Those given by number are newer than the binding, or have a name that another has too."""
    second = "WorkgroupScope FlexibleDimensions Reductions Conversions PerElementOperations TensorAddressing BlockLoads"
    brain = ["shaderBFloat16Type", "shaderBFloat16DotProduct", "shaderBFloat16CooperativeMatrix"]
    return {
        "VK_KHR_16bit_storage": _known("16BitStorageFeatures", 1),
        "VK_KHR_variable_pointers": _known("VariablePointersFeatures", 1),
        "VK_KHR_8bit_storage": _known("8BitStorageFeatures", 2),
        "VK_KHR_shader_float16_int8": _known("ShaderFloat16Int8Features", 2),
        "VK_KHR_shader_atomic_int64": _known("ShaderAtomicInt64Features", 2),
        "VK_KHR_buffer_device_address": _known("BufferDeviceAddressFeatures", 2),
        "VK_KHR_vulkan_memory_model": _known("VulkanMemoryModelFeatures", 2),
        "VK_KHR_shader_subgroup_extended_types": _known("ShaderSubgroupExtendedTypesFeatures", 2),
        "VK_KHR_uniform_buffer_standard_layout": _known("UniformBufferStandardLayoutFeatures", 2),
        "VK_EXT_scalar_block_layout": _known("ScalarBlockLayoutFeatures", 2),
        "VK_EXT_subgroup_size_control": _known("SubgroupSizeControlFeatures", 3),
        "VK_KHR_shader_integer_dot_product": _known("ShaderIntegerDotProductFeatures", 3),
        "VK_KHR_zero_initialize_workgroup_memory": _known("ZeroInitializeWorkgroupMemoryFeatures", 3),
        "VK_KHR_maintenance4": _known("Maintenance4Features", 3),
        "VK_KHR_workgroup_memory_explicit_layout": _known("WorkgroupMemoryExplicitLayoutFeaturesKHR"),
        "VK_KHR_shader_subgroup_uniform_control_flow": _known("ShaderSubgroupUniformControlFlowFeaturesKHR"),
        "VK_KHR_shader_clock": _known("ShaderClockFeaturesKHR"),
        "VK_EXT_shader_atomic_float": _known("ShaderAtomicFloatFeaturesEXT"),
        "VK_EXT_shader_atomic_float2": _known("ShaderAtomicFloat2FeaturesEXT"),
        "VK_NV_shader_sm_builtins": _known("ShaderSMBuiltinsFeaturesNV"),
        "VK_KHR_pipeline_executable_properties": _known("PipelineExecutablePropertiesFeaturesKHR"),
        "VK_KHR_cooperative_matrix": _known("CooperativeMatrixFeaturesKHR"),
        "VK_NV_cooperative_matrix": _Structure(1000249000, ["cooperativeMatrixNV"]),
        "VK_NV_cooperative_matrix2": _Structure(1000593000, [f"cooperativeMatrix{name}" for name in second.split()]),
        "VK_KHR_shader_bfloat16": _Structure(1000141000, brain),
        "VK_EXT_shader_float8": _Structure(1000567000, ["shaderFloat8", "shaderFloat8CooperativeMatrix"]),
        "VK_KHR_shader_maximal_reconvergence": _Structure(1000434000, ["shaderMaximalReconvergence"]),
        "VK_KHR_shader_subgroup_rotate": _Structure(
            1000416000, ["shaderSubgroupRotate", "shaderSubgroupRotateClustered"]
        ),
        "VK_KHR_shader_float_controls2": _Structure(1000528000, ["shaderFloatControls2"]),
        "VK_KHR_shader_expect_assume": _Structure(1000544000, ["shaderExpectAssume"]),
        "VK_EXT_shader_replicated_composites": _Structure(1000564000, ["shaderReplicatedComposites"]),
    }


class Features:
    """All that a device has for shaders, by name, and as the chain and extensions that enable it."""

    def __init__(self, handle: Any, minor: int, offered: Collection[str], subgroup_operations: int) -> None:
        usable = {name: one for name, one in _structures().items() if name in offered or (one.core or 9) <= minor}
        self.extensions = [name for name in (*usable, *_PLAIN_EXTENSIONS) if name in offered]
        self.chain = vk.VkPhysicalDeviceFeatures2()
        self._links = [vk.ffi.new("VkPhysicalDeviceVulkan12Features*") for _ in usable]  # the longest, so any fits
        for link, structure in zip(self._links, usable.values(), strict=True):
            link.sType, link.pNext = structure.type, self.chain.pNext
            self.chain.pNext = link
        vk.lib.vkGetPhysicalDeviceFeatures2(handle, vk.ffi.addressof(self.chain))

        self.names = set(self.extensions)
        for name, _ in vk.ffi.typeof(self.chain.features).fields:
            if name.startswith("shader") and getattr(self.chain.features, name):
                self.names.add(name)
            else:
                setattr(self.chain.features, name, 0)
        for link, structure in zip(self._links, usable.values(), strict=True):
            flags = vk.ffi.cast("uint32_t*", vk.ffi.cast("VkBaseOutStructure*", link) + 1)
            wanted = {at: name for at, name in enumerate(structure.names) if not any(map(name.count, _LEFT_OFF))}
            self.names |= {name for at, name in wanted.items() if flags[at]}
            for at in range(len(structure.names) + 1):
                flags[at] = flags[at] and at in wanted
        operations = enumerate(_SUBGROUP_OPERATIONS)
        self.names |= {_BY_CAPABILITY[number] for bit, number in operations if subgroup_operations >> bit & 1}
        if minor >= 3:  # it depends on the format from there on
            self.names |= {_BY_CAPABILITY[55], _BY_CAPABILITY[56]}
        newest = max(_NEWEST_SPIRV[minor], 4 * ("VK_KHR_spirv_1_4" in offered))
        self.names |= {f"SPIR-V 1.{version}" for version in range(newest + 1)}


def features_of(needs: Needs) -> list[str]:
    """All that a shader needs beyond a plain Vulkan 1.1 device, and the subgroup operations that it uses."""
    names = [_BY_CAPABILITY[number] for number in needs.capabilities if number in _BY_CAPABILITY]
    return list(dict.fromkeys(names + ["SPIR-V {}.{}".format(*needs.version)] * (needs.version > (1, 3))))


def unknown_capabilities(needs: Needs) -> list[int]:
    return [number for number in needs.capabilities if number not in _BY_CAPABILITY and number not in _EVERYWHERE]
