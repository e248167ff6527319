"""Buffers and images, and the memory behind them."""

from typing import Any

import numpy as np
import vulkan as vk

from kernwatch.workers.backends.interface import PAGE, Bytes
from kernwatch.workers.backends.vulkan.direct.context import ACCESSES, Context, Owner, ffi, lib
from kernwatch.workers.backends.vulkan.dispatch import require_within, three
from kernwatch.workers.backends.vulkan.formats import format_name, qualifier
from kernwatch.workers.wire.channel import Failed
from kernwatch.workers.wire.messages import Texels

_LOCAL = vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
_MAPPABLE = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
_CACHED = _MAPPABLE | vk.VK_MEMORY_PROPERTY_HOST_CACHED_BIT  # the host reads any other very slowly
_BUFFER_USES = (
    vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT
    | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
    | vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
    | vk.VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT
    | vk.VK_BUFFER_USAGE_STORAGE_TEXEL_BUFFER_BIT
    | vk.VK_BUFFER_USAGE_UNIFORM_TEXEL_BUFFER_BIT
)
_IMAGE_USES = vk.VK_IMAGE_USAGE_TRANSFER_SRC_BIT | vk.VK_IMAGE_USAGE_TRANSFER_DST_BIT | vk.VK_IMAGE_USAGE_SAMPLED_BIT


def _allocate(owner: Owner, nbytes: int, types: int, preferences: tuple[int, ...], flags: Any = None) -> Any:
    """Drivers list the best type first. One that is full is not traded for a slower one, which would change times."""
    context = owner.context
    offered = {index: context.memory.memoryTypes[index] for index in range(32) if types >> index & 1}
    index = next(at for wanted in preferences for at, one in offered.items() if one.propertyFlags & wanted == wanted)
    heap = context.memory.memoryHeaps[offered[index].heapIndex].size
    require_within("bytes in one piece of memory", nbytes, min(heap, context.physical.max_allocation_bytes))
    info = vk.VkMemoryAllocateInfo(pNext=flags, allocationSize=nbytes, memoryTypeIndex=index)
    return owner.own(vk.vkAllocateMemory(context.device, info, None), lib.vkFreeMemory)


