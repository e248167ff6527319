"""Tells a build that asks for instructions which this device lacks from one with a mistake in it."""

import re

from kernwatch.workers.wire.channel import Failed
from kernwatch.workers.wire.messages import Recipe

_LACKING = re.compile(
    r"target specific option mismatch"  # gcc
    r"|(requires|needs) target feature"  # clang
    r"|selected processor does not support"  # the assembler, on Arm
    r"|requires \.target sm_\d+ or higher"  # ptxas
)
_CHOSEN_TARGET = ("-march=", "-mcpu=", "-mno-", "-arch", "--gpu-architecture")


def excused(failure: Failed, recipe: Recipe) -> Failed:
    """Turns a missing instruction into `unsupported`, but only if the build targets this device and not the user's
    choice.
    """
    chosen = recipe.command or any(flag.startswith(_CHOSEN_TARGET) and "native" not in flag for flag in recipe.flags)
    if failure.status == "build_failed" and not chosen and _LACKING.search(str(failure)):
        return Failed("unsupported", f"it uses instructions that this device lacks:\n{failure}")
    return failure
