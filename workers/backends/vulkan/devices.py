"""Vulkan's devices and their limits. kp tells few of these and checks none, so they come from the API itself."""

from dataclasses import dataclass
from typing import Any

import vulkan as vk

from kernwatch.workers.backends.interface import Unavailable
from kernwatch.workers.backends.vulkan import nvidia

_API_VERSION = vk.VK_MAKE_VERSION(1, 1, 0)  # what kp asks for


@dataclass(frozen=True)
class Physical:
    index: int
    name: str
    driver: str
    uuid: bytes
    on_cpu: bool
    by_nvidia: bool
    tick_ns: float
    timestamp_bits: int
    max_groups: list[int]
    max_group_size: list[int]
    max_group_items: int
    max_shared_bytes: int
    max_buffers: int
    max_buffer_bytes: int
    max_push_bytes: int

    def ticks_between(self, start: int, end: int) -> int:
        """The counter may have as few as 36 bits, and on Intel's GPUs wraps around every hour or so."""
        return (end - start) % (1 << self.timestamp_bits)


def _describe(index: int, handle: Any) -> Physical | None:
    driver = vk.VkPhysicalDeviceDriverProperties()
    identity = vk.VkPhysicalDeviceIDProperties(pNext=driver)
    chain = vk.VkPhysicalDeviceProperties2(pNext=identity)
    vk.lib.vkGetPhysicalDeviceProperties2(handle, vk.ffi.addressof(chain))
    properties, limits = chain.properties, chain.properties.limits
    families = vk.vkGetPhysicalDeviceQueueFamilyProperties(handle)
    # kp takes the first family that computes.
    bits = next((family.timestampValidBits for family in families if family.queueFlags & vk.VK_QUEUE_COMPUTE_BIT), 0)
    if not (bits and limits.timestampComputeAndGraphics and properties.apiVersion >= _API_VERSION):
        return None
    driver_name = b" ".join(map(vk.ffi.string, (driver.driverName, driver.driverInfo))).decode(errors="replace")
    return Physical(
        index=index,
        name=vk.ffi.string(properties.deviceName).decode(errors="replace"),
        driver=driver_name.strip()[:150] or str(properties.driverVersion),  # names are optional before Vulkan 1.2
        uuid=bytes(identity.deviceUUID),
        on_cpu=properties.deviceType == vk.VK_PHYSICAL_DEVICE_TYPE_CPU,
        by_nvidia=properties.vendorID == nvidia.VENDOR_ID,
        tick_ns=limits.timestampPeriod,
        timestamp_bits=bits,
        max_groups=list(limits.maxComputeWorkGroupCount),
        max_group_size=list(limits.maxComputeWorkGroupSize),
        max_group_items=limits.maxComputeWorkGroupInvocations,
        max_shared_bytes=limits.maxComputeSharedMemorySize,
        max_buffers=limits.maxPerStageDescriptorStorageBuffers,
        max_buffer_bytes=limits.maxStorageBufferRange,
        max_push_bytes=limits.maxPushConstantsSize,
    )


def physical_devices() -> list[Physical]:
    application = vk.VkApplicationInfo(apiVersion=_API_VERSION)
    try:
        instance = vk.vkCreateInstance(vk.VkInstanceCreateInfo(pApplicationInfo=application), None)
        handles = vk.vkEnumeratePhysicalDevices(instance)
    except vk.VkError as error:
        raise Unavailable(f"no Vulkan driver works ({type(error).__name__})") from None
    found = [one for index, handle in enumerate(handles) if (one := _describe(index, handle))]
    if not found:
        raise Unavailable("the Vulkan drivers list no device with Vulkan 1.1 and timestamps")
    visible = [one for one in found if not (one.by_nvidia and nvidia.is_hidden(one.uuid))]
    if not visible:
        raise Unavailable("CUDA_VISIBLE_DEVICES hides every Vulkan device")
    return visible
