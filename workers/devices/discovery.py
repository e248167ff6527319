"""Finds this host's devices, and says how to fix a backend that has none."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from kernwatch.reports.backends import BACKENDS, Backend
from kernwatch.reports.models import Device
from kernwatch.workers.backends import traits
from kernwatch.workers.devices.ceilings import with_known_ceilings
from kernwatch.workers.host.child import RUNNER, Child, ChildFailed, Workspace
from kernwatch.workers.host.trouble import HostTrouble
from kernwatch.workers.pipeline.kernels.runners import OPEN_TIMEOUT_S
from kernwatch.workers.wire import messages as m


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
            backend: stack.enter_context(closing(Child(RUNNER, Workspace(Path(scratch)), family="first")))
            for backend in dict.fromkeys(backends or BACKENDS)
        }
        for backend, child in children.items():
            child.tell(m.ListDevices(backend=backend))
        for backend, child in children.items():
            try:
                answer = child.ask(None, m.Devices, OPEN_TIMEOUT_S)
            except (ChildFailed, HostTrouble) as error:
                answer = m.Devices(reason=str(error))
            found.devices.extend(map(with_known_ceilings, answer.devices))
            if not answer.devices:
                fix = (answer.needs_package and traits(backend).package_fix) or traits(backend).driver_fix
                found.unavailable.append(MissingBackend(backend, answer.reason, fix))
    return found
