"""Guards for `local` pointer arguments, which the host can neither fill nor read.

A second kernel, which is never timed, paints the bytes behind each one, calls the kernel, and looks at them again.
"""

from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyopencl as cl

from kernwatch.workers.backends.interface import PAGE, Region, Step
from kernwatch.workers.wire.channel import Failed
from kernwatch.workers.wire.messages import Argument, LocalMemory, Pointer, Scalar

if TYPE_CHECKING:
    from kernwatch.workers.backends.opencl.driver import OpenCLDriver

_NAME = "kernwatch_guarded"
_GUARD_BYTES = 1024
_SOURCE = """
#define KERNWATCH_GUARD \\
    for (uint kw_i = 0; kw_i < {guard} && !(get_local_id(0) | get_local_id(1) | get_local_id(2)); kw_i++)
#define KERNWATCH_BYTE(memory, size) ((volatile __local uchar *)memory)[size + kw_i]
#define KERNWATCH_PAINT (uchar)(kw_i * 37 + 165)
__kernel void {name}({parameters}, __global uint *kw_found) {{
    {paint}
    barrier(CLK_LOCAL_MEM_FENCE);
    {entry}({arguments});
    barrier(CLK_LOCAL_MEM_FENCE);
    {look}
}}
"""


def _declaration(kernel: Any, index: int) -> str:
    info = cl.kernel_arg_info
    space = cl.kernel_arg_address_qualifier.to_string(kernel.get_arg_info(index, info.ADDRESS_QUALIFIER)).lower()
    access = cl.kernel_arg_access_qualifier.to_string(kernel.get_arg_info(index, info.ACCESS_QUALIFIER)).lower()
    if space == "local":  # NVIDIA's driver aligns the memory as its parameter's type demands, and no more
        return f"__local uint16 *kw_{index}"
    if access == "none" and space != "private":
        return f"__{space} void *kw_{index}"
    return f"{f'__{access} ' * (access != 'none')}{kernel.get_arg_info(index, info.TYPE_NAME)} kw_{index}"


def build_guarded(kernel: Any, source: str, options: Sequence[str], folder: Path) -> list[str]:
    """Adds the guarded kernel to a build that has local pointers. Gives a note if the driver refuses it."""
    try:
        declared = [_declaration(kernel, index) for index in range(kernel.num_args)]
    except cl.Error:
        return []  # the driver does not tell a kernel's parameters
    if not (guarded := [index for index, text in enumerate(declared) if text.startswith("__local")]):
        return []
    places = [f"KERNWATCH_BYTE(kw_{index}, kw_size_{index})" for index in guarded]
    addition = _SOURCE.format(
        name=_NAME,
        guard=_GUARD_BYTES,
        entry=kernel.function_name,
        parameters=", ".join([*declared, *(f"uint kw_size_{index}" for index in guarded)]),
        arguments=", ".join("(__local void *)" * (index in guarded) + f"kw_{index}" for index in range(len(declared))),
        paint="".join(f"KERNWATCH_GUARD {place} = KERNWATCH_PAINT;" for place in places),
        look="".join(
            f"KERNWATCH_GUARD if ({place} != KERNWATCH_PAINT) *kw_found = {index + 1};"
            for index, place in zip(guarded, places, strict=True)
        ),
    )
    try:
        program = cl.Program(kernel.context, source + addition).build(list(options), cache_dir=False)
    except cl.Error:
        return ["this driver could not guard the kernel's local memory: try --sanitize"]
    (folder / _NAME).mkdir()
    (folder / _NAME / "binary").write_bytes(program.binaries[0])
    return []


def require_within_bounds(driver: "OpenCLDriver", steps: Sequence[Step], regions: Mapping[str, Region]) -> None:
    if not any((step.folder / _NAME).exists() for step in steps):
        return
    found = driver.allocate(PAGE)
    driver.write(found, np.zeros(PAGE, np.uint8))
    for step in steps:
        # One that fills the device's local memory leaves no room for a guard, and goes without.
        with suppress(Failed), closing(driver.load([_guarded(step)], [{**regions, _NAME: Region(found, 0, 4)}])) as run:
            run.run(1)
        if position := int(driver.read(found).view(np.uint32)[0]):
            given = step.launch.args[position - 1]
            assert isinstance(given, LocalMemory)
            raise Failed("wrong", f"it wrote past the end of args[{position - 1}], which is Local({given.nbytes})")


def _guarded(step: Step) -> Step:
    if not (step.folder / _NAME).exists():
        return step
    launch = step.launch
    args: list[Argument] = [
        LocalMemory(nbytes=arg.nbytes + _GUARD_BYTES) if isinstance(arg, LocalMemory) else arg for arg in launch.args
    ]
    sizes = (np.uint32(arg.nbytes) for arg in launch.args if isinstance(arg, LocalMemory))
    args += [*(Scalar(dtype="uint32", hex=size.tobytes().hex()) for size in sizes), Pointer(buffer=_NAME)]
    changes = {"args": args, "recipe": launch.recipe.model_copy(update={"entry": _NAME})}
    return replace(step, launch=launch.model_copy(update=changes), folder=step.folder / _NAME)
