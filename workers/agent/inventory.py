"""The worker's devices: which of them answer, and which still lack their ceilings."""

import logging

from kernwatch.reports.models import Device
from kernwatch.workers.devices.ceilings import with_ceilings
from kernwatch.workers.devices.discovery import discover

log = logging.getLogger(__name__)

Key = tuple[str, str, str]


def _key(device: Device) -> Key:
    return device.hardware, device.backend, device.name


class Inventory:
    """Each piece of hardware has one thread, which alone changes that hardware's entries."""

    def __init__(self, devices: list[Device], measure_ceilings: bool) -> None:
        self._devices = {_key(device): device for device in devices}
        self._up = dict.fromkeys(self._devices, True)
        self._wants_ceilings = dict.fromkeys(self._devices, measure_ceilings)
        self.hardware = sorted({device.hardware for device in devices})

    def up(self) -> list[Device]:
        return [device for key, device in self._devices.items() if self._up[key]]

    def down(self, hardware: str) -> list[Device]:
        return [device for key, device in self._devices.items() if device.hardware == hardware and not self._up[key]]

    def answers(self, device: Device) -> bool:
        """Opens the device afresh, and remembers whether it is there."""
        key = _key(device)
        found = key in map(_key, discover([device.backend]).devices)
        if found != self._up[key]:
            log.warning("device is back" if found else "device went down", extra={"device": device.name})
        self._up[key] = found
        return found

    def lacking_ceilings(self, hardware: str) -> list[Device]:
        return [device for device in self.up() if device.hardware == hardware and self._wants_ceilings[_key(device)]]

    def add_ceilings(self, device: Device) -> None:
        self._wants_ceilings[_key(device)] = False
        try:
            self._devices[_key(device)] = with_ceilings(device)
        except Exception:
            log.exception("going on without the device's ceilings", extra={"device": device.name})
