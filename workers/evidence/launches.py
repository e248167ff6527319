"""What differs in how two kernels are launched."""

from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from math import prod

import numpy as np

from kernwatch.reports.reasons import quoted
from kernwatch.reports.units import format_time
from kernwatch.workers.evidence.wording import Change, clue, then_and_now
from kernwatch.workers.wire.evidence import Clue
from kernwatch.workers.wire.plans import Launch, Recipe, Scalar


def paired_launches(before: Sequence[Recipe], after: Sequence[Recipe]) -> list[tuple[int, int]]:
    """Their positions. One that was renamed is paired by its place among the others."""
    old, new = ([(recipe.source, recipe.entry) for recipe in side] for side in (before, after))
    steps = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    return [pair for _, a, a_end, b, b_end in steps for pair in zip(range(a, a_end), range(b, b_end), strict=False)]


def launch_times(sides: Sequence[Sequence[Launch]], times: Sequence[Sequence[float]], change: Change) -> Iterator[Clue]:
    before, after = sides
    pairs = paired_launches(*([launch.recipe for launch in side] for side in sides))
    slow = int(change.slower)
    if not all(times):
        if len(sides[slow]) > len(sides[1 - slow]):
            yield clue("launches", 0.8, None, f"it makes {then_and_now(len(before), len(after), 'launch(es)')}")
        return
    for old, new in pairs:
        fast_ns, slow_ns = change.fast_first(times[0][old], times[1][new])
        text = (
            f"launch {new + 1} of {len(after)} takes {format_time(times[1][new])} ({format_time(times[0][old])} before)"
        )
        yield clue("launch", 0.45 * change.part(slow_ns - fast_ns), after[new].recipe.entry, text)
    if extra := sorted(set(range(len(sides[slow]))) - {pair[slow] for pair in pairs}, key=lambda at: -times[slow][at]):
        spent = sum(times[slow][index] for index in extra)
        took = f"{'the new ones take' if change.slower else 'those that are gone took'} {format_time(spent)}"
        text = f"there are {then_and_now(len(before), len(after), 'launch(es)')}, and {took}"
        yield clue("launches", change.part(spent), sides[slow][extra[0]].recipe.entry, text)


def _value(scalar: object) -> str | None:
    if (
        not isinstance(scalar, Scalar)
        or scalar.count > 1
        or not scalar.dtype.startswith(("int", "uint", "float", "bool"))
    ):
        return None
    return str(np.frombuffer(bytes.fromhex(scalar.hex), scalar.dtype)[0])


def _settings(before: Mapping[str, str | None], after: Mapping[str, str | None]) -> str | None:
    if names := [name for name in {**before, **after} if before.get(name) != after.get(name)][:4]:
        old, new = (" ".join(f"{name}={side[name]}" for name in names if side.get(name)) for side in (before, after))
        return f"{quoted(new) if new else 'unset'} ({quoted(old) if old else 'unset'} before)"
    return None


def launch_differences(
    before: Launch, after: Launch, sizes: Sequence[Sequence[int]], change: Change, same_code: bool, same_source: bool
) -> Iterator[Clue]:
    """sizes: of each side's groups. same_source: the driver was given the same code, whatever it made of it."""
    name, unexplained = after.recipe.entry, same_code or same_source
    shapes = [" × ".join(map(str, size)) for size in sizes]
    items = [prod(launch.groups) * prod(size) for launch, size in zip((before, after), sizes, strict=True)]
    if shapes[0] != shapes[1]:
        old, new = (shape or "left to the driver" for shape in shapes)
        text = f"its group size is {new} ({old} before)"
        yield clue("group size", 1.0 if unexplained else 0.55, name, text)
    if before.groups != after.groups and (items[0] != items[1] or shapes[0] == shapes[1]):
        old, new = (" × ".join(f"{count:,}" for count in launch.groups) for launch in (before, after))
        text = f"it is launched with {new} {'groups' if all(sizes) else 'work items'} ({old} before)"
        yield clue("groups", 0.9 if unexplained else 0.5, name, text)
    if before.recipe.subgroup_size != after.recipe.subgroup_size:
        old, new = (str(launch.recipe.subgroup_size or "the default") for launch in (before, after))
        yield clue("subgroup size", 0.9, name, f"its subgroup size is {new} ({old} before)")
    if len(before.args) == len(after.args):
        for index, values in enumerate(zip(map(_value, before.args), map(_value, after.args), strict=True)):
            if None not in values and values[0] != values[1]:
                text = f"its argument {index + 1} is {quoted(values[1])} ({quoted(values[0])} before)"
                yield clue("argument", 0.85 if unexplained else 0.4, name, text)
    constants = ({key: _value(value) for key, value in launch.recipe.constants.items()} for launch in (before, after))
    if changed := _settings(*constants):
        yield clue("constant", 0.85 if unexplained else 0.55, name, f"its constants are {changed}")
    if changed := _settings(before.recipe.defines, after.recipe.defines):
        yield clue("defines", 0.16 if same_code else 0.28, name, f"its defines are {changed}")
