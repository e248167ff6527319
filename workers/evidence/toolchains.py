"""What differs in the tools that make two sides' code. Each gives a clause, to follow what they did to the code."""

from collections.abc import Mapping, Sequence

from kernwatch.reports.reasons import quoted
from kernwatch.workers.wire.plans import Command, Recipe

_MOST_LIBRARIES = 3


def toolchain(before: Recipe, after: Recipe) -> str | None:
    if before.compiler != after.compiler:
        old, new = (quoted(one.compiler) if one.compiler else "the default compiler" for one in (before, after))
        return f"it is built by {new} ({old} before)"
    return _flags(before.flags, after.flags) or build_command(before.command, after.command)


def build_command(before: Command | None, after: Command | None) -> str | None:
    return _flags(" ".join(before.argv).split(), " ".join(after.argv).split()) if before and after else None


def _flags(before: Sequence[str], after: Sequence[str]) -> str | None:
    gone, added = ([flag for flag in one if flag not in other] for one, other in ((before, after), (after, before)))
    if gone and added:
        return f"it is built with {quoted(' '.join(added))} ({quoted(' '.join(gone))} before)"
    if gone or added:
        return f"it is {'now' if added else 'no longer'} built with {quoted(' '.join(added or gone))}"
    return None


def library_versions(before: Mapping[str, str], after: Mapping[str, str]) -> str | None:
    names = [name for name in after if before.get(name, after[name]) != after[name]][:_MOST_LIBRARIES]
    changes = (f"{quoted(f'{name} {after[name]}')} ({quoted(before[name])} before)" for name in names)
    return f"it runs with {' and '.join(changes)}" if names else None
