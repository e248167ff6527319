"""What a reader of a Python call's result should know beside its verdict."""

from collections.abc import Iterator

from kernwatch.reports.models import Device
from kernwatch.reports.units import format_time
from kernwatch.workers.pipeline.calls.candidate import CallCandidate
from kernwatch.workers.pipeline.work import Finding

_NOTABLY = 1.25  # whole calls' times differ by this much between processes that run the same code


def remarks(finding: Finding, device: Device) -> Iterator[str]:
    base, head = (one if isinstance(one, CallCandidate) and one.ok else None for one in (finding.base, finding.head))
    for name, one in (("base", base), ("it", head)):
        if one and one.remembers:
            yield f"{name} is {one.remembers:.1f} times as quick on inputs that it has seen, so each call had new ones"
    if not (head and (new := head.profile)):
        return
    whole_call = any(one and one.whole_call for one in (base, head))
    if whole_call and device.kind == "gpu":
        yield "the times are those of the whole call, with the host's part in it"
    if not (base and (old := base.profile)):
        return
    for kernel in sorted(old.autotuned.keys() & new.autotuned.keys()):
        if old.autotuned[kernel] != new.autotuned[kernel]:
            yield f"the autotuner chose differently for {kernel}: {old.autotuned[kernel]} → {new.autotuned[kernel]}"
    if old.device_ns and new.device_ns and not whole_call:
        grown = new.call_ns / old.call_ns
        if grown > _NOTABLY * max(1, new.device_ns / old.device_ns):
            times = f"{format_time(old.call_ns)} → {format_time(new.call_ns)}"
            yield f'the whole call takes longer on the host: {times}. Call(..., timing="call") would judge that'
