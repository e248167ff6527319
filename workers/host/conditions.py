"""Clocks, throttling and load, where they can be read."""

import os
import re
from pathlib import Path

from kernwatch.reports.models import Conditions
from kernwatch.workers.host.nvml import clock_and_throttling
from kernwatch.workers.host.slurm import node_is_shared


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
            clock, throttled = clock_and_throttling(self._hardware)
        self._shared = self._shared or node_is_shared()
        return Conditions(clock_mhz=clock, throttled=throttled, load=round(os.getloadavg()[0], 2), shared=self._shared)
