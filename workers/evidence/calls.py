"""What differs between two Python calls: the work that they give a GPU, and the lines that take the host's time."""

from collections import Counter
from collections.abc import Iterator, Sequence

from kernwatch.reports.models import Activity, CallProfile
from kernwatch.reports.reasons import quoted
from kernwatch.reports.units import format_bytes, format_time
from kernwatch.workers.evidence.code.binary import plain_name
from kernwatch.workers.evidence.resources import Resources, resource_differences
from kernwatch.workers.evidence.wording import Change, clue, counted, number, then_and_now
from kernwatch.workers.wire.evidence import Clue
from kernwatch.workers.wire.traces import Line, Lines

_NOUNS = {"kernel": "launch(es)", "copy": "cop(y|ies)", "fill": "fill(s) of memory", "sync": "synchronisation(s)"}


def gpu_differences(
    before: CallProfile, after: CallProfile, change: Change, on_host: bool, capability: tuple[int, int] | None
) -> Iterator[Clue]:
    """on_host: the verdict is of the whole call, so waiting counts."""
    fast, slow = ({(one.kind, one.name): one for one in side.activities} for side in change.fast_first(before, after))
    gone = sorted(
        (one for key, one in fast.items() if key not in slow and one.kind == "kernel"), key=lambda one: -one.time_ns
    )
    for key, one in sorted(slow.items(), key=lambda item: -item[1].time_ns):
        other = fast.get(key) or (gone.pop(0) if gone and one.kind == "kernel" else None)
        other = other or Activity(kind=one.kind, name=one.name, count=0, time_ns=0)
        old, new = change.fast_first(other, one)
        part, name = change.part(one.time_ns - other.time_ns), plain_name(new.name)
        times = f"{format_time(new.time_ns) if new.count else 'no time'} "
        times += f"({format_time(old.time_ns) if old.count else 'none'} before)"
        counts = then_and_now(old.count, new.count, _NOUNS[one.kind])
        if one.kind == "sync":
            if one.count > other.count:
                yield clue(
                    "synchronisation",
                    0.9 if on_host else 0.14,
                    None,
                    f"the call makes {counts} with the {quoted(name)}",
                )
        elif one.kind != "kernel":
            yield clue("copy", part, None, f"the call makes {counts}, {quoted(name)}, in {times}")
        elif old.count != new.count:
            yield clue("launches", part, name, f"the call makes {counts} of this GPU kernel, in {times}")
        else:
            instead = f"runs in place of {quoted(plain_name(old.name))}, and " if old.name != new.name else ""
            yield clue("kernel", part, name, f"this GPU kernel {instead}takes {times}")
            used = [Resources(side.registers, side.shared_bytes, side.group_size) for side in (old, new)]
            details = list(resource_differences(used, name, change, capability))
            if (old.groups, old.group_size) != (new.groups, new.group_size) and old.groups and new.groups:
                shapes = [f"{counted(side.groups or 0, 'group(s)')} of {side.group_size}" for side in (old, new)]
                details.append(clue("groups", 0.8, name, f"it is launched as {shapes[1]} threads ({shapes[0]} before)"))
            if (was := before.autotuned.get(old.name)) and (now := after.autotuned.get(new.name)) and was != now:
                details.append(
                    clue("autotuner", 0.85, name, f"the autotuner chose {quoted(now)} ({quoted(was)} before)")
                )
            yield from (detail.model_copy(update={"weight": max(detail.weight, 0.2) * part}) for detail in details)


def _by_function(lines: Lines) -> dict[str, list[Line]]:
    found: dict[str, list[Line]] = {}
    for line in lines.lines:
        found.setdefault(line.function, []).append(line)
    return found


def _spent(lines: Sequence[Line]) -> float:
    return sum(line.time_ns for line in lines)


def _calls(lines: Sequence[Line]) -> Counter[str]:
    return sum((Counter(line.calls) for line in lines), Counter[str]())


def line_differences(before: Lines, after: Lines, change: Change) -> Iterator[Clue]:
    fast, slow = change.fast_first(before, after)
    if slow.compilations > fast.compilations:
        text = f"each call enters a compiler {then_and_now(before.compilations, after.compilations, 'time(s)')}"
        yield clue("recompilation", 1.1, None, text)
    if slow.allocated > 1.2 * fast.allocated + (64 << 10):
        text = f"a call holds {format_bytes(after.allocated)} of new memory ({format_bytes(before.allocated)} before)"
        yield clue("allocation", 0.4 * change.part((slow.allocated - fast.allocated) / 2), None, text)
    # Tracing slows Python's own work, so times count as shares of the side's real time.
    fast_scale, slow_scale = (
        time / (_spent(side.lines) or 1) for time, side in ((change.fast_ns, fast), (change.slow_ns, slow))
    )
    theirs, ours = _by_function(fast), _by_function(slow)
    sources = {line.source for line in fast.lines}
    for name, lines in ours.items():
        others = theirs.get(name, [])
        spent = _spent(others) * fast_scale, _spent(lines) * slow_scale
        part = change.part(spent[1] - spent[0])
        old, new = (f"about {format_time(time)}" if time else "no time" for time in change.fast_first(*spent))
        took = f"by a trace it takes {new} ({old} before)"
        fresh = max((line for line in lines if line.source not in sources), key=lambda one: one.time_ns, default=None)
        if fresh and (own := change.part(fresh.time_ns * slow_scale)) > 0.25:
            line = f"{quoted(fresh.source)} at {quoted(fresh.place)}"
            text = f"{took}, and {'now' if change.slower else 'no longer'} runs the line {line}"
            yield clue("statement", 0.9 * min(1, part + 0.1) * own**0.5, name, text)
        else:
            yield clue("time", 0.45 * part, name, took)
        fewer = _calls(others)
        for callee, count in _calls(lines).items():
            if count > fewer[callee]:
                shares = (line.time_ns / len(line.calls) for line in lines if callee in line.calls)
                there = sum(shares) + _spent(ours.get(callee, []))
                was, now = change.fast_first(fewer[callee], count)
                text = f"it makes {counted(now, 'call(s)')} of {quoted(callee)} ({number(was)} before)"
                yield clue("call", 0.7 * change.part(there * slow_scale * (1 - fewer[callee] / count)), name, text)
