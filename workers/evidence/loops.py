"""What differs between one loop as each side has it. Only what would make the slow side slower is a clue."""

from collections import Counter
from collections.abc import Iterator
from statistics import median

from kernwatch.reports.models import MAX_NAME, LoopListing, clip
from kernwatch.reports.reasons import quoted
from kernwatch.reports.units import format_bytes
from kernwatch.workers.evidence.code.functions import Region
from kernwatch.workers.evidence.wording import Change, counted, number, then_and_now

Found = tuple[str, float, str]
"""A kind, how well it would explain the loop's time, and what is said of the loop."""

# By tag: the reason's kind, its noun, and the most that it can explain.
_DEAR = {
    "divide": ("division", "division(s)", 0.96),
    "reciprocal": ("division", "reciprocal(s), which is how a GPU divides", 0.96),
    "atomic": ("atomics", "atomic operation(s)", 0.98),
    "barrier": ("barriers", "barrier(s)", 0.95),
    "special": ("special functions", "(square root or special function|square roots or special functions)", 0.95),
    "gather": ("gathers", "(gather or scatter|gathers or scatters)", 0.92),
    "double": ("precision", "double-precision operation(s)", 0.93),
    "stack": ("stack", "access(es) to the stack, for spills or local arrays", 0.85),
    "convert": ("conversions", "conversion(s) between types", 0.6),
    "branch": ("branches", "conditional branch(es)", 0.6),
    "shuffle": ("shuffles", "shuffle(s)", 0.55),
    "shared": ("shared memory", "access(es) to shared memory", 0.55),
    "store": ("memory", "store(s) to memory", 0.55),
    "load": ("memory", "load(s) from memory", 0.55),
    "float": ("arithmetic", "floating-point operation(s)", 0.6),
}
_ORDINARY = ("load", "store", "float")
_MORE = 1.3
_LARGE_LOOP = 1500  # instructions, which is about what a processor keeps decoded
_UNROLLED_FAR = 4  # times, where the compiler also merges turns with other kinds of operation
_LINE_BYTES = 64
_LISTED_LINES = 80


