"""Launches each side once, for a profiler that must start the process itself."""

import sys
from pathlib import Path

from kernwatch.reports.models import Device
from kernwatch.workers.backends import driver_class
from kernwatch.workers.children.runner.buffers import Buffers, Memo, steps
from kernwatch.workers.wire.evidence import ExplainKernels

if __name__ == "__main__":
    scratch = Path(sys.argv[1])
    device = Device.model_validate_json((scratch / "device.json").read_bytes())
    sides = ExplainKernels.model_validate_json((scratch / "sides.json").read_bytes()).sides
    driver = driver_class(device.backend)(device, scratch, scratch)
    buffers = Buffers(driver, sides, Memo())
    buffers.allocate()
    for index, side in enumerate(sides):
        buffers.reset(index)
        program = driver.load(steps(side), buffers.regions(index))
        program.run(1)
        program.close()
