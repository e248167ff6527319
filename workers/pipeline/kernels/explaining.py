"""Why two kernels differ: what their runner finds in their code, and what their launches show."""

from collections.abc import Iterator
from math import prod

from kernwatch.workers.evidence.launches import launch_differences, launch_times, paired_launches
from kernwatch.workers.evidence.resources import Resources, resource_differences
from kernwatch.workers.evidence.toolchains import toolchain
from kernwatch.workers.evidence.wording import Change, clue
from kernwatch.workers.host.nvml import compute_capability
from kernwatch.workers.pipeline.kernels.candidate import KernelCandidate
from kernwatch.workers.pipeline.kernels.rig import Rig
from kernwatch.workers.pipeline.why import Explainer
from kernwatch.workers.pipeline.work import Finding
from kernwatch.workers.wire.evidence import Clue, Evidence, ExplainKernels
from kernwatch.workers.wire.plans import LocalMemory


def explain_kernels(finding: Finding, rig: Rig, explainer: Explainer) -> None:
    base, head = finding.base, finding.head
    for _, change in explainer.worst_first([finding]):
        assert isinstance(base, KernelCandidate) and isinstance(head, KernelCandidate)
        thorough = explainer.is_thorough(change)
        with explainer.gathering(finding, thorough) as gathered:
            request = ExplainKernels(
                sides=(base.side(), head.side()),
                times_ns=(change.before_ns, change.after_ns),
                profile_s=explainer.profile_s(thorough),
                thorough=thorough,
            )
            found = Evidence()
            try:
                found = found if finding.identical else rig.evidence(request)
            finally:
                clues = [*found.clues, *_launch_clues(base, head, found, change, rig.device.hardware)]
                gathered.append(found.model_copy(update={"clues": clues, "toolchain": _toolchain(base, head)}))


def _toolchain(base: KernelCandidate, head: KernelCandidate) -> str | None:
    recipes = [[launch.recipe for launch in one.launches] for one in (base, head)]
    pairs = ((recipes[0][old], recipes[1][new]) for old, new in paired_launches(*recipes))
    return None if base.same_code(head) else next(filter(None, (toolchain(*pair) for pair in pairs)), None)


def _launch_clues(
    base: KernelCandidate, head: KernelCandidate, found: Evidence, change: Change, hardware: str
) -> Iterator[Clue]:
    timed = [
        [pair for pair in zip(one.launches, one.artifacts, strict=True) if not pair[0].setup] for one in (base, head)
    ]
    launches = [[launch for launch, _ in side] for side in timed]
    yield from launch_times(launches, found.launch_ns, change)
    for places in paired_launches(*([launch.recipe for launch in side] for side in launches)):
        (before, old), (after, new) = pair = [side[index] for side, index in zip(timed, places, strict=True)]
        sizes = [launch.recipe.group_size or [] for launch in (before, after)]
        if found.group_sizes:
            sizes = [side[index] for side, index in zip(found.group_sizes, places, strict=True)]
        sizes = [size[: max((at + 1 for at, count in enumerate(size) if count > 1), default=1)] for size in sizes]
        clues = list(
            launch_differences(before, after, sizes, change, found.same_code, old.digests[0] == new.digests[0])
        )
        used = [
            Resources(
                cost.registers,
                (cost.shared_bytes or 0) + sum(arg.nbytes for arg in launch.args if isinstance(arg, LocalMemory)),
                prod(size) if size else None,
                cost.spill_bytes,
                cost.code_bytes,
            )
            for (launch, artifact), size in zip(pair, sizes, strict=True)
            for cost in [artifact.cost]
        ]
        clues += resource_differences(used, after.recipe.entry, change, compute_capability(hardware))
        part = 1.0
        if all(found.launch_ns):
            fast, slow = change.fast_first(found.launch_ns[0][places[0]], found.launch_ns[1][places[1]])
            part = change.part(slow - fast)
        yield from (one.model_copy(update={"weight": one.weight * part}) for one in clues)
    for name, contents in head.prepared.buffers.items():
        if (was := base.prepared.buffers.get(name)) and was.offset != contents.offset:
            text = f"it starts {contents.offset:,} bytes into its allocation ({was.offset:,} before)"
            yield clue("alignment", 0.8 if found.same_code else 0.4, name, text)
