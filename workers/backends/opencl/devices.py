"""OpenCL's devices, and what their drivers say of the hardware."""

import ctypes
import struct
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyopencl as cl

from kernwatch.reports.models import Device
from kernwatch.workers.backends import identity
from kernwatch.workers.backends.identity import Address, Facts
from kernwatch.workers.backends.interface import Unavailable

_UUID_KHR, _PCI_BUS_INFO_KHR, _ID_INTEL = 0x106A, 0x410F, 0x4251
_TOPOLOGY_AMD, _BOARD_NAME_AMD = 0x4037, 0x4038


def query_device(device: Any, what: int, nbytes: int) -> bytes | None:
    """pyopencl does not know these queries, so they go straight to the loader that it is linked with."""
    value, query = ctypes.create_string_buffer(nbytes), ctypes.CDLL(cl._cl.__file__).clGetDeviceInfo
    return None if query(ctypes.c_void_p(device.int_ptr), what, ctypes.c_size_t(nbytes), value, None) else value.raw


def _address(device: Any, siblings: list[Any], root: Path) -> Address | None:
    if info := query_device(device, _PCI_BUS_INFO_KHR, 16):
        return Address(*struct.unpack("4I", info))
    places = [(query_device(one, _TOPOLOGY_AMD, 24) or b"")[21:] for one in siblings]
    if not (place := places[index := siblings.index(device)]):
        return None
    found = identity.amd_addresses(place[0], place[1], place[2], root)
    return found[places[:index].count(place)] if len(found) == places.count(place) else None


def describe(platform: Any, device: Any, siblings: list[Any], root: Path = Path("/")) -> Device:
    board = (query_device(device, _BOARD_NAME_AMD, 256) or b"").partition(b"\0")[0].decode(errors="replace")
    facts = Facts(
        name=device.name.strip(),
        driver=platform.name,
        on_cpu=bool(device.type & cl.device_type.CPU),
        vendor_id=device.vendor_id,
        device_id=int.from_bytes(query_device(device, _ID_INTEL, 4) or b"", "little"),
        address=_address(device, siblings, root),
        uuid=query_device(device, _UUID_KHR, 16),
        detail=board if device.vendor_id == identity.AMD else device.version,
        index=siblings.index(device),
    )
    return Device(
        backend="opencl",
        name=facts.name,
        model=identity.model(facts, root),
        hardware=identity.hardware(facts, root),
        driver=f"{platform.name} {device.driver_version}",
        compiler=" ".join(platform.version.split())[:150],
    )


def find() -> dict[Device, Any]:
    """By identity, since a device can be listed twice and its position means nothing."""
    try:
        platforms = cl.get_platforms()
    except cl.Error as error:
        raise Unavailable(f"no OpenCL driver is installed ({error})") from None
    found: dict[Device, Any] = {}
    for platform in platforms:
        devices = []
        with suppress(cl.Error):  # one broken driver must not hide the others
            devices = platform.get_devices()
        found |= {describe(platform, device, devices): device for device in devices}
    if not found:
        raise Unavailable("the OpenCL drivers list no device")
    return found
