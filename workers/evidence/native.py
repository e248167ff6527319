"""Compares two sides' machine code on a processor, where their profiles say that the time goes."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path

from kernwatch.reports.reasons import quoted
from kernwatch.workers.evidence.attribution import Attribution
from kernwatch.workers.evidence.code.binary import Binary, Symbol, plain_name
from kernwatch.workers.evidence.code.functions import Code
from kernwatch.workers.evidence.profiles.profile import Mapped, Profile
from kernwatch.workers.evidence.wording import Change, clue, then_and_now
from kernwatch.workers.wire.evidence import Clue, Evidence

FEWEST_SAMPLES = 10
_MOST_FUNCTIONS = 16
_MOST_ADDRESSES = 200


@lru_cache(maxsize=16)
def _binary(path: Path, modified: int) -> Binary:
    return Binary(path)


def binary(path: Path) -> Binary:
    """A benchmark's cases mostly share their code."""
    return _binary(path, path.stat().st_mtime_ns)


@dataclass
class Hits:
    """One side's samples."""

    own: dict[Path, Counter[int]] = field(default_factory=dict)
    """In its own files, by offset."""
    elsewhere: Counter[str] = field(default_factory=Counter)

    @property
    def count(self) -> int:
        return sum(offsets.total() for offsets in self.own.values()) + self.elsewhere.total()


def hits(profile: Profile, locate: Callable[[Mapped], Path | str | None]) -> Hits:
    """locate: gives a side's own file, or the name of a library, or None for what is no part of the side."""
    found, places = Hits(), dict[Mapped, Path | str | None]()
    for (process, _, address), count in profile.samples.items():
        if mapped := profile.mapping(process, address):
            place = places[mapped] if mapped in places else places.setdefault(mapped, locate(mapped))
            if isinstance(place, Path):
                found.own.setdefault(place, Counter())[address - mapped.start + mapped.offset] += count
            elif place:
                found.elsewhere[place] += count
    return found


def sampled_code(sides: Sequence[Hits], files: Sequence[Sequence[Path]], also: Sequence[str] = ()) -> list[Code]:
    """Each side's code for the functions that are hot on either, and for those in `also`, which may call them."""
    with ThreadPoolExecutor() as pool:
        by_symbol = list(pool.map(_by_symbol, sides))
        names = set(also)
        for found in by_symbol:
            hottest = sorted(found, key=lambda key: -found[key].total())[:_MOST_FUNCTIONS]
            names |= {plain_name(symbol.name) for _, symbol in hottest if symbol}
        return list(pool.map(partial(_code, names), sides, by_symbol, files))


_BySymbol = dict[tuple[Path, Symbol | None], Counter[int]]


def _by_symbol(side: Hits) -> _BySymbol:
    found: _BySymbol = {}
    for path, offsets in side.own.items():
        file = binary(path)
        for offset, count in offsets.items():
            address = file.address_of(offset)
            found.setdefault((path, file.symbol_at(address)), Counter())[address] += count
    return found


def _code(names: set[str], side: Hits, found: _BySymbol, files: Sequence[Path]) -> Code:
    code, left = Code(elsewhere=Counter(side.elsewhere), samples=side.count), dict(found)
    unsampled = names - {plain_name(symbol.name) for _, symbol in found if symbol}
    for path in dict.fromkeys([*side.own, *files]):
        file = binary(path)
        named = (one for one in file.symbols if any(name in one.name for name in names))
        wanted = (one for one in named if plain_name(one.name) in (names if (path, one) in found else unsampled))
        for symbol, function in file.functions(wanted).items():
            counts = left.pop((path, symbol), Counter())
            for one in function.instructions:
                one.share = counts[one.address]
            # Clones and overloads share a name, and the hottest stands for all.
            namesake = code.functions.get(function.name)
            if namesake is None or function.share > namesake.share:
                code.functions[function.name] = function
    for (path, unread), counts in left.items():
        code.elsewhere[plain_name(unread.name) if unread else path.name] += counts.total()
    code.scale_shares()
    return code


def all_code(files: Sequence[Path], entry: str) -> Code:
    """Where there is no profile: what `entry` can reach, by direct calls."""
    code, wanted = Code(), {entry}
    while wanted and len(code.functions) < 20 * _MOST_FUNCTIONS:
        found = [
            function
            for file in map(binary, files)
            for function in file.functions(one for one in file.symbols if plain_name(one.name) in wanted).values()
        ]
        code.functions |= {one.name: one for one in sorted(found, key=lambda one: one.size)}
        wanted = {one.callee for each in found for one in each.instructions if one.callee} - code.functions.keys()
    code.guess_shares(entry)
    return code


def source_line(found: Attribution, change: Change) -> Iterator[Clue]:
    if found.leading and (region := found.leading[2]).function.file:
        hot = sorted((one for one in region.instructions if one.share), key=lambda one: -one.share)[:_MOST_ADDRESSES]
        lines = binary(Path(region.function.file)).source_lines([one.address for one in hot]) if hot else {}
        shares: dict[str, float] = {}
        for one in (one for one in hot if one.address in lines):
            shares[lines[one.address]] = shares.get(lines[one.address], 0) + one.share
        if shares:
            line = max(shares, key=shares.__getitem__)
            text = f"{shares[line]:.0%} of the samples fall on {quoted(line)} {'now' if change.slower else 'before'}"
            yield clue("line", 0.6 * found.leading[0], region.function.name, text)


def threads(before: Profile, after: Profile, change: Change) -> Iterator[Clue]:
    fast, slow = change.fast_first(before.busy_threads, after.busy_threads)
    if fast > slow and min(before.samples.total(), after.samples.total()) > 10 * FEWEST_SAMPLES:
        weight = change.part(change.fast_ns * (fast / slow - 1))
        yield clue(
            "threads", weight, None, f"it runs on {then_and_now(before.busy_threads, after.busy_threads, 'thread(s)')}"
        )


def as_evidence(found: Attribution, more: Sequence[Clue], profiled: bool, unavailable: Sequence[str]) -> Evidence:
    return Evidence(
        clues=sorted([*found.clues, *more], key=lambda one: -one.weight)[:50],
        loops=found.leading and found.leading[1].listings(),
        profiled=profiled,
        same_code=found.same_code,
        unavailable=list(unavailable),
    )
