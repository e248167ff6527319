"""Finds this host's devices, and says how to fix a backend that has none."""

import shlex
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from kernwatch.reports.models import Backend, Device
from kernwatch.workers.devices.ceilings import with_known_ceilings
from kernwatch.workers.extras import install_command
from kernwatch.workers.host.child import Child, ChildFailed, Workspace
from kernwatch.workers.pipeline.kernels.runners import OPEN_TIMEOUT_S
from kernwatch.workers.wire import messages as m

_APT = "sudo apt-get install"
_INSTALL_KP = Path(__file__).parents[1] / "backends/vulkan/install-kp.sh"
_PACKAGE_FIXES: dict[Backend, str] = {
    "opencl": install_command(),
    "vulkan": f"bash {shlex.quote(str(_INSTALL_KP))} {shlex.quote(sys.executable)}",
    "cuda": f"{install_command('cuda')}  # 500 MB, for an NVIDIA GPU",
}
_DRIVER_FIXES: dict[Backend, str] = {
    "c": f"{_APT} gcc",
    "opencl": f"{_APT} pocl-opencl-icd  # for the CPU; a GPU needs its maker's driver",
    "vulkan": f"{_APT} libvulkan1 mesa-vulkan-drivers glslang-tools",
    "cuda": "use a host with an NVIDIA GPU of compute capability 7.5, and driver 580, or newer",
}


@dataclass(frozen=True)
class MissingBackend:
    backend: Backend
    reason: str
    fix: str


@dataclass(frozen=True)
class Discovery:
    devices: list[Device]
    unavailable: list[MissingBackend]


def discover(backends: Sequence[Backend] = ()) -> Discovery:
    """Each backend is tried in a process of its own, since a broken driver can crash."""
    found = Discovery([], [])
    with tempfile.TemporaryDirectory(prefix="kernwatch-") as scratch, ExitStack() as stack:
        children = {
            backend: stack.enter_context(closing(Child("kernwatch.workers.children.runner", Workspace(Path(scratch)))))
            for backend in dict.fromkeys(backends or get_args(Backend))
        }
        for backend, child in children.items():
            try:
                answer = child.ask(m.ListDevices(backend=backend), m.Devices, OPEN_TIMEOUT_S)
            except ChildFailed as error:
                answer = m.Devices(reason=str(error))
            found.devices.extend(map(with_known_ceilings, answer.devices))
            if not answer.devices:
                fix = (answer.needs_package and _PACKAGE_FIXES.get(backend)) or _DRIVER_FIXES[backend]
                found.unavailable.append(MissingBackend(backend, answer.reason, fix))
    return found
