"""Writes what was found about a variant as a row of the report."""

from typing import Any

from kernwatch.reports.models import MAX_SAMPLES, Ceilings, Result, clip
from kernwatch.reports.units import format_time
from kernwatch.workers.backends import traits
from kernwatch.workers.pipeline.timing import Timing
from kernwatch.workers.pipeline.work import Finding, Work
from kernwatch.workers.wire.messages import PlannedCase, Samples

_MAX_NOTES = 20


def _samples(blocks: list[Samples], side: int) -> list[list[float]]:
    """Each block's samples. If the total is over the limit, each block is cut to an equal share of it."""
    crowded = sum(len(block.samples[side]) for block in blocks) > MAX_SAMPLES
    most = MAX_SAMPLES // len(blocks) if crowded else None
    return [[round(sample, 2) for sample in block.samples[side][:most]] for block in blocks]


def _time(finding: Finding, timing: Timing) -> float:
    estimate = timing.estimate
    if finding.baseline_ns is None or (estimate and estimate.uneven):
        return timing.time_ns
    return finding.baseline_ns * (1 + estimate.change if estimate else 1)


def _cautions(timing: Timing, time_ns: float, case: PlannedCase, ceilings: Ceilings) -> list[str]:
    notes = []
    if time_ns < timing.blocks[-1].tick_ns:
        notes.append(f"below the timer's resolution of {format_time(timing.blocks[-1].tick_ns)}")
    elif ceilings.launch_floor_ns and time_ns < 2 * ceilings.launch_floor_ns:
        notes.append(f"near the launch floor: a kernel that does nothing takes {format_time(ceilings.launch_floor_ns)}")
    if ceilings.gb_per_s and (case.bytes or 0) / time_ns > 1.05 * ceilings.gb_per_s:
        notes.append(
            f"above the memory ceiling of {ceilings.gb_per_s:.0f} GB/s: cached data, or fewer bytes than declared"
        )
    if ceilings.gflop_per_s and (case.operations or 0) / time_ns > 1.05 * ceilings.gflop_per_s:
        notes.append(
            f"above the fp32 ceiling of {ceilings.gflop_per_s:.0f} GFLOP/s: narrower types, or less work than declared"
        )
    if timing.estimate and timing.estimate.uneven:
        notes.append("one side is slow on only some calls, so the times and the change are of means")
    if timing.estimate and (mean := timing.estimate.mean_change) is not None:
        notes.append(
            f"the change is that of the usual call, but the mean time moved by {mean:+.0%}: a few calls were slow"
        )
    if timing.conditions.throttled:
        notes.append("the device was throttled")
    return notes


def to_result(finding: Finding, work: Work) -> Result:
    base, head, timing, case = finding.base, finding.head, finding.timing, finding.case
    device, method = work.device, work.method
    notes = [*finding.notes, *(head.notes if head else [])]
    if work.options.sanitize and traits(device.backend).way != "kernels":
        notes.append(f"not sanitized: the {device.backend} backend has no checker")
    figures: dict[str, Any] = {"verdict": finding.verdict}
    if timing and head and head.ok:
        time_ns = _time(finding, timing)
        figures |= _measurement(timing, time_ns, case)
        notes += _cautions(timing, time_ns, case, device.ceilings or Ceilings())
        if base and base.ok:
            figures |= _comparison(finding, timing, time_ns)
    if figures["verdict"] in ("slower", "faster"):
        figures |= {"why": finding.why} | dict(zip(("base_hot_loop", "hot_loop"), finding.loops or (), strict=False))
    return Result(
        benchmark=work.benchmark,
        case=case.values,
        variant=finding.variant,
        backend=device.backend,
        device=device.name,
        cache=method.cache,
        status=head.status if head else None,
        message=clip(head.message) if head and head.message else None,
        verified=bool(head and head.ok and head.verified),
        threshold=method.threshold,
        base_status=base.status if base else None,
        base_message=clip(base.message) if base and base.message else None,
        base_variant=base.variant if base else None,
        build=head.cost if head else None,
        base_build=base.cost if base else None,
        call=head.profile if head else None,
        base_call=base.profile if base else None,
        code_diff=finding.code_diff,
        tuned=finding.tuned,
        workload=head.workload if head else None,
        check_changed=bool(base and head and base.check != head.check),
        notes=list(dict.fromkeys(map(clip, notes)))[:_MAX_NOTES],
        **figures,
    )


def _measurement(timing: Timing, time_ns: float, case: PlannedCase) -> dict[str, Any]:
    samples = _samples(timing.blocks, -1)
    return {
        "time_ns": time_ns,
        "gb_per_s": case.bytes / time_ns if case.bytes else None,
        "gflop_per_s": case.operations / time_ns if case.operations else None,
        "samples_ns": [sample for block in samples for sample in block],
        "block_sizes": list(map(len, samples)),
        "conditions": timing.conditions,
        "measuring_s": round(timing.seconds, 4),
    }


def _comparison(finding: Finding, timing: Timing, time_ns: float) -> dict[str, Any]:
    if timing.estimate is None:
        by_construction = {"verdict": finding.verdict or "same", "change": 0.0, "interval": (0.0, 0.0)}
        return by_construction | {"identical": True, "base_time_ns": time_ns} if finding.identical else {}
    estimate = timing.estimate
    # Identical code that was timed anyway gets the verdict of its timing: that is what the option is for.
    return {
        "verdict": finding.verdict or estimate.verdict,
        "change": estimate.change,
        "interval": estimate.interval,
        "detectable": estimate.detectable,
        "identical": finding.identical,
        # Derived from the change, which is far more precise than either time, so that the three figures agree.
        "base_time_ns": time_ns / (1 + estimate.change),
        "base_samples_ns": [sample for block in _samples(timing.blocks, 0) for sample in block],
    }
