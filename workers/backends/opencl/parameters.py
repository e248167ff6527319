"""A kernel's parameters as its compiler tells them, and whether a launch's arguments fit them.

A driver takes one kind of memory object for another without a word, and then crashes.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

import pyopencl as cl

from kernwatch.workers.wire.channel import Failed
from kernwatch.workers.wire.messages import Argument, ImageView, LocalMemory, Pointer, Sampling, Scalar, UniformBlock

OPTION = "-cl-kernel-arg-info"

_TAKES = {
    "pointer": (Pointer, UniformBlock),
    "local pointer": (LocalMemory,),
    "image": (ImageView,),
    "sampler": (Sampling,),
    "value": (Scalar,),
}


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str
    kind: Literal["pointer", "local pointer", "image", "sampler", "value"]
    written: bool
    """Whether it is an image that the kernel may write."""


def _parameter(kernel: Any, index: int) -> Parameter:
    info, spaces = cl.kernel_arg_info, cl.kernel_arg_address_qualifier
    asked = info.NAME, info.TYPE_NAME, info.ADDRESS_QUALIFIER, info.ACCESS_QUALIFIER
    name, type_, space, access = (kernel.get_arg_info(index, one) for one in asked)
    if access != cl.kernel_arg_access_qualifier.NONE:
        return Parameter(name, type_, "image", access != cl.kernel_arg_access_qualifier.READ_ONLY)
    if type_ == "sampler_t":
        return Parameter(name, type_, "sampler", False)
    if space == spaces.PRIVATE:
        return Parameter(name, type_, "value", False)
    return Parameter(name, type_, "local pointer" if space == spaces.LOCAL else "pointer", False)


def keep_parameters(kernel: Any, folder: Path) -> None:
    """Only a program made from source tells them, and on some drivers not even that."""
    try:
        found = [asdict(_parameter(kernel, index)) for index in range(kernel.num_args)]
    except cl.Error:
        return
    (folder / "parameters.json").write_text(json.dumps(found))


@cache
def parameters_in(folder: Path) -> list[Parameter] | None:
    path = folder / "parameters.json"
    return [Parameter(**one) for one in json.loads(path.read_text())] if path.exists() else None


def without_description(binary: bytes) -> bytes:
    """NVIDIA's PTX ends with the parameters' names, which are no part of the code."""
    return binary.partition(b".metadata_section {")[0]


def value_bytes(arg: Scalar) -> bytes:
    """A 3-element vector is padded to 4."""
    data = bytes.fromhex(arg.hex)
    three = not arg.dtype.startswith("void") and arg.count == 3
    return data + bytes(len(data) // 3 * three)


def _spelled(arg: Argument) -> str:
    match arg:
        case ImageView():
            return f"image {arg.name}"
        case Pointer():
            return f"buffer {arg.buffer}"
        case Scalar():
            return f"{arg.dtype} value of {len(arg.hex) // 2} bytes"
        case LocalMemory():
            return "local memory"
    return "sampler" if isinstance(arg, Sampling) else "uniform"


def misfit(reason: str, parameters: Sequence[Parameter] | None, args: Sequence[Argument]) -> Failed:
    if parameters is not None:
        declared = ", ".join(f"{one.type} {one.name}" for one in parameters)
        reason += f"\nThe kernel has: {declared or 'none'}\nargs has: {', '.join(map(_spelled, args)) or 'none'}"
    return Failed("build_failed", reason)


def require_fitting(parameters: Sequence[Parameter] | None, count: int, args: Sequence[Argument]) -> None:
    if count != len(args):
        raise misfit(f"it takes {count} arguments, but args has {len(args)}", parameters, args)
    for index, (parameter, arg) in enumerate(zip(parameters or (), args, strict=False)):
        null = parameter.kind == "pointer" and isinstance(arg, Scalar) and not int(arg.hex, 16)
        typedef = parameter.kind == "value" and isinstance(arg, Sampling) and "sampler" in parameter.type.lower()
        if not (isinstance(arg, _TAKES[parameter.kind]) or null or typedef):
            reason = f"the {parameter.kind} {parameter.name} cannot take args[{index}], the {_spelled(arg)}"
            raise misfit(reason, parameters, args)
        if isinstance(arg, ImageView) and arg.sampler:
            raise misfit(f"in OpenCL, the Sampler of {arg.name} is an argument of its own", parameters, args)
