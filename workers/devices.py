"""Finds this host's devices, says how to fix a backend that has none, and measures each device's ceilings."""

import hashlib
import shlex
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from kernwatch.reports.models import Backend, Ceilings, Device, Result
from kernwatch.workers import messages as m
from kernwatch.workers.checkout import Checkout
from kernwatch.workers.child import Child, ChildFailed, Workspace
from kernwatch.workers.extras import install_command
from kernwatch.workers.measuring import OPEN_TIMEOUT_S
from kernwatch.workers.pipeline import measure
from kernwatch.workers.settings import HostSettings
from kernwatch.workers.task import Folders, Options

PROBES = Path(__file__).with_name("probes")

_APT = "sudo apt-get install"
_PACKAGE_FIXES: dict[Backend, str] = {
    "opencl": install_command(),
    "vulkan": f"bash {shlex.quote(str(Path(__file__).with_name('install-vulkan.sh')))} {shlex.quote(sys.executable)}",
    "cuda": f"{install_command('cuda')}  # 500 MB, for an NVIDIA GPU",
}
_DRIVER_FIXES: dict[Backend, str] = {
    "c": f"{_APT} gcc",
    "opencl": f"{_APT} pocl-opencl-icd  # for the CPU; a GPU needs its maker's driver",
    "vulkan": f"{_APT} libvulkan1 mesa-vulkan-drivers glslang-tools",
    "cuda": "use a host with an NVIDIA GPU and driver 580 or newer",
}


@dataclass(frozen=True)
class Unavailable:
    backend: Backend
    reason: str
    fix: str


@dataclass(frozen=True)
class Discovery:
    devices: list[Device]
    unavailable: list[Unavailable]


def discover(backends: Sequence[Backend] = ()) -> Discovery:
    """Each backend is tried in a process of its own, since a broken driver can crash."""
    found = Discovery([], [])
    with tempfile.TemporaryDirectory(prefix="kernwatch-") as scratch, ExitStack() as stack:
        children = {
            backend: stack.enter_context(closing(Child("kernwatch.workers.runner", Workspace(Path(scratch)))))
            for backend in dict.fromkeys(backends or get_args(Backend))
        }
        for backend, child in children.items():
            try:
                answer = child.ask(m.ListDevices(backend=backend), m.Devices, OPEN_TIMEOUT_S)
            except ChildFailed as error:
                answer = m.Devices(reason=str(error))
            found.devices.extend(map(_with_known_ceilings, answer.devices))
            if not answer.devices:
                fix = (answer.needs_package and _PACKAGE_FIXES.get(backend)) or _DRIVER_FIXES[backend]
                found.unavailable.append(Unavailable(backend, answer.reason, fix))
    return found


def _ceilings_file(device: Device) -> Path:
    key = hashlib.sha256(device.model_dump_json(exclude={"ceilings"}).encode()).hexdigest()[:32]
    return HostSettings().cache_dir / "ceilings" / f"{key}.json"


def _with_known_ceilings(device: Device) -> Device:
    with suppress(OSError, ValueError):
        return device.model_copy(update={"ceilings": Ceilings.model_validate_json(_ceilings_file(device).read_bytes())})
    return device


def with_ceilings(device: Device, again: bool = False) -> Device:
    """Measured once for each device and driver, then kept on the host, where `discover` finds them."""
    if not again and (known := _with_known_ceilings(device)).ceilings:
        return known

    options = Options(cases=[f"size={device.hardware[:3]}"], budget=0.5)
    events = measure(Folders(head="ceilings"), Checkout(PROBES), None, [device], options)
    results = {event.case["probe"]: event for event in events if isinstance(event, Result) and event.time_ns}

    def best(probe: str, figure: str) -> float | None:
        """From the quickest sample: whatever disturbed the others is no part of a ceiling."""
        result = results.get(probe)
        if result is None or result.time_ns is None:
            return None
        return float(getattr(result, figure) * result.time_ns / min(result.samples_ns))

    ceilings = Ceilings(
        gb_per_s=best("copy", "gb_per_s"),
        gflop_per_s=best("fma", "gflop_per_s"),
        launch_floor_ns=results["empty"].time_ns if "empty" in results else None,
    )
    if results:
        path = _ceilings_file(device)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(ceilings.model_dump_json())
    return device.model_copy(update={"ceilings": ceilings})


def detectable_change(device: Device) -> float | None:
    """The noise now: a compute-bound kernel against itself, at a threshold so low that the budget is used."""
    options = Options(cases=[f"probe=fma,size={device.hardware[:3]}"], threshold=1e-6, measure_identical=True)
    folders, probes = Folders(head="ceilings", base="ceilings"), Checkout(PROBES)
    events = measure(folders, probes, probes, [device], options, share=1 / 40)
    return max((event.detectable for event in events if isinstance(event, Result) and event.detectable), default=None)
