"""What NVIDIA's management library says of a GPU, without opening it. A GPU is named as in `Device.hardware`."""

import ctypes
import re
import uuid
from functools import cache

_CLOCK_SM = 1
_THROTTLES = 0x4 | 0x8 | 0x20 | 0x40 | 0x80  # power cap, hardware slowdown, two for heat, power brake


def nvidia_uuid(hardware: str) -> str | None:
    """As NVML and `CUDA_VISIBLE_DEVICES` take it. None for hardware that has no UUID."""
    return f"GPU-{uuid.UUID(hardware[4:])}" if re.fullmatch("gpu-[0-9a-f]{32}", hardware) else None


@cache
def _library() -> ctypes.CDLL | None:
    try:
        library = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return None
    return None if library.nvmlInit_v2() else library


def _answers(hardware: str, function: str, *arguments: object) -> bool:
    """Calls a function that takes the GPU's handle first."""
    handle = ctypes.c_void_p()
    if not (name := nvidia_uuid(hardware)) or (nvml := _library()) is None:
        return False
    return not (
        nvml.nvmlDeviceGetHandleByUUID(name.encode(), ctypes.byref(handle)) or nvml[function](handle, *arguments)
    )


def compute_capability(hardware: str) -> tuple[int, int] | None:
    major, minor = ctypes.c_int(), ctypes.c_int()
    known = _answers(hardware, "nvmlDeviceGetCudaComputeCapability", ctypes.byref(major), ctypes.byref(minor))
    return (major.value, minor.value) if known else None


def clock_and_throttling(hardware: str) -> tuple[float | None, bool | None]:
    """The clock is in MHz."""
    clock, reasons = ctypes.c_uint(), ctypes.c_ulonglong()
    known = _answers(hardware, "nvmlDeviceGetClockInfo", _CLOCK_SM, ctypes.byref(clock))
    known = known and _answers(hardware, "nvmlDeviceGetCurrentClocksThrottleReasons", ctypes.byref(reasons))
    return (clock.value, bool(reasons.value & _THROTTLES)) if known else (None, None)
