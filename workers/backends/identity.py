"""Which piece of hardware a driver's device is, and which model.

A driver's name for a device tells neither: it changes with the driver's version, and can be one for several models.
"""

import re
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from kernwatch.reports.backends import Backend
from kernwatch.reports.models import MAX_NAME, Device
from kernwatch.workers.backends.processor import board, core_name, processor_model, processor_name, read

AMD, INTEL, NVIDIA = 0x1002, 0x8086, 0x10DE

_GPU_CLASSES = ("0x03", "0x12")  # display controllers, and accelerators with no display
# A Mali goes by its code name until its driver learns the product's.
_MALI = {"TMIX": "G71", "THEX": "G72", "TSIX": "G51", "TDVX": "G31", "TGOX": "G52", "TNOX": "G76", "TTRX": "G77"}
_MALI |= {"TNAX": "G57", "TBEX": "G78", "LBEX": "G68", "TODX": "G710", "LODX": "G610", "TGRX": "G510", "TVAX": "G310"}
_MALI |= {"TTUX": "G715", "LTUX": "G615", "TTIX": "G720", "LTIX": "G620"}
_VERSIONS = r"\([^()]*\b(LLVM|DRM|RADV|NVK|ACO)\b[^()]*\)|\((R|TM|tm)\)|:(xnack|sramecc)[+-]|^(AMD|NVIDIA) "


class Address(NamedTuple):
    """On the PCI bus."""

    domain: int
    bus: int
    device: int
    function: int

    def __str__(self) -> str:
        return f"{self.domain:04x}:{self.bus:02x}:{self.device:02x}.{self.function:x}"


@dataclass(frozen=True, kw_only=True)
class Facts:
    """What a driver says of a device."""

    name: str
    driver: str
    """Without its version. Two drivers of one GPU make different code, and so are different devices."""
    on_cpu: bool = False
    vendor_id: int = 0
    device_id: int = 0
    address: Address | None = None
    uuid: bytes | None = None
    detail: str = ""
    """Another text that may name the model: AMD's name for the board, or the device's version."""
    index: int = 0
    """Among its driver's devices."""


def _address(name: str) -> Address:
    return Address(*(int(part, 16) for part in re.split("[:.]", name)))


def _gpus(root: Path, vendor_id: int) -> list[Path]:
    return [
        folder
        for folder in sorted(root.glob("sys/bus/pci/devices/*"))
        if read(folder, "vendor") == f"{vendor_id:#06x}" and read(folder, "class").startswith(_GPU_CLASSES)
    ]


def amd_addresses(bus: int, device: int, function: int, root: Path = Path("/")) -> list[Address]:
    """AMD's OpenCL leaves out the domain, which on some hosts alone tells the GPUs apart. These are in its order."""
    found = []
    for node in sorted(root.glob("sys/class/kfd/kfd/topology/nodes/*"), key=lambda path: int(path.name)):
        values = dict(re.findall(r"(?m)^(\w+) (\d+)$", read(node, "properties")))
        here = values.get("location_id") == str(bus << 8 | device << 3 | function)
        if here and values.get("simd_count", "0") != "0" and "domain" in values:
            found.append(Address(int(values["domain"]), bus, device, function))
    on_the_bus = (_address(folder.name) for folder in _gpus(root, AMD))
    return found or [address for address in on_the_bus if address[1:] == (bus, device, function)]


def _located(facts: Facts, root: Path) -> Address | None:
    """A driver that gives no address means the host's only GPU of its kind, where there is just one."""
    if facts.address:
        return facts.address
    wanted = f"{facts.device_id:#06x}"
    alike = [one for one in _gpus(root, facts.vendor_id) if not facts.device_id or read(one, "device") == wanted]
    return _address(alike[0].name) if len(alike) == 1 else None


def _by_nvidia(facts: Facts) -> bool:
    return facts.driver.startswith("NVIDIA")


def hardware(facts: Facts, root: Path = Path("/")) -> str:
    """The same through every backend, since it names the lock. Only NVIDIA's drivers agree on a UUID."""
    if facts.on_cpu:
        return "cpu"
    if facts.uuid and _by_nvidia(facts):  # which also tells the parts of a partitioned GPU apart
        return f"gpu-{facts.uuid.hex()}"
    if address := _located(facts, root):
        return f"gpu-{struct.pack('<4I', *address).hex()}"
    if facts.vendor_id not in (AMD, INTEL, NVIDIA) and not _gpus(root, facts.vendor_id):
        return "gpu-on-chip"
    if facts.uuid and any(facts.uuid):
        return f"gpu-{facts.uuid.hex()}"
    return f"gpu-{re.sub(r'[^a-z0-9]+', '-', facts.driver.lower())[:40]}-{facts.index}"


def _plain(name: str) -> str:
    return " ".join(re.sub(_VERSIONS, "", name).split())


def _on_cpu(facts: Facts, root: Path) -> str:
    one_thread = facts.name.startswith(("basic", "cpu-minimal"))  # PoCL's second device for one processor
    return processor_model(root) + ", one thread" * one_thread


def _gpu(facts: Facts, root: Path) -> str:
    if mali := re.search(r"(?:Mali|Immortalis)-(\w+)", facts.name):
        return " ".join([f"Mali-{_MALI.get(mali[1], mali[1])}", *board(root)[-1:]])  # the chip decides how many cores
    if adreno := re.search(r"(?:Adreno ?(?:\(TM\))? |\bFD)(X?\d[\w-]+)", f"{facts.name}\n{facts.detail}"):
        return f"Adreno {adreno[1]}"
    if _by_nvidia(facts) and "Graphics Device" not in facts.name:  # which is any GPU newer than the driver
        module = board(root)[-2:] if any("tegra" in part for part in board(root)) else []  # each Orin is "Orin"
        return " ".join([_plain(facts.name), *module])
    if address := _located(facts, root):
        folder = root / "sys/bus/pci/devices" / str(address)
        if device_id := read(folder, "device"):
            # AMD sells one chip as several models, which differ in their revision alone.
            revision = f" rev {read(folder, 'revision')[2:]}" * (facts.vendor_id == AMD)
            return f"PCI {read(folder, 'vendor')[2:]}:{device_id[2:]}{revision}"
    if facts.vendor_id == AMD:
        return _plain(facts.detail or facts.name) + f" {facts.device_id:04x}" * bool(facts.device_id)
    if facts.vendor_id in (INTEL, NVIDIA) and facts.device_id:
        return f"PCI {facts.vendor_id:04x}:{facts.device_id:04x}"
    return " ".join([_plain(facts.name), *board(root)[-1:]])


def model(facts: Facts, root: Path = Path("/")) -> str:
    """One for each model under each driver, whatever that driver's version."""
    driver = re.sub(r"^Intel.* OpenCL (HD )?Graphics$", "Intel OpenCL", facts.driver)
    return f"{(_on_cpu if facts.on_cpu else _gpu)(facts, root)}, {driver}"[:MAX_NAME]


def processor_device(backend: Backend, driver: str = "", compiler: str = "") -> Device:
    """The host's processor, for a backend that runs code on it directly."""
    name = processor_name()
    return Device(
        backend=backend,
        name=name,
        model=processor_model()[:MAX_NAME],
        former_name=core_name() if core_name() != name else "",
        hardware="cpu",
        driver=driver,
        compiler=compiler,
    )
