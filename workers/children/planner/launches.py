"""Turns the `Kernel` objects of a `bench.py` into plain data."""

import os
from functools import partial
from pathlib import Path

import numpy as np

from kernwatch.kernels import Buffer, Build, Image, Kernel, Local, Sampler, Scratch, Uniform
from kernwatch.kernels._kernel import Array, StrPath, Struct
from kernwatch.reports.backends import Backend
from kernwatch.workers.backends import traits
from kernwatch.workers.children.planner.images import place
from kernwatch.workers.wire.plans import (
    Argument,
    Command,
    ImageView,
    Launch,
    LocalMemory,
    Pointer,
    Recipe,
    Sampling,
    Scalar,
    UniformBlock,
)


def _scalar(value: np.generic | Array) -> Scalar:
    return Scalar(dtype=value.dtype.name, hex=value.tobytes().hex(), count=value.size)


def _sampling(sampler: Sampler) -> Sampling:
    normalized = bool(sampler.normalized_coordinates)
    return Sampling(filter=sampler.filter, address=sampler.address, normalized_coordinates=normalized)


def _laid_out(field: Buffer | Scratch | Struct | np.generic | Array) -> tuple[bytes, int, dict[int, str]]:
    """Its bytes, its alignment, and the buffer whose address belongs at each offset."""
    if isinstance(field, Buffer | Scratch):
        return bytes(8), 8, {0: field.name}
    if not isinstance(field, Struct):
        return field.tobytes(), field.dtype.alignment, {}
    data, alignment = b"", field.align
    pointers: dict[int, str] = {}
    for part, own_alignment, own_pointers in map(_laid_out, field.fields):
        data += bytes(-len(data) % own_alignment)
        pointers |= {len(data) + offset: name for offset, name in own_pointers.items()}
        data, alignment = data + part, max(alignment, own_alignment)
    return data + bytes(-len(data) % alignment), alignment, pointers


def _argument(arg: Buffer | Scratch | Local | Uniform | Sampler | Struct | np.generic | Array) -> Argument:
    if isinstance(arg, Struct):
        data, _, pointers = _laid_out(arg)
        return Scalar(dtype="struct", hex=data.hex(), pointers={str(at): name for at, name in pointers.items()})
    if isinstance(arg, Image):
        return ImageView(name=arg.name, buffer=place(arg), sampler=_sampling(arg.sampler) if arg.sampler else None)
    if isinstance(arg, Buffer | Scratch):
        return Pointer(buffer=arg.name, by_address=isinstance(arg, Buffer) and bool(arg.by_address))
    if isinstance(arg, Uniform):
        return UniformBlock(hex=arg.array.tobytes().hex())
    if isinstance(arg, Sampler):
        return _sampling(arg)
    return LocalMemory(nbytes=int(arg.nbytes)) if isinstance(arg, Local) else _scalar(arg)


def _define(value: object) -> str:
    """C before C23 takes an unknown word such as `True` for 0 in an `#if`."""
    return str(int(value) if isinstance(value, bool | np.bool_) else value)


def _require_fit(kernel: Kernel, backend: Backend) -> None:
    known = traits(backend)
    for name in ("work_items", "subgroup_size", "setup"):
        if getattr(kernel, name) and name not in known.takes:
            raise ValueError(f"a Kernel for {backend} has no {name}")
    if known.needs_group_size and kernel.group_size is None and kernel.work_items is None:
        raise ValueError(
            f"a Kernel for {backend} needs a group_size" + ", or work_items" * ("work_items" in known.takes)
        )
    for arg in kernel.args:
        if isinstance(arg, Image | Uniform | Sampler) and "images" not in known.takes:
            raise ValueError(f"{type(arg).__name__} is for opencl and vulkan, not {backend}")
        if isinstance(arg, Struct) and "structs" not in known.takes:
            raise ValueError(f"Struct is for cuda, not {backend}")
        if isinstance(arg, np.ndarray) and "vectors" not in known.takes:
            raise ValueError(f"{backend} takes no vector by value: make the array an input, and give Buffer(name)")
    if kernel.link and "link" not in known.takes:
        raise ValueError(f"link is for the c backend, not {backend}")
    if kernel.constants and "constants" not in known.takes:
        raise ValueError(f"{backend} has no constants: use defines")
    if known.numbered_constants and not all(
        str(key).isdecimal() and not one.ndim for key, one in kernel.constants.items()
    ):
        raise ValueError(f"{backend.title()}'s constants are scalars by their constant_id, such as {{0: np.int32(4)}}")
    if kernel.compiler and "compiler" not in known.takes:
        raise ValueError(f"{backend} compiles with its driver; to use another compiler, give a build command")


def _from_root(root: Path, folder: Path, path: StrPath) -> str:
    full = Path(os.path.normpath(folder / path))
    return str(full.relative_to(root) if full.is_relative_to(root) else full)


def describe_build(build: Build, root: Path, folder: Path) -> Command:
    return Command(
        argv=["sh", "-c", build.command] if isinstance(build.command, str) else list(map(str, build.command)),
        folder=_from_root(root, folder, "."),
        inputs=[_from_root(root, folder, path) for path in build.inputs],
        timeout=build.timeout,
    )


def describe_launch(kernel: Kernel, backend: Backend, root: Path, folder: Path) -> Launch:
    from_root = partial(_from_root, root, folder)
    _require_fit(kernel, backend)
    in_groups = "groups" in traits(backend).takes
    compiler = None if kernel.compiler is None else os.fspath(kernel.compiler)
    recipe = Recipe(
        source=from_root(kernel.source),
        entry=kernel.entry,
        defines={name: _define(kernel.defines[name]) for name in kernel.defines},
        include=list(map(from_root, kernel.include)),
        flags=list(map(str, kernel.flags)),
        compiler=os.path.join(".", from_root(compiler)) if compiler and "/" in compiler else compiler,  # noqa: PTH118
        link=list(map(from_root, kernel.link)),
        constants={str(key): _scalar(value) for key, value in kernel.constants.items()},
        group_size=list(map(int, kernel.group_size)) if in_groups and kernel.group_size else None,
        subgroup_size=int(kernel.subgroup_size) if kernel.subgroup_size else None,
        command=describe_build(kernel.build, root, folder) if kernel.build else None,
    )
    groups = list(map(int, kernel.work_items or kernel.groups)) if in_groups else [1]
    fills = [arg.name for arg in kernel.args if kernel.setup and isinstance(arg, Scratch)]
    args = list(map(_argument, kernel.args))
    return Launch(recipe=recipe, args=args, groups=groups, setup=bool(kernel.setup), fills=fills)
