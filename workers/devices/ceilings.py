"""What the probes measure of a device: its ceilings, which the host keeps, and its noise."""

import hashlib
from contextlib import suppress
from pathlib import Path

from kernwatch.reports.models import Ceilings, Device, Gap, Result
from kernwatch.workers.backends import traits
from kernwatch.workers.checkouts.checkout import Checkout
from kernwatch.workers.pipeline.measure import measure
from kernwatch.workers.settings import HostSettings
from kernwatch.workers.task import Folders, Options

_PROBES = Checkout(Path(__file__).with_name("probes"))


def _ceilings_file(device: Device) -> Path:
    key = hashlib.sha256(device.model_dump_json(exclude={"ceilings"}).encode()).hexdigest()[:32]
    return HostSettings().cache_dir / "ceilings" / f"{key}.json"


def with_known_ceilings(device: Device) -> Device:
    with suppress(OSError, ValueError):
        return device.model_copy(update={"ceilings": Ceilings.model_validate_json(_ceilings_file(device).read_bytes())})
    return device


def with_ceilings(device: Device, again: bool = False) -> Device:
    """Measured once for each device and driver, then kept on the host, where `discover` finds them."""
    if traits(device.backend).way != "kernels":  # the probes are kernels
        return device
    if not again and (known := with_known_ceilings(device)).ceilings:
        return known

    options = Options(cases=[f"size={device.kind}"], budget=0.5)
    events = list(measure(Folders(head="ceilings"), _PROBES, None, [device], options))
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
    if results and not any(isinstance(event, Gap) and event.host for event in events):
        path = _ceilings_file(device)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(ceilings.model_dump_json())
    return device.model_copy(update={"ceilings": ceilings})


def detectable_change(device: Device) -> float | None:
    """The noise now: a compute-bound kernel against itself, at a threshold so low that the budget is used."""
    options = Options(cases=[f"probe=fma,size={device.kind}"], threshold=1e-6, measure_identical=True)
    events = measure(Folders(head="ceilings", base="ceilings"), _PROBES, _PROBES, [device], options, share=1 / 40)
    return max((event.detectable for event in events if isinstance(event, Result) and event.detectable), default=None)
