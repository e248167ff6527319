"""Registers, spills and shared memory, and how many threads an NVIDIA GPU can keep resident with them."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kernwatch.reports.units import format_bytes
from kernwatch.workers.evidence.wording import Change, clue
from kernwatch.workers.wire.evidence import Clue

# By compute capability, a multiprocessor's most warps, groups and KiB of shared memory.
_LIMITS = {
    (7, 0): (64, 32, 96),
    (7, 5): (32, 16, 64),
    (8, 0): (64, 32, 164),
    (8, 6): (48, 16, 100),
    (8, 7): (48, 16, 164),
    (8, 9): (48, 24, 100),
    (9, 0): (64, 32, 228),
    (10, 0): (64, 32, 228),
}
_WARP = 32


class Resources(NamedTuple):
    registers: int | None
    shared_bytes: int | None
    group_size: int | None
    spill_bytes: int | None = None
    code_bytes: int | None = None


def occupancy(used: Resources, capability: tuple[int, int] | None) -> float | None:
    """The share of a multiprocessor's warps that can be resident."""
    if capability not in _LIMITS or not (used.registers and used.group_size):
        return None
    most_warps, most_groups, shared_kib = _LIMITS[capability]
    warps = math.ceil(used.group_size / _WARP)
    # Each of four schedulers has 16,384 registers, given out 256 at a time.
    by_registers = 16_384 // (math.ceil(used.registers * _WARP / 256) * 256) * 4 // warps
    shared = math.ceil(((used.shared_bytes or 0) + 1024 * (capability >= (8, 0))) / 128) * 128
    return min(most_groups, most_warps // warps, by_registers, shared_kib * 1024 // max(shared, 1)) * warps / most_warps


def resource_differences(
    sides: Sequence[Resources], name: str, change: Change, capability: tuple[int, int] | None
) -> Iterator[Clue]:
    before, after = sides
    fast, slow = change.fast_first(before, after)
    uses = []
    if before.registers and after.registers and (slow.registers or 0) > (fast.registers or 0):
        uses.append(f"{after.registers} registers ({before.registers} before)")
    if fast.shared_bytes is not None and (slow.shared_bytes or 0) > fast.shared_bytes:
        uses.append(f"{format_bytes(after.shared_bytes)} of shared memory ({format_bytes(before.shared_bytes)} before)")
    if uses:
        text, weight = f"it uses {' and '.join(uses)}", 0.14
        old, new = (occupancy(one, capability) for one in sides)
        if old and new and (ratio := old / new if change.slower else new / old) > 1:
            text += f", and its occupancy can reach {new:.0%} ({old:.0%} before)"
            weight = (0.93 if ratio >= 2 else 0.6) * change.part(change.fast_ns * (ratio - 1)) ** 0.5
        yield clue("occupancy" if "occupancy" in text else "resources", weight, name, text)
    if fast.spill_bytes is not None and (slow.spill_bytes or 0) > fast.spill_bytes:
        text = f"it spills {format_bytes(after.spill_bytes)} of registers ({format_bytes(before.spill_bytes)} before)"
        yield clue("spills", 0.95 if (slow.spill_bytes or 0) > 2 * fast.spill_bytes + 32 else 0.4, name, text)
    if fast.code_bytes and (slow.code_bytes or 0) > 2 * fast.code_bytes:
        text = f"its code has {format_bytes(after.code_bytes)} ({format_bytes(before.code_bytes)} before)"
        yield clue("code size", 0.14, name, text)
