"""The process that a checker watches. It builds a variant, and launches it once on buffers with no room to spare."""

import ctypes
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from kernwatch.reports.models import Model
from kernwatch.workers.backends import driver_class
from kernwatch.workers.backends.interface import Driver, Region, Step, Unavailable
from kernwatch.workers.children.runner.buffers import POISONS
from kernwatch.workers.wire import messages as m
from kernwatch.workers.wire.channel import Failed

FINISHED = "kernwatch: the checked launch finished"


class Order(Model):
    request: m.Sanitize
    flags: list[str]
    own_device: bool
    """The checker simulates a device, in place of the host's."""
    scratch: str


def _region(driver: Driver, side: m.Side, name: str, steps: Sequence[Step]) -> Region:
    """Guards would hide a stray read from the checker."""
    contents = side.buffers[name]
    texels = contents.texels and driver.as_used(name, contents.texels, steps)
    data = np.full(contents.offset + contents.nbytes, POISONS[1], np.uint8)
    if contents.file:
        data[contents.offset :] = np.fromfile(Path(side.folder, contents.file), np.uint8)
    if texels and not texels.over_buffer:
        memory = driver.allocate_image(texels)
    else:
        data = np.pad(data, (0, -data.size % 4 if driver.device.backend == "vulkan" else 0))  # it binds whole words
        memory = driver.allocate(data.size)
    driver.write(memory, data)
    return Region(memory, contents.offset, contents.nbytes, texels)


def launch(order: Order) -> None:
    request, scratch = order.request, Path(order.scratch)
    kind = driver_class(request.device.backend)
    driver = kind(kind.devices()[0] if order.own_device else request.device, scratch, scratch)
    driver.checked = True
    steps, folders = [], {}
    for one in request.side.launches:
        if (key := one.recipe.model_dump_json()) not in folders:
            folders[key] = Path(tempfile.mkdtemp(dir=scratch))
            driver.build(one.recipe.model_copy(update={"flags": [*order.flags, *one.recipe.flags]}), folders[key])
        steps.append(Step(one, folders[key], request.root))
    regions = {name: _region(driver, request.side, name, steps) for name in request.side.buffers}
    program = driver.load(steps, [regions])  # which does not keep their memory alive
    program.run(1)
    print(FINISHED, flush=True)
    ctypes.CDLL(None).fflush(None)
    os._exit(0)  # drivers' exit handlers are slow, and some crash


if __name__ == "__main__":
    os.environ.pop("LD_PRELOAD", None)  # the checker's library is for this process, and not for its compiler
    try:
        launch(Order.model_validate_json(sys.stdin.buffer.read()))
    except (Failed, Unavailable) as error:
        sys.exit(str(error))
