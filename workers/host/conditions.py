"""Clocks, throttling and load, where they can be read."""

import ctypes
import os
import re
import uuid
from functools import cache
from pathlib import Path

from kernwatch.reports.models import Conditions
from kernwatch.workers.host.slurm import node_is_shared

_NVML_CLOCK_SM = 1
_NVML_THROTTLES = 0x4 | 0x8 | 0x20 | 0x40 | 0x80  # power cap, hardware slowdown, two for heat, power brake


@cache
def _nvml() -> ctypes.CDLL | None:
    try:
        library = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return None
    return None if library.nvmlInit_v2() else library


def _gpu(hardware: str) -> tuple[float | None, bool | None]:
    handle, clock, reasons = ctypes.c_void_p(), ctypes.c_uint(), ctypes.c_ulonglong()
    if not re.fullmatch("gpu-[0-9a-f]{32}", hardware) or (nvml := _nvml()) is None:
        return None, None
    failed = (
        nvml.nvmlDeviceGetHandleByUUID(f"GPU-{uuid.UUID(hardware[4:])}".encode(), ctypes.byref(handle))
        or nvml.nvmlDeviceGetClockInfo(handle, _NVML_CLOCK_SM, ctypes.byref(clock))
        or nvml.nvmlDeviceGetCurrentClocksThrottleReasons(handle, ctypes.byref(reasons))
    )
    return (None, None) if failed else (clock.value, bool(reasons.value & _NVML_THROTTLES))


def _cpu_throttle_count() -> int | None:
    counts = Path("/sys/devices/system/cpu").glob("cpu[0-9]*/thermal_throttle/core_throttle_count")
    values = [int(path.read_text()) for path in counts]
    return sum(values) if values else None


class Monitor:
    """Made before a comparison is timed, and read straight after it."""

    def __init__(self, hardware: str) -> None:
        self._hardware = hardware
        self._throttles = _cpu_throttle_count() if hardware == "cpu" else None
        self._shared = node_is_shared()

    def read(self) -> Conditions:
        if self._hardware == "cpu":
            clocks = re.findall(r"cpu MHz\s*: ([\d.]+)", Path("/proc/cpuinfo").read_text())
            clock = max(map(float, clocks), default=None)
            throttled = None if self._throttles is None else _cpu_throttle_count() != self._throttles
        else:
            clock, throttled = _gpu(self._hardware)
        self._shared = self._shared or node_is_shared()
        return Conditions(clock_mhz=clock, throttled=throttled, load=round(os.getloadavg()[0], 2), shared=self._shared)
