"""What the Vulkan backend needs from NVIDIA's CUDA driver, which comes with the Vulkan one and needs no package."""

import ctypes
import os
from functools import cache

VENDOR_ID = 0x10DE
_NO_DEVICE = 100


@cache
def _driver() -> ctypes.CDLL | None:
    os.environ.pop("CUDA_DISABLE_PERF_BOOST", None)
    try:
        library = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    return library if library.cuInit(0) in (0, _NO_DEVICE) else None


def _handles(driver: ctypes.CDLL) -> dict[bytes, ctypes.c_int]:
    """By the whole GPU's UUID, which this first version of the query gives even for a MIG instance."""
    count, found = ctypes.c_int(), {}
    driver.cuDeviceGetCount(ctypes.byref(count))
    for index in range(count.value):
        handle, uuid = ctypes.c_int(), ctypes.create_string_buffer(16)
        if not (driver.cuDeviceGet(ctypes.byref(handle), index) or driver.cuDeviceGetUuid(uuid, handle)):
            found[uuid.raw] = handle
    return found


def is_hidden(uuid: bytes) -> bool:
    """Vulkan ignores CUDA_VISIBLE_DEVICES, but on a shared host that says which GPUs are someone else's."""
    if "CUDA_VISIBLE_DEVICES" not in os.environ or (driver := _driver()) is None:
        return False
    return uuid not in _handles(driver)


def hold_clock(uuid: bytes) -> None:
    """The driver keeps a GPU's clock up for as long as it has a CUDA context, even an idle one, but not for Vulkan."""
    if (driver := _driver()) and (handle := _handles(driver).get(uuid)) is not None:
        driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), handle)
