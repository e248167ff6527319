"""`kernwatch doctor`."""

import shutil
from typing import TYPE_CHECKING, Annotated

import typer

from kernwatch.cli.errors import validated
from kernwatch.cli.selection import Backends, backend_names

if TYPE_CHECKING:
    from kernwatch.reports.models import Device


def doctor(
    backend: Backends = None,
    calibrate: Annotated[
        bool, typer.Option("--calibrate", help="Also measure each device's ceilings and noise, in about 20 s each.")
    ] = False,
) -> None:
    """List this host's devices, and how to fix a missing backend."""
    from kernwatch.workers.backends import APT, traits
    from kernwatch.workers.devices.discovery import discover
    from kernwatch.workers.host.sandbox import Sandbox, SandboxUnavailable
    from kernwatch.workers.settings import HostSettings

    validated(HostSettings)
    found = discover(backend_names(backend))
    for device in found.devices:
        typer.echo(f"{device.backend:8}ok       {device.name}")
        probed = calibrate and traits(device.backend).way == "kernels"
        model = device.model and f"model: {device.model}"
        for line in (model, device.driver, device.compiler, *(_calibration(device) if probed else ())):
            if line:
                typer.echo(f"{'':17}{line}")
    for missing in found.unavailable:
        typer.echo(f"{missing.backend:8}missing  {missing.reason}\n{'':17}Fix: {missing.fix}")
    if not shutil.which("strace"):
        typer.echo(f"cache   missing  strace is not installed, so nothing is cached\n{'':17}Fix: {APT} strace")
    try:
        Sandbox().check()
        typer.echo("sandbox ok")
    except SandboxUnavailable as error:
        typer.echo(f"sandbox missing  {error}\n{'':17}Only a worker needs it, for code from forks.")
    raise typer.Exit(0 if found.devices else 2)


def _calibration(device: "Device") -> list[str]:
    from kernwatch.reports.units import format_time
    from kernwatch.workers.devices.ceilings import detectable_change, with_ceilings

    ceilings, noise = with_ceilings(device, again=True).ceilings, detectable_change(device)
    if not (ceilings and ceilings.gb_per_s and ceilings.gflop_per_s and noise is not None):
        return ["the calibration kernels do not run here; `kernwatch run` on a benchmark will say why"]
    return [
        f"ceilings: {ceilings.gb_per_s:.0f} GB/s, {ceilings.gflop_per_s:.0f} GFLOP/s, "
        f"launch floor {format_time(ceilings.launch_floor_ns)}",
        f"smallest change seen within the default budget, in a report of 40 comparisons: {noise:.2%}",
    ]