class Loops:
    def __init__(self, fast: Region, slow: Region, change: Change) -> None:
        self._fast, self._slow, self._change = fast, slow, change
        self._before, self._after = change.fast_first(fast, slow)
        counts = [(len(fast.having(tag)), len(slow.having(tag))) for tag in _ORDINARY]
        ratios = [slow_count / fast_count for fast_count, slow_count in counts if fast_count and slow_count]
        self._in_proportion = len(ratios) > 1 and max(ratios) < 1.6 * min(ratios)
        self._work = min(ratios) if ratios and min(ratios) > 1 else min(1.0, median(ratios or [1]))
        """How much more of the whole task one turn of the slow side's loop does."""
        if 1 < self._work < 2 * change.ratio - 1:  # the time grew with it, so there are no fewer turns
            self._work = 1

    def differences(self) -> Iterator[Found]:
        if self._fast.shape != self._slow.shape:
            found = [*self._vectors(), *self._calls(), *self._dear_operations()]
            yield from found
            yield from (one for one in self._length() if one[0] != "instructions" or not found)
        yield from self._stride()

    def listings(self) -> tuple[LoopListing, LoopListing]:
        return _listing(self._before, self._after), _listing(self._after, self._before)

    def _counts(self, *tags: str) -> tuple[int, int]:
        return len(self._before.having(*tags)), len(self._after.having(*tags))

    def _vectors(self) -> Iterator[Found]:
        fast, slow, slower = self._fast, self._slow, self._change.slower
        multiplies = fast.having("packed", "multiply") and not slow.having("packed", "multiply")
        if fast.having("packed") and (not slow.having("packed") or (multiplies and slow.having("multiply"))):
            before, after = self._counts("packed", *["multiply"] * bool(multiplies))
            noun = "packed multipl(y|ies)" if multiplies else "packed operation(s)"
            counts = f"{counted(before, noun)} before, {number(after)} now"
            yield "vectorisation", 0.9, f"is {'no longer' if slower else 'now'} vectorised ({counts})"
        for kind, tag, verb in (("vector width", "packed", "computes on"), ("load width", "load", "loads")):
            wide, narrow = (_usual_bits(region, tag) for region in (fast, slow))
            if narrow and wide > narrow:
                before, after = self._change.fast_first(wide, narrow)
                yield kind, 0.85, f"{verb} {after} bits at a time ({before} before)"
        if fast.having("tensor") and not slow.having("tensor"):
            yield "matrix units", 0.97, f"has {then_and_now(*self._counts('tensor'), 'matrix instruction(s)')}"

    def _calls(self) -> Iterator[Found]:
        fast, slow = self._fast.callees, self._slow.callees
        if new := [name for name in slow if name not in fast]:
            names = " and ".join(map(quoted, new[:3]))
            if gone := [name for name in fast if name not in slow]:
                before, after = self._change.fast_first(" and ".join(map(quoted, gone[:3])), names)
                yield "call", 0.8, f"calls {after} ({before} before)"
            else:
                were, are = self._change.fast_first(0, sum(slow[name] for name in new[:3]))
                counts = f"{counted(were, 'call(s)')} before, {number(are)} now"
                yield "call", 0.97, f"{'now' if self._change.slower else 'no longer'} calls {names} ({counts})"

    def _dear_operations(self) -> Iterator[Found]:
        total = sum(one.cost for one in self._slow.working) or 1
        for tag, (kind, noun, most) in _DEAR.items():
            fast, slow = len(self._fast.having(tag)), self._slow.having(tag)
            if len(slow) > fast and len(slow) > _MORE * fast * self._work:
                added = sum(one.cost for one in slow) / total * (1 - fast * self._work / len(slow))
                yield kind, most * min(1, 0.25 + 2.5 * added), f"has {then_and_now(*self._counts(tag), noun)}"

    def _length(self) -> Iterator[Found]:
        fast, slow = len(self._fast.working), len(self._slow.working)
        lengths = then_and_now(*self._counts(), "instruction(s)")
        sizes = self._before.function.size, self._after.function.size
        whole = f", and the function {format_bytes(sizes[1])} of code ({format_bytes(sizes[0])} before)" * all(sizes)
        if slow > _LARGE_LOOP and slow > 2 * fast:
            yield "code size", 0.99, f"has {lengths}{whole}"
        elif self._is_unrolled_differently():
            further = "further" if self._counts()[1] > self._counts()[0] else "less"
            tag = max(_ORDINARY, key=lambda tag: min(self._counts(tag)))
            work = then_and_now(*self._counts(tag), _DEAR[tag][1])
            # Unrolling hurts where it runs out of registers, and is then the cause of the spills.
            spills = len(self._slow.having("stack")) > _MORE * self._work * len(self._fast.having("stack"))
            strength = 0.7 if fast > slow else 0.9 if spills else 0.5
            yield "unrolling", strength, f"is unrolled {further}: a turn has {work}{whole}"
        elif slow > fast:
            yield (
                "instructions",
                0.3 + 0.2 * self._change.part(self._change.fast_ns * (slow / fast - 1)),
                f"has {lengths}",
            )
        else:
            yield "instructions", 0.2, f"has other operations, in {lengths}"

    def _is_unrolled_differently(self) -> bool:
        """The same kinds of work, in proportion."""
        ratio = max(self._work, 1 / self._work)
        kinds = [{tag for one in region.working for tag in one.tags} - {"stack"} for region in (self._fast, self._slow)]
        alike = kinds[0] == kinds[1] or ratio >= _UNROLLED_FAR
        alike &= _usual_bits(self._fast, "packed") == _usual_bits(self._slow, "packed")
        return bool(self._fast.depth and self._slow.depth) and self._in_proportion and ratio >= 1.9 and alike

    def _stride(self) -> Iterator[Found]:
        fast, slow = _longest_step(self._fast), _longest_step(self._slow)
        if fast and slow >= max(4 * fast, _LINE_BYTES * max(1, len(self._slow.having("load")))):
            before, after = self._change.fast_first(fast, slow)
            yield "stride", 0.94, f"steps through memory by {after:,} bytes ({before:,} before)"

    def placement(self) -> Iterator[Found]:
        """For loops with the same operations."""
        starts = [region.instructions[0].address % _LINE_BYTES for region in (self._before, self._after)]
        if self._slow.function.size and starts[0] != starts[1]:
            where = f"starts {starts[1]} bytes into a {_LINE_BYTES}-byte line ({starts[0]} before)"
            # Placement seldom costs more than a cycle or two a turn.
            yield "placement", 0.4 if self._change.ratio < 2.2 else 0.12, f"has the same operations, but {where}"


def _usual_bits(region: Region, tag: str) -> int:
    sizes = Counter(one.bits for one in region.having(tag))
    return max(sizes, key=lambda bits: (sizes[bits] * bits, bits), default=0)


def _longest_step(region: Region) -> int:
    """Of the registers that it addresses memory with."""
    accesses = [one for one in region.working if one.tags & {"load", "store"}]
    scales = {one.base_register: 1 for one in accesses} | dict(one.index for one in accesses if one.index)
    steps = [one.step[1] * scales.get(one.step[0], 0) for one in region.working if one.step]
    return max(steps, default=0) if region.depth else 0


def _listing(region: Region, other: Region) -> LoopListing:
    ours = [one for one in region.instructions if one.text.strip()]
    hottest = max(range(len(ours)), key=lambda index: ours[index].share, default=0)
    start = max(0, min(hottest - _LISTED_LINES // 2, len(ours) - _LISTED_LINES))
    shown, theirs = ours[start : start + _LISTED_LINES], {(one.op, one.bits) for one in other.instructions}
    lines = [clip(one.text.strip(), 90) for one in shown]
    lines += [f"… and {len(ours) - len(shown):,} more"] * (len(ours) > len(shown))
    marked = [index for index, one in enumerate(shown) if (one.op, one.bits) not in theirs and "free" not in one.tags]
    return LoopListing(function=clip(region.function.name, MAX_NAME), text=clip("\n".join(lines)), marked=marked)
