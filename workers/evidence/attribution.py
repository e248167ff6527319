"""Attributes a change to functions and loops. A difference is weighted by how much the time changed where it is."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from kernwatch.reports.reasons import quoted
from kernwatch.reports.units import format_time
from kernwatch.workers.evidence.code.functions import Code, Function, Region
from kernwatch.workers.evidence.loops import Loops
from kernwatch.workers.evidence.wording import Change, clue, counted
from kernwatch.workers.wire.evidence import Clue

_HOT = 0.02
_ENOUGH_TO_QUOTE = 40  # samples
_CONSTANT = re.compile(r"(?:[$#]|(?:^|(?<= )))(-?(?:0x[0-9a-f]+|\d+))(?=,| |$)")


@dataclass
class Attribution:
    clues: list[Clue] = field(default_factory=list)
    leading: tuple[float, Loops, Region] | None = None
    """The weight of the best clue about a loop, that loop on both sides, and on the slow side."""
    same_code: bool = True


def attribute(before: Code, after: Code, change: Change, whole_program: bool = False) -> Attribution:
    """whole_program: the profiles include work that was not timed, so a share of them is no time."""
    return _Comparison(*change.fast_first(before, after), change, whole_program).run()


def _credit_callers(code: Code) -> None:
    """Samples do not say who called, so a callee's time goes to the busiest place that calls it."""
    regions = [region for function in code.functions.values() for region in function.regions if region.callees]
    rank = {region: (region.own_share, region.function.share, region.depth) for region in regions}
    for name, function in code.functions.items():
        if sites := [one for one in regions if name in one.callees and one.function is not function]:
            max(sites, key=rank.__getitem__).called_share += function.share
    if sites := [one for one in regions if any(call.callee not in code.functions for call in one.having("library"))]:
        max(sites, key=rank.__getitem__).called_share += sum(code.elsewhere.values())


