"""Gathers the evidence on one entry of two programs whose verdict is in."""

import os
import re
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from kernwatch.workers.backends.command.harness import SAMPLE_S, Harness
from kernwatch.workers.evidence import native
from kernwatch.workers.evidence.attribution import Attribution, attribute
from kernwatch.workers.evidence.code.binary import Binary, Symbol, Unreadable, plain_name
from kernwatch.workers.evidence.code.functions import Code
from kernwatch.workers.evidence.profiles.counters import compare_counters, missing_counters
from kernwatch.workers.evidence.profiles.profile import Mapped
from kernwatch.workers.evidence.profiles.recording import NO_PROFILE, recording
from kernwatch.workers.evidence.wording import Change
from kernwatch.workers.wire.evidence import Evidence, ExplainEntry
from kernwatch.workers.wire.programs import MAX_SAMPLES_OF_A_RUN, Effort

_PERIOD_NS = 250_000
_MOST_FILES = 32
_MOST_CHANGED = 24
_WORD = re.compile(r"[a-z0-9]+")


def explain_entry(request: ExplainEntry, harnesses: Sequence[Harness]) -> Evidence:
    roots, change = [Path(site.root).resolve() for site in request.sites], Change(*request.times_ns)
    if request.sites[1].hardware != "cpu":
        return Evidence(unavailable=["the code and a profile of a program's GPU kernels"])
    try:
        if request.profile_s and (evidence := _by_profile(request, harnesses, roots, change)):
            return evidence
        found = _by_code(request.name, roots, change)
    except Unreadable as error:
        return Evidence(unavailable=[f"the generated code ({error})"])
    return native.as_evidence(found, [], False, [NO_PROFILE] * request.thorough)


def _locate(root: Path, mapped: Mapped) -> Path | str | None:
    path = Path(mapped.path)
    if path.is_relative_to(root) and path.is_file():
        return path
    return None if path.name.startswith("ld-") else path.name  # the loader's time is the start's


def _by_profile(
    request: ExplainEntry, harnesses: Sequence[Harness], roots: Sequence[Path], change: Change
) -> Evidence | None:
    samples = min(MAX_SAMPLES_OF_A_RUN, int(request.profile_s / max(SAMPLE_S, change.slow_ns / 1e9)) or 1)
    profiles = []
    for harness in harnesses:
        with recording(None, _PERIOD_NS, request.thorough) as profile:
            harness.run([request.name], Effort(samples=samples, seconds=request.profile_s))
        profiles.append(profile)
    hits = [native.hits(profile, partial(_locate, root)) for profile, root in zip(profiles, roots, strict=True)]
    if min(one.count for one in hits) < native.FEWEST_SAMPLES:
        return None
    names = {path.relative_to(root) for one, root in zip(hits, roots, strict=True) for path in one.own}
    files = [[root / name for name in names if _is_elf(root / name)] for root in roots]
    before, after = native.sampled_code(hits, files)
    found = attribute(before, after, change, whole_program=True)
    more = list(native.threads(profiles[0], profiles[1], change))
    if not request.thorough:
        return native.as_evidence(found, more, True, [])
    rates = [
        {name: 1e6 * count / one.counters["nanoseconds"] for name, count in one.counters.items()}
        for one in profiles
        if one.counters.get("nanoseconds")
    ]
    if len(rates) == len(profiles):  # how many instructions fit in a millisecond is an effect, and no cause
        more += (
            one for one in compare_counters(rates[0], rates[1], change, "millisecond") if one.kind != "instructions"
        )
    more += native.source_line(found, change)
    return native.as_evidence(found, more, True, missing_counters(profiles[0].counters))


def _is_elf(path: Path) -> bool:
    if path.is_symlink() or not path.is_file() or not (os.access(path, os.X_OK) or ".so" in path.suffixes):
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


@lru_cache(maxsize=1)
def _changed(*roots: Path) -> list[tuple[Binary, Binary, list[tuple[Symbol, Symbol]]]]:
    """The programs and libraries that differ, each with its functions that do."""
    found: list[tuple[Binary, Binary, list[tuple[Symbol, Symbol]]]] = []
    for folder, subfolders, names in os.walk(roots[1]):
        subfolders[:] = [name for name in subfolders if not name.startswith(".") and name != "CMakeFiles"]
        for path in filter(_is_elf, (Path(folder, name) for name in names)):
            if _is_elf(twin := roots[0] / path.relative_to(roots[1])) and len(found) < _MOST_FILES:
                old, new = np.fromfile(twin, np.uint8), np.fromfile(path, np.uint8)
                if not np.array_equal(old, new):
                    before, after = native.binary(twin), native.binary(path)
                    earlier = {symbol.name: symbol for symbol in before.symbols}
                    pairs = [(earlier[one.name], one) for one in after.symbols if one.name in earlier]
                    differing = [(a, b) for a, b in pairs if _differ(_bytes(old, before, a), _bytes(new, after, b))]
                    found.append((before, after, differing))
    return found


def _bytes(data: "np.ndarray", file: Binary, symbol: Symbol) -> "np.ndarray":
    return data[file.offset_of(symbol.start) :][: symbol.size]


def _differ(one: "np.ndarray", other: "np.ndarray") -> bool:
    """In more than the addresses that move with other code."""
    return one.size != other.size or int(np.count_nonzero(one != other)) > one.size / 5


def _by_code(entry: str, roots: Sequence[Path], change: Change) -> Attribution:
    """With no profile, a changed function is taken to be the entry's as far as their names agree."""
    words = set(_WORD.findall(entry.lower())) - {"bm", "test", "bench"}

    def likeness(symbol: Symbol) -> float:
        own = set(_WORD.findall(plain_name(symbol.name).lower()))
        return len(own & words) / max(len(own), 1)

    changed = [(before, after, pair) for before, after, pairs in _changed(*roots) for pair in pairs]
    changed.sort(key=lambda one: -likeness(one[2][1]))
    whole = Attribution(same_code=False)
    for before, after, (old, new) in changed[:_MOST_CHANGED]:
        trust = 0.4 + 0.6 * min(1, 2 * likeness(new)) if likeness(new) or len(changed) == 1 else 0.14
        sides = [
            Code({one.name: one for one in file.functions([symbol]).values()})
            for file, symbol in ((before, old), (after, new))
        ]
        for code in sides:
            code.guess_shares("")
        found = attribute(sides[0], sides[1], change)
        whole.clues += [one.model_copy(update={"weight": one.weight * trust}) for one in found.clues]
        if found.leading and found.leading[0] * trust > (whole.leading[0] if whole.leading else 0.15):
            whole.leading = found.leading[0] * trust, *found.leading[1:]
    return whole
