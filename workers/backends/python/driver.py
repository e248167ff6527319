"""The hardware that a Python call can use: the host's processor, and each NVIDIA GPU."""

from kernwatch.reports.models import Device
from kernwatch.workers.backends import identity
from kernwatch.workers.backends.nvidia import nvidia_gpus


class PythonDevices:
    """Only lists them. A call's own library opens its device."""

    @classmethod
    def devices(cls) -> list[Device]:
        return [identity.processor_device("python"), *nvidia_gpus("python")]
