"""The backends. Each is imported only in the child process that uses it."""

from importlib import import_module

from kernwatch.reports.models import Backend
from kernwatch.workers.backends.interface import Driver

_DRIVERS: dict[Backend, str] = {
    "c": "CDriver",
    "opencl": "OpenCLDriver",
    "vulkan": "VulkanDriver",
    "cuda": "CudaDriver",
}


def driver_class(backend: Backend) -> type[Driver]:
    found: type[Driver] = getattr(import_module(f"{__name__}.{backend}.driver"), _DRIVERS[backend])
    return found
