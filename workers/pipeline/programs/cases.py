"""Takes a suite through build, check and time, and decides what each entry's comparison means."""

import dataclasses
import re
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path

from kernwatch.formats.units import normalise
from kernwatch.reports.models import Gap, label
from kernwatch.reports.units import format_time
from kernwatch.reports.unmatched import Stage, Unmatched
from kernwatch.workers.host.trouble import HostTrouble
from kernwatch.workers.pipeline.planning import Planner
from kernwatch.workers.pipeline.programs.candidate import ProgramCandidate, candidate_of
from kernwatch.workers.pipeline.programs.explaining import explain_entries
from kernwatch.workers.pipeline.programs.folders import kept_folder, own_folder
from kernwatch.workers.pipeline.programs.launcher import Launcher
from kernwatch.workers.pipeline.programs.program import Program
from kernwatch.workers.pipeline.programs.source import Entries, ProgramSource
from kernwatch.workers.pipeline.timing import Sampler, Timing
from kernwatch.workers.pipeline.why import Explainer
from kernwatch.workers.pipeline.work import Finding, Progress, Work
from kernwatch.workers.wire.plans import PlannedCase
from kernwatch.workers.wire.programs import Site

_NAMESAKE = re.compile(r" #\d+$")


def measure_programs(work: Work) -> Generator[Finding | Gap | Progress, None, None]:
    ((_, ((old, new),)),) = work.cases
    # The two names are equally long, since the length of a path moves the stack.
    planners = {"base": old and work.base, "head": new and work.head}
    sides = {side: planner for side, planner in planners.items() if planner}
    last = list(sides.values())[-1]
    suite = last.plan().suite
    assert suite is not None
    if suite.device not in (None, work.device.kind):
        yield _left_out(work, "device", [str(suite.device).upper()])
        return
    explainer = Explainer(work)
    with kept_folder(work.cache, f"{last.checkout.name} {last.folder}") as kept:
        compiler_cache = own_folder(work.cache.resolve() / "ccache") if work.workspace.sandbox else None
        writable = [kept, *filter(None, [compiler_cache]), *(planner.checkout.root for planner in sides.values())]
        with closing(Launcher(work.workspace, writable, work.device.kind == "gpu")) as launcher:
            programs = {
                side: Program(_site(planner, kept / side, compiler_cache, work), launcher)
                for side, planner in sides.items()
            }
            for side, program in programs.items():
                yield from _prepare(side, program, work)
            opened = "gpu" if any(program.opened_gpu for program in programs.values()) else "cpu"
            if work.device.kind != (suite.device or opened):
                yield _left_out(work, "device", [opened.upper()])
            elif any(program.listed or program.failure for program in programs.values()):
                yield from _measure(programs.get("base"), programs.get("head"), work, explainer)
            else:
                names = [label({"entry": name}) for program in programs.values() for name in program.offered]
                yield _left_out(work, "case", names)


def _left_out(work: Work, stage: Stage, names: list[str]) -> Progress:
    return Progress(f"{work.benchmark}: no {stage} to measure", 0, 1, Unmatched.of(stage, names))


def _site(planner: Planner, kept: Path, compiler_cache: Path | None, work: Work) -> Site:
    suite, checkout = planner.plan().suite, planner.checkout
    assert suite is not None
    as_it_is = not (work.across_commits or suite.build)  # run the user's own build in place
    return Site(
        suite=suite,
        checkout=str(checkout.root),
        root=str(checkout.root if as_it_is else kept),
        working_tree=str(checkout.working_tree or checkout.root),
        folder=planner.folder,
        python_path=planner.request.python_path,
        hardware=work.device.hardware,
        compiler_cache=compiler_cache and str(compiler_cache),
        timeout_s=work.method.timeout_s,
    )


def _prepare(side: str, program: Program, work: Work) -> Iterator[Progress]:
    suite = program.site.suite
    if suite.build:
        yield Progress(f"{work.benchmark}: building {side}", 0, 1)
    with work.locks.working():
        made = program.make()
    if made is None:
        return
    if suite.build:
        how = "from nothing" if made.clean else "on top of the last build"
        yield Progress(f"{work.benchmark}: built {side} {how} in {format_time(made.seconds * 1e9)}", 0, 1)
    with work.locks.verifying(work.device.hardware):
        if suite.check:
            program.check()
        program.survey(lambda name: work.options.wants_case({"entry": name}))


