"""Python functions, on the host's processor or on an NVIDIA GPU. They are run by `children/caller/`."""

from kernwatch.workers.backends import Traits

TRAITS = Traits(driver="PythonDevices", driver_fix="reinstall kernwatch", way="calls")
