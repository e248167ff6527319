"""Compiles CUDA C++ with NVRTC, which needs no GPU.

It calls the bindings that cuda-core brings, because cuda-core's own `Program` takes no raw compiler flags.
"""

import re
from dataclasses import dataclass
from functools import cache
from typing import Any

from cuda.bindings import nvrtc
from cuda.pathfinder import find_nvidia_header_directory

from kernwatch.workers.backends import host
from kernwatch.workers.wire.channel import Failed
from kernwatch.workers.wire.messages import Recipe


@dataclass(frozen=True)
class Compiled:
    cubin: bytes
    ptx: str
    names: dict[str, str]
    """The entry and each constant, as the linker knows them."""
    spill_bytes: int | None


def _call(function: Any, *args: Any) -> Any:
    status, *values = function(*args)
    if status:
        raise Failed("build_failed", f"{function.__name__}: {status.name}")
    return values[0] if len(values) == 1 else values


def _fetch(program: Any, what: str) -> bytes:
    data = bytearray(_call(getattr(nvrtc, f"nvrtcGet{what}Size"), program))
    _call(getattr(nvrtc, f"nvrtcGet{what}"), program, data)
    return bytes(data)


def version() -> str:
    return "NVRTC {}.{}".format(*_call(nvrtc.nvrtcVersion))


def objection(driver_version: int, architecture: str) -> str | None:
    """Why this NVRTC cannot make code for a GPU. `driver_version` is like 13000, for CUDA 13.0."""
    major, _ = _call(nvrtc.nvrtcVersion)
    if driver_version // 1000 < major:
        return f"the driver has CUDA {driver_version // 1000}, and cannot load what {version()} makes"
    known = [f"sm_{number}" for number in _call(nvrtc.nvrtcGetSupportedArchs)]
    if architecture not in known:
        return f"the GPU is {architecture}, and {version()} compiles for {known[0]} to {known[-1]}"
    return None


@cache
def _toolkit_includes() -> list[str]:
    return [f"-I{folder}" for part in ("cudart", "cccl") if (folder := find_nvidia_header_directory(part))]


def compile_cuda(recipe: Recipe, architecture: str, source: str | None = None) -> Compiled:
    """`architecture` is like `sm_90`."""
    text = host.read_source(recipe) if source is None else source
    program = _call(nvrtc.nvrtcCreateProgram, text.encode(), recipe.source.encode(), 0, [], [])
    try:
        expressions = {recipe.entry: recipe.entry.encode()} | {name: f"&{name}".encode() for name in recipe.constants}
        for expression in expressions.values():
            _call(nvrtc.nvrtcAddNameExpression, program, expression)
        flags = [
            *host.preprocessor_flags(recipe),
            *_toolkit_includes(),
            "--ptxas-options=-v",
            "--no-cache",
            *recipe.flags,
        ]
        if not any(flag.startswith(("-arch", "--gpu-architecture")) for flag in flags):
            flags.append(f"-arch={architecture}")
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), [flag.encode() for flag in flags])
        log = _fetch(program, "ProgramLog").decode(errors="replace").strip("\0\n")
        if status:
            raise Failed("build_failed", log or status.name)
        names = {name: _call(nvrtc.nvrtcGetLoweredName, program, text).decode() for name, text in expressions.items()}
        spills = re.search(rf"properties for {re.escape(names[recipe.entry])}\n.*?(\d+) bytes spill stores", log)
        ptx = _fetch(program, "PTX").decode().strip("\0")
        return Compiled(_fetch(program, "CUBIN"), ptx, names, int(spills[1]) if spills else None)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