def _measure(
    base: Program | None, head: Program | None, work: Work, explainer: Explainer
) -> Iterator[Finding | Progress]:
    # Base borrowed the benchmark from head, and cannot run it.
    if base and work.laid and base.failure and not base.listed:
        base = None
    programs = [program for program in (head, base) if program]
    # A program that failed may have listed lines that are not entries, so prefer the other's listing.
    working = [program for program in programs if not program.failure]
    names = list(dict.fromkeys(name for program in working or programs for name in program.listed))
    if not names and not working:
        names = [""]  # one result for the whole program
    pairs = {name: [candidate_of(one, name) if one else None for one in (base, head)] for name in names}

    namesakes = [Counter(_NAMESAKE.sub("", name) for name in program.listed) for program in programs]
    timings: dict[Entries, Timing] = {}

    def findings() -> Iterator[Finding]:
        for name, (old, new) in pairs.items():
            timing = new and ((old and timings.get((old, new))) or timings.get((new,)))
            if timing or not (new and new.ok):
                ambiguous = len({counts[_NAMESAKE.sub("", name)] for counts in namesakes}) > 1
                yield _finding(name, old, new, timing or None, ambiguous, work)

    try:
        yield from _time(
            [(old, new) for old, new in pairs.values() if old and new and old.ok and new.ok], work, timings
        )
        alone: list[Entries] = [(new,) for old, new in pairs.values() if new and new.ok and (old, new) not in timings]
        yield from _time(alone, work, timings)
    except (KeyboardInterrupt, HostTrouble):
        yield from findings()  # those that were decided
        raise
    found = list(findings())
    explain_entries(found, work, explainer)
    yield from found


def _finding(
    name: str,
    base: ProgramCandidate | None,
    head: ProgramCandidate | None,
    timing: Timing | None,
    ambiguous: bool,
    work: Work,
) -> Finding:
    finding = Finding(_case(name, head), {}, head, base if head else None, timing)
    if head is None:
        finding.verdict = "removed"
    elif base is None and work.across_commits:
        finding.verdict = "added"
    elif base and timing and timing.estimate:
        _qualify(finding, base, head, ambiguous, work)
    if head and timing and normalise(head.unit).rate:
        finding.notes.append(_rate(head.unit, timing))
    return finding


def _time(wanted: list[Entries], work: Work, timings: dict[Entries, Timing]) -> Iterator[Progress]:
    if not wanted:
        return
    method = dataclasses.replace(work.method, share=work.method.share / len(wanted))
    shown = 0
    with work.locks.timing(work.device.hardware):
        sampler = Sampler(ProgramSource(work.device), method, wanted)
        for _ in sampler.rounds():
            timings |= sampler.timings
            if 0 < sampler.undecided != shown:
                shown = sampler.undecided
                yield Progress(f"{work.benchmark}: timing on {work.device.name}", len(wanted) - shown, len(wanted))


def _case(name: str, entry: ProgramCandidate | None) -> PlannedCase:
    """A rate is stored as the time for one unit, such as 1 GB.

    Declaring that size makes the report show the same rate.
    """
    moved, operations = (1e9 if entry and entry.unit == unit else None for unit in ("GB/s", "GFLOP/s"))
    return PlannedCase(values={"entry": name} if name else {}, variants=[], bytes=moved, operations=operations)


def _qualify(
    finding: Finding, base: ProgramCandidate, head: ProgramCandidate, namesakes_changed: bool, work: Work
) -> None:
    timing = finding.timing
    assert timing and timing.estimate
    step = timing.blocks[-1].tick_ns / timing.time_ns
    if base.unit != head.unit:
        finding.verdict = "workload_changed"
        finding.notes.append(f"its unit changed from {base.unit} to {head.unit}")
    elif namesakes_changed:
        finding.verdict = "workload_changed"
        finding.notes.append("the commits have different numbers of entries of this name, so they cannot be matched")
    elif timing.estimate.verdict == "same" and step > work.method.threshold:
        finding.verdict = "inconclusive"
        finding.notes.append(f"the program prints too few digits to show a change under {step:.1%}")
    if len({one.spelling(one.site.suite.command) for one in (base.program, head.program)}) > 1:
        finding.notes.append("the suite's command differs between the commits")


def _rate(unit: str, timing: Timing) -> str:
    rate = 1e9 / timing.time_ns
    before = f", from {rate * (1 + timing.estimate.change):.4g}" if timing.estimate else ""
    return f"{rate:.4g} {unit}{before}. Higher is better, so times and changes are those of its inverse"
