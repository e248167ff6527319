"""An NVIDIA GPU's compute capability, read without opening the GPU."""

import ctypes
import re
import uuid

from kernwatch.workers.host.conditions import _nvml


def compute_capability(hardware: str) -> tuple[int, int] | None:
    handle, major, minor = ctypes.c_void_p(), ctypes.c_int(), ctypes.c_int()
    if not re.fullmatch("gpu-[0-9a-f]{32}", hardware) or (nvml := _nvml()) is None:
        return None
    failed = nvml.nvmlDeviceGetHandleByUUID(f"GPU-{uuid.UUID(hardware[4:])}".encode(), ctypes.byref(handle))
    failed = failed or nvml.nvmlDeviceGetCudaComputeCapability(handle, ctypes.byref(major), ctypes.byref(minor))
    return None if failed else (major.value, minor.value)
