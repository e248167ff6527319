"""Vulkan's devices and their limits."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import vulkan as vk

from kernwatch.workers.backends.identity import Address, Facts
from kernwatch.workers.backends.interface import Unavailable
from kernwatch.workers.backends.vulkan import nvidia

_NEWEST_MINOR = 3
# By `VkDriverId`, since their names for themselves have changed.
_DRIVERS = {1: "AMD", 2: "AMDVLK", 3: "RADV", 4: "NVIDIA", 6: "ANV", 8: "Qualcomm", 9: "Arm", 13: "lavapipe"}


@dataclass(frozen=True)
class Physical:
    index: int
    handle: Any
    name: str
    driver: str
    facts: Facts
    uuid: bytes
    on_cpu: bool
    by_nvidia: bool
    minor: int
    """Of the version of Vulkan that it is used at."""
    extensions: frozenset[str]
    family: int
    """The first queue family that computes, which kp takes too."""
    tick_ns: float
    timestamp_bits: int
    limits: Any
    """The fields of `VkPhysicalDeviceLimits`."""
    max_allocation_bytes: int
    subgroup_operations: int
    subgroup_sizes: list[int]
    """Those that a compute shader can ask for."""
    max_subgroups: int

    def ticks_between(self, start: int, end: int) -> int:
        """The counter may have as few as 36 bits, and on Intel's GPUs wraps around every hour or so."""
        return (end - start) % (1 << self.timestamp_bits)


def _copied(structure: Any) -> SimpleNamespace:
    values = {name: getattr(structure, name) for name, _ in vk.ffi.typeof(structure).fields}
    return SimpleNamespace(
        **{name: list(one) if isinstance(one, vk.ffi.CData) else one for name, one in values.items()}
    )


def _describe(index: int, handle: Any) -> Physical | None:
    minor = min(vk.VK_VERSION_MINOR(vk.vkGetPhysicalDeviceProperties(handle).apiVersion), _NEWEST_MINOR)
    families = enumerate(vk.vkGetPhysicalDeviceQueueFamilyProperties(handle))
    computing = ((at, one.timestampValidBits) for at, one in families if one.queueFlags & vk.VK_QUEUE_COMPUTE_BIT)
    family, bits = next(computing, (0, 0))
    if not (bits and minor):
        return None
    extensions = frozenset(one.extensionName for one in vk.vkEnumerateDeviceExtensionProperties(handle, None))
    on_the_bus, place = "VK_EXT_pci_bus_info" in extensions, vk.VkPhysicalDevicePCIBusInfoPropertiesEXT()
    sizes = vk.VkPhysicalDeviceSubgroupSizeControlProperties(pNext=place if on_the_bus else None)
    subgroups = vk.VkPhysicalDeviceSubgroupProperties(pNext=sizes)
    memory = vk.VkPhysicalDeviceMaintenance3Properties(pNext=subgroups)
    driver = vk.VkPhysicalDeviceDriverProperties(pNext=memory)
    identity = vk.VkPhysicalDeviceIDProperties(pNext=driver)
    chain = vk.VkPhysicalDeviceProperties2(pNext=identity)
    vk.lib.vkGetPhysicalDeviceProperties2(handle, vk.ffi.addressof(chain))
    properties, limits = chain.properties, _copied(chain.properties.limits)
    chosen = sizes.requiredSubgroupSizeStages & vk.VK_SHADER_STAGE_COMPUTE_BIT
    powers = [1 << power for power in range(8) if sizes.minSubgroupSize <= 1 << power <= sizes.maxSubgroupSize]
    driver_name = b" ".join(map(vk.ffi.string, (driver.driverName, driver.driverInfo))).decode(errors="replace")
    facts = Facts(
        name=vk.ffi.string(properties.deviceName).decode(errors="replace"),
        driver=_DRIVERS.get(driver.driverID, f"Vulkan driver {driver.driverID}"),
        on_cpu=properties.deviceType == vk.VK_PHYSICAL_DEVICE_TYPE_CPU,
        vendor_id=properties.vendorID,
        device_id=properties.deviceID,
        address=Address(place.pciDomain, place.pciBus, place.pciDevice, place.pciFunction) if on_the_bus else None,
        uuid=bytes(identity.deviceUUID),
        index=index,
    )
    return Physical(
        facts=facts,
        index=index,
        handle=handle,
        name=facts.name,
        driver=driver_name.strip()[:150] or str(properties.driverVersion),  # names are optional before Vulkan 1.2
        uuid=bytes(identity.deviceUUID),
        on_cpu=facts.on_cpu,
        by_nvidia=properties.vendorID == nvidia.VENDOR_ID,
        minor=minor,
        extensions=extensions,
        family=family,
        tick_ns=limits.timestampPeriod,
        timestamp_bits=bits,
        limits=limits,
        max_allocation_bytes=memory.maxMemoryAllocationSize,
        subgroup_operations=subgroups.supportedOperations,
        subgroup_sizes=powers if chosen else [],
        max_subgroups=sizes.maxComputeWorkgroupSubgroups,
    )


def physical_devices() -> list[Physical]:
    application = vk.VkApplicationInfo(apiVersion=vk.VK_MAKE_VERSION(1, _NEWEST_MINOR, 0))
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