class _Comparison:
    def __init__(self, fast: Code, slow: Code, change: Change, whole_program: bool) -> None:
        self._fast, self._slow, self._change, self._whole_program = fast, slow, change, whole_program
        self._sampled = bool(fast.samples and slow.samples)
        self._least = _HOT if self._sampled else 1e-9
        self._found = Attribution()

    def run(self) -> Attribution:
        for code in (self._fast, self._slow):
            _credit_callers(code)
        for name, slow in self._slow.functions.items():
            if not self._hot(slow):
                continue
            fast = self._fast.functions.get(name)
            if self._sampled and not (fast and self._hot(fast)):
                fast = self._replaced_by(slow) or fast
            known = len(self._found.clues)
            if fast:
                self._compare(fast, slow)
            self._time(name, fast.share if fast and fast.name == name else 0, slow.share, known)
        for name, share in self._slow.elsewhere.items():
            self._time(name, self._fast.elsewhere[name], share, len(self._found.clues))
        return self._found

    def _hot(self, function: Function) -> list[Region]:
        hot = (region for region in function.regions if region.share >= self._least and region.working)
        return sorted(hot, key=lambda region: -region.share)

    def _replaced_by(self, slow: Function) -> Function | None:
        """The function that has the fast side's time, and none of the slow side's."""
        ours = self._slow.functions
        gone = [one for name, one in self._fast.functions.items() if not (name in ours and self._hot(ours[name]))]
        return max((one for one in gone if min(one.share, slow.share) > 0.2), key=lambda one: one.share, default=None)

    def _gained(self, fast_share: float, slow_share: float) -> tuple[float, float]:
        """In nanoseconds, with its standard error."""
        change = self._change
        sides = (fast_share, change.fast_ns, self._fast.samples), (slow_share, change.slow_ns, self._slow.samples)
        variance = sum(min(1, share) * max(0, 1 - share) * time**2 / max(count, 1) for share, time, count in sides)
        return slow_share * change.slow_ns - fast_share * change.fast_ns, math.sqrt(variance)

    def _part(self, fast_share: float, slow_share: float) -> float:
        if not self._sampled:
            return math.sqrt(self._change.part(slow_share * self._change.slow_ns)) * (0.8 + 0.2 * min(1, slow_share))
        if self._whole_program:  # untimed work hides how much of the timed work this is
            return min(1.0, 3 * slow_share) * (1 if slow_share * self._change.ratio > fast_share else 0.2)
        return self._change.part(sum(self._gained(fast_share, slow_share))) * (0.85 + 0.15 * min(1, slow_share))

    def _time(self, name: str, fast_share: float, slow_share: float, known: int) -> None:
        """Says where the time went. That leads only where no difference in the code there does."""
        gained, error = self._gained(fast_share, slow_share)
        enough = self._sampled and min(self._fast.samples, self._slow.samples) >= _ENOUGH_TO_QUOTE
        if not enough or gained < 2.5 * error or min(fast_share, slow_share) > 0.9:
            return
        if self._whole_program and slow_share < 1.1 * fast_share and len(self._found.clues) == known:
            return
        shares, change = self._change.fast_first(fast_share, slow_share), self._change
        if self._whole_program:
            text = f"it has {shares[1]:.0%} of the profile's samples ({shares[0]:.0%} before)"
        else:
            times = zip(shares, (change.before_ns, change.after_ns), strict=True)
            before, after = (f"about {format_time(share * time)}" if share else "no time" for share, time in times)
            text = f"by the profile it takes {after} ({before} before)"
        self._found.clues.append(clue("time", 0.45 * change.part(gained), name, text))

    def _compare(self, fast: Function, slow: Function) -> None:
        waiting, changed, alike = self._hot(fast), [], []
        for region in self._hot(slow):
            if twin := next((one for one in waiting if one.shape == region.shape), None):
                waiting.remove(twin)
                alike.append((twin, region))
            else:
                changed.append(region)
        for region in changed[:3]:
            self._found.same_code &= region.share < 0.1
            if not waiting and self._sampled and any(one.shape == region.shape for one in fast.regions):
                continue  # the fast side has it too, where it was not sampled
            # Only a profile can show that a loop and straight code do the same work.
            if other := next((one for one in waiting if self._sampled or bool(one.depth) == bool(region.depth)), None):
                waiting.remove(other)
                self._describe(other, region)
            elif not region.depth:
                self._describe(fast.regions[0], region)
            else:
                self._describe_new(fast, region)
        for pair in alike[:2]:
            self._describe(*pair)

    def _subject(self, region: Region) -> str:
        if not region.depth:
            return "its code outside loops" if len(region.function.regions) > 1 else "its code"
        if self._sampled and region.own_share and region is self._hot(region.function)[0]:
            return "its hot loop"
        return "its loop" if len(region.function.regions) == 2 else "one of its loops"

    def _describe(self, fast: Region, slow: Region) -> None:
        loops, change = Loops(fast, slow, self._change), self._change
        part = self._part(fast.share, slow.share)
        own_part = self._part(fast.own_share, slow.own_share) if self._sampled else part
        before, after = change.fast_first(fast, slow)
        name, subject = after.function.name, self._subject(slow)
        if bool(fast.depth) != bool(slow.depth):
            subject = "its hot code"
        if name != before.function.name:
            subject = f"it has the time that {quoted(before.function.name)} had, and {subject}"
        found = list(loops.differences())
        if fast.shape == slow.shape:
            constants = list(self._constants(fast.function, slow.function, fast, slow))
            found += constants or (loops.placement() if self._sampled and slow.depth else ())
        for kind, strength, text in found:
            weight = strength * (part if kind == "call" else own_part)
            self._found.clues.append(clue(kind, weight, name, f"{subject} {text}"))
            if weight > (self._found.leading[0] if self._found.leading else 0.1):
                self._found.leading = weight, loops, slow

    def _describe_new(self, fast: Function, slow: Region) -> None:
        held = Counter(one.op for one in slow.working if one.cost > 5 and not one.callee) + slow.callees
        among = f", with {' and '.join(quoted(op) for op, _ in held.most_common(2))}" if held else ""
        what = f"loop of {counted(len(slow.working), 'instruction(s)')}{among}"
        verb = "runs" if self._sampled else "has"
        text = f"it {verb} a {what} (no such loop before)" if self._change.slower else f"it no longer {verb} a {what}"
        weight = 0.8 * self._part(0, slow.share)
        self._found.clues.append(clue("loop", weight, slow.function.name, text))
        if weight > (self._found.leading[0] if self._found.leading else 0.1):
            self._found.leading = weight, Loops((self._hot(fast) or fast.regions)[0], slow, self._change), slow

    def _constants(self, *sides: Function | Region) -> Iterator[tuple[str, float, str]]:
        """Such as a loop's bound, in the loop itself or else in what leads up to it."""
        fast_function, slow_function, fast, slow = sides
        for pair, place in (((fast, slow), "its"), ((fast_function, slow_function), "the function's")):
            one, other = self._change.fast_first(*map(_constants_of, pair))
            gone, new = sorted(one - other), sorted(other - one)
            if 0 < len(gone) == len(new) <= 3 and [op for op, _ in gone] == [op for op, _ in new]:
                before, after = (", ".join(dict.fromkeys(f"{value:,}" for _, value in side)) for side in (gone, new))
                self._found.same_code = False
                yield "constant", 0.6, f"has the same operations, but {place} constants have {after} ({before} before)"
                return


def _constants_of(code: Function | Region) -> Counter[tuple[str, int]]:
    found = Counter[tuple[str, int]]()
    for one in code.instructions:
        if "free" not in one.tags and not re.search(r"%rsp$|^sp", one.text.partition(" ")[2]):
            values = (int(value, 16 if "x" in value else 10) for value in _CONSTANT.findall(one.form))
            found.update((one.op, value - 2**64 * (value >= 2**63)) for value in values)
    return found
