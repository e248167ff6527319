"""NVIDIA's GPUs from the driver itself, for the backends that need none of the `cuda` backend's packages."""

import ctypes
from collections.abc import Iterator

from kernwatch.reports.backends import Backend
from kernwatch.reports.models import Device
from kernwatch.workers.backends import identity


def nvidia_gpus(backend: Backend) -> Iterator[Device]:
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
            yield Device(backend=backend, name=facts.name, model=model, hardware=hardware, driver=driver)