class DeviceBuffer(Owner):
    def __init__(self, context: Context, nbytes: int, mapped: bool = False) -> None:
        super().__init__(context)
        self.nbytes, self.capacity = nbytes, -(-nbytes // 16) * 16
        self.host: Bytes | None = None
        """Its bytes, where it is mapped. Valid only while this is held."""
        require_within("bytes in one piece of memory", self.capacity, context.physical.max_allocation_bytes)
        addressed = "bufferDeviceAddress" in context.features.names
        usage = _BUFFER_USES | lib.VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT * addressed
        self.handle = self.create("Buffer", size=self.capacity, usage=usage)
        needed = vk.vkGetBufferMemoryRequirements(context.device, self.handle)
        flags = vk.VkMemoryAllocateFlagsInfo(flags=lib.VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT) if addressed else None
        size, start = needed.size + PAGE * mapped, 0
        memory = _allocate(self, size, needed.memoryTypeBits, (_CACHED, _MAPPABLE) if mapped else (_LOCAL, 0), flags)
        if mapped:
            whole = np.frombuffer(vk.vkMapMemory(context.device, memory, 0, size, 0), np.uint8)
            start = -whole.ctypes.data % PAGE // needed.alignment * needed.alignment
            self.host = whole[start : start + nbytes]
        vk.vkBindBufferMemory(context.device, self.handle, memory, start)

    @property
    def address(self) -> int:
        context = self.context
        if "bufferDeviceAddress" not in context.features.names:
            raise Failed("unsupported", "this device lacks bufferDeviceAddress")
        function = context.function("vkGetBufferDeviceAddress" + "KHR" * (context.physical.minor < 2))
        info = vk.VkBufferDeviceAddressInfo(buffer=self.handle)
        return int(function(context.device, ffi.addressof(info)))

    def copy_from(self, source: "DeviceBuffer", nbytes: int, start: int = 0, source_start: int = 0) -> None:
        part = ffi.new("VkBufferCopy*", [source_start, start, nbytes])
        lib.vkCmdCopyBuffer(self.context.later(self, source), source.handle, self.handle, 1, part)


def usable_format(context: Context, texels: Texels, feature: int, use: str) -> int:
    format_: int = getattr(vk, format_name(texels))
    offered = vk.vkGetPhysicalDeviceFormatProperties(context.physical.handle, format_)
    if not (offered.bufferFeatures if texels.over_buffer else offered.optimalTilingFeatures) & feature:
        raise Failed("unsupported", f"this device cannot {use} an image of {qualifier(texels)}")
    return format_


class DeviceImage(Owner):
    """One that shaders only sample is made and laid out for that alone, as applications do: it can be quicker."""

    def __init__(self, context: Context, texels: Texels) -> None:
        super().__init__(context)
        self.nbytes = texels.nbytes
        self.layout = vk.VK_IMAGE_LAYOUT_GENERAL if texels.storage else vk.VK_IMAGE_LAYOUT_SHADER_READ_ONLY_OPTIMAL
        format_ = usable_format(context, texels, vk.VK_FORMAT_FEATURE_SAMPLED_IMAGE_BIT, "sample")
        if texels.storage:
            usable_format(context, texels, vk.VK_FORMAT_FEATURE_STORAGE_IMAGE_BIT, "store to")
        usage = _IMAGE_USES | vk.VK_IMAGE_USAGE_STORAGE_BIT * texels.storage
        sides = list(texels.extent)
        layers = sides.pop() if texels.layered else 1
        type_, extent = len(sides) - 1, three(sides)  # Vulkan numbers the types of images and views from 1D up
        self._require_fit(format_, type_, usage, extent, layers)

        self.handle = self.create(
            "Image",
            imageType=type_,
            format=format_,
            extent=extent,
            mipLevels=1,
            arrayLayers=layers,
            samples=vk.VK_SAMPLE_COUNT_1_BIT,
            usage=usage,
        )
        needed = vk.vkGetImageMemoryRequirements(context.device, self.handle)
        memory = _allocate(self, needed.size, needed.memoryTypeBits, (_LOCAL, 0))
        vk.vkBindImageMemory(context.device, self.handle, memory, 0)
        self._range = [vk.VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, layers]
        whole = {"imageSubresource": [vk.VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, layers], "imageExtent": extent}
        self._whole = ffi.new("VkBufferImageCopy*", whole)
        view = type_ + vk.VK_IMAGE_VIEW_TYPE_1D_ARRAY * texels.layered
        self.view = self.create(
            "ImageView", image=self.handle, viewType=view, format=format_, subresourceRange=self._range
        )

    def _require_fit(self, format_: int, type_: int, usage: int, extent: list[int], layers: int) -> None:
        try:
            limits = vk.vkGetPhysicalDeviceImageFormatProperties(
                self.context.physical.handle, format_, type_, vk.VK_IMAGE_TILING_OPTIMAL, usage, 0
            )
        except vk.VkErrorFormatNotSupported:
            raise Failed("unsupported", f"this device has no {type_ + 1}D images of this format") from None
        for side, size in zip(("width", "height", "depth"), extent, strict=True):
            require_within(f"texels in an image's {side}", size, getattr(limits.maxExtent, side))
        require_within("layers in an image", layers, limits.maxArrayLayers)
        require_within("bytes in an image", self.nbytes, limits.maxResourceSize)

    def copy_from(self, source: DeviceBuffer) -> None:
        commands, layout = self.context.later(self, source), vk.VK_IMAGE_LAYOUT_TRANSFER_DST_OPTIMAL
        self._transition(commands, vk.VK_IMAGE_LAYOUT_UNDEFINED, layout)
        lib.vkCmdCopyBufferToImage(commands, source.handle, self.handle, layout, 1, self._whole)
        self._transition(commands, layout, self.layout)

    def copy_to(self, target: DeviceBuffer) -> None:
        commands, layout = self.context.later(self, target), vk.VK_IMAGE_LAYOUT_TRANSFER_SRC_OPTIMAL
        self._transition(commands, self.layout, layout)
        lib.vkCmdCopyImageToBuffer(commands, self.handle, layout, target.handle, 1, self._whole)
        self._transition(commands, layout, self.layout)

    def _transition(self, commands: Any, old: int, new: int) -> None:
        family, stages = self.context.physical.family, vk.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT
        fields = vk.VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER, ffi.NULL, ACCESSES, ACCESSES, old, new, family, family
        barrier = ffi.new("VkImageMemoryBarrier*", [*fields, self.handle, self._range])
        lib.vkCmdPipelineBarrier(commands, stages, stages, 0, 0, ffi.NULL, 0, ffi.NULL, 1, barrier)
