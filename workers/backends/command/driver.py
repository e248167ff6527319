"""The hardware that a program can be run on: the host's processor, and each GPU."""

import re
import shutil
from contextlib import suppress
from pathlib import Path

from kernwatch.reports.models import Device
from kernwatch.workers.backends import driver_class, identity
from kernwatch.workers.backends.interface import Unavailable
from kernwatch.workers.backends.nvidia import nvidia_gpus

GPU_NODE = re.compile(r"/dev/(nvidia\d+|dri/renderD\d+|kfd|dxg|mali\d+|kgsl-3d0|nvmap)")


def _other_gpus() -> list[Device]:
    for backend in ("vulkan", "opencl"):
        with suppress(Unavailable, ImportError, OSError):
            if found := [device for device in driver_class(backend).devices() if device.kind == "gpu"]:
                return [device.model_copy(update={"backend": "command", "compiler": ""}) for device in found]
    return []


def gpus() -> list[Device]:
    nodes = (*Path("/dev").glob("*"), *Path("/dev/dri").glob("*"))
    if not any(GPU_NODE.fullmatch(str(node)) for node in nodes):
        return []
    return list(nvidia_gpus("command")) or _other_gpus()


class CommandDevices:
    """Only lists them. A program opens its device by itself."""

    @classmethod
    def devices(cls) -> list[Device]:
        if not shutil.which("sh"):
            raise Unavailable("there is no shell")
        return [identity.processor_device("command"), *gpus()]
