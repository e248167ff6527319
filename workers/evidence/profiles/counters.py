"""What two sides' counters say. A counter is a symptom, so it leads only where the code shows no cause."""

from collections.abc import Iterator, Mapping

from kernwatch.workers.evidence.profiles.events import HARDWARE_COUNTERS
from kernwatch.workers.evidence.wording import Change, clue, then_and_now
from kernwatch.workers.wire.evidence import Clue

# Its noun, about what one costs in nanoseconds, and how well it explains the time that it accounts for.
_EVENTS = {
    "page faults": ("page fault(s)", 700, 1.0),
    "branch misses": ("mispredicted branch(es)", 5, 0.75),
    "cache misses": ("cache miss(es)", 15, 0.7),
    "instructions": ("instruction(s) executed", 0.15, 0.35),
}


def missing_counters(counters: Mapping[str, float]) -> list[str]:
    names = [name for name in HARDWARE_COUNTERS if name not in counters]
    return [f"counters of {', '.join(names)} (this host does not give them)"] if names else []


def compare_counters(
    before: Mapping[str, float], after: Mapping[str, float], change: Change, per: str
) -> Iterator[Clue]:
    """per: `launch`, or `millisecond` where it is not known how much work was counted."""
    for name, (noun, cost_ns, strength) in _EVENTS.items():
        if name in before and name in after:
            fast, slow = change.fast_first(before[name], after[name])
            added = slow - fast if per == "launch" else (slow - fast) * change.slow_ns / 1e6
            if slow > 1.02 * fast if name == "instructions" else slow > 1.5 * fast:
                text = f"each {per} has {then_and_now(before[name], after[name], noun)}"
                yield clue(name, strength * change.part(added * cost_ns), None, text)
