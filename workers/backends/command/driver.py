"""The hardware that a program can be run on: the host's processor, and each GPU."""

import ctypes
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from kernwatch.reports.models import Device
from kernwatch.workers.backends import driver_class, identity
from kernwatch.workers.backends.interface import Unavailable

GPU_NODE = re.compile(r"/dev/(nvidia\d+|dri/renderD\d+|kfd|dxg|mali\d+|kgsl-3d0|nvmap)")


def _nvidia_gpus() -> Iterator[Device]:
    """From the driver itself: a team's program needs none of the `cuda` backend's packages."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return
    count, version = ctypes.c_int(), ctypes.c_int()
    if cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count)) or cuda.cuDriverGetVersion(ctypes.byref(version)):
        return
    for index in range(count.value):
        name, uuid = ctypes.create_string_buffer(128), ctypes.create_string_buffer(16)
        if not (cuda.cuDeviceGetName(name, len(name), index) or cuda.cuDeviceGetUuid(uuid, index)):
            driver = f"CUDA {version.value // 1000}.{version.value % 1000 // 10}"
            facts = identity.Facts(name=name.value.decode(), driver="NVIDIA CUDA", uuid=uuid.raw)
            model, hardware = identity.model(facts), identity.hardware(facts)
            yield Device(backend="command", name=facts.name, model=model, hardware=hardware, driver=driver)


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
    return list(_nvidia_gpus()) or _other_gpus()


class CommandDevices:
    """Only lists them. A program opens its device by itself."""

    @classmethod
    def devices(cls) -> list[Device]:
        if not shutil.which("sh"):
            raise Unavailable("there is no shell")
        return [identity.processor_device("command"), *gpus()]
