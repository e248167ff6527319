"""How one variant's launches hold a problem's arrays in their buffers."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from kernwatch.kernels import Buffer, Image, Kernel, Scratch
from kernwatch.kernels._kernel import Array, buffers_among
from kernwatch.workers.children.planner.arrays import digest, mapped, store, usable
from kernwatch.workers.children.planner.images import describe_image, place
from kernwatch.workers.children.planner.problem import TURNS, Problem, trying
from kernwatch.workers.wire.plans import Contents, Outputs, Prepared, Unseen

_REPACKED = "a kernel that remembered its answer would pass, as pack gives other inputs another size"


def _uses(kernels: Sequence[Kernel]) -> list[Buffer | Scratch]:
    return [arg for kernel in kernels for arg in buffers_among(kernel.args)]


def _bound(kernels: Sequence[Kernel]) -> dict[str, Buffer | Scratch]:
    """A name's first use gives its layout; later launches may repeat it or give the bare name."""
    bound: dict[str, Buffer | Scratch] = {}
    for arg in _uses(kernels):
        first = bound.setdefault(place(arg), arg)
        if isinstance(first, Buffer) and isinstance(arg, Buffer):
            if arg.offset not in (0, first.offset):
                raise ValueError(f"Buffer({arg.name!r}) is bound at two offsets, {first.offset} and {arg.offset}")
            if (arg.pack and not first.pack) or (arg.unpack and not first.unpack):
                raise ValueError(f"Buffer({arg.name!r}) has one layout: give pack and unpack where it is first used")
        elif first != arg:
            raise ValueError(f"{arg.name!r} is bound both as {first} and as {arg}")
    return bound


def prepare(problem: Problem, kernels: Sequence[Kernel], folder: Path) -> Prepared:
    """Writes the starting contents of the buffers into `folder`: those that are timed, and those for each turn."""
    buffers = _buffers(problem, kernels, folder)
    unseen = [one for turn in TURNS if (one := next(_unseen(problem, turn, kernels, buffers, folder), None))]
    return Prepared(
        buffers=buffers,
        unseen=unseen,
        folder=str(folder),
        inputs=problem.inputs.fingerprint,
        expected=problem.expected.fingerprint,
        own_check=bool(problem.bench._check or any(getattr(arg, "unpack", None) for arg in _uses(kernels))),
        doubts=[_REPACKED] if not unseen and any(problem.unseen(TURNS[0])) else [],
    )


def unpacked(problem: Problem, kernels: Sequence[Kernel], outputs: Outputs) -> dict[str, Array]:
    actual = {}
    for key, buffer in _bound(kernels).items():
        if isinstance(buffer, Buffer) and buffer.name in problem.expected:
            layout = _packed(problem, buffer)
            raw = mapped(Path(outputs.files[key])).view(layout.dtype).reshape(layout.shape)
            actual[buffer.name] = np.asarray(buffer.unpack(raw)) if buffer.unpack else raw
    return actual


def _unseen(
    problem: Problem, turn: int, kernels: Sequence[Kernel], timed: dict[str, Contents], folder: Path
) -> Iterator[Unseen]:
    """Those that fit the very buffers that are timed. A sparse format's size can depend on the data."""
    for other in problem.unseen(turn):
        buffers = None
        with trying():
            buffers = _buffers(other, kernels, folder)
        if buffers and all(
            one.model_copy(update={"file": timed[key].file}) == timed[key] for key, one in buffers.items()
        ):
            yield Unseen(draw=other.draw, buffers=buffers)


def _buffers(problem: Problem, kernels: Sequence[Kernel], folder: Path) -> dict[str, Contents]:
    bound = _bound(kernels)
    for name in problem.expected:
        places = [arg for arg in bound.values() if isinstance(arg, Buffer) and arg.name == name]
        if not places:
            raise ValueError(f"the kernel must bind every expected output, but has no Buffer({name!r})")
        if len(places) > 1:
            raise ValueError(f"the output {name!r} is both a Buffer and an Image: give the Image over_buffer=True")
    buffers = {key: _contents(problem, arg, folder) for key, arg in bound.items()}
    for arg in _uses(kernels):
        if isinstance(first := bound[key := place(arg)], Buffer) and isinstance(arg, Buffer):
            if arg.pack not in (None, first.pack) and digest(_packed(problem, first)) != digest(_packed(problem, arg)):
                raise ValueError(f"Buffer({arg.name!r}) is packed in two ways: give each layout a name of its own")
            if isinstance(arg, Image) and (arg.normalized or not buffers[key].texels):
                buffers[key] = buffers[key].model_copy(update={"texels": describe_image(arg, _packed(problem, first))})
    return buffers


def _packed(problem: Problem, buffer: Buffer) -> Array:
    logical = np.ma.getdata((problem.inputs if buffer.name in problem.inputs else problem.expected)[buffer.name])
    return np.asarray(usable("pack", buffer.name, buffer.pack(logical))) if buffer.pack else logical


def _contents(problem: Problem, arg: Buffer | Scratch, folder: Path) -> Contents:
    name, kind = arg.name, type(arg).__name__
    known = name in problem.inputs or name in problem.expected
    if isinstance(arg, Scratch):
        if known:
            raise ValueError(f"Scratch({name!r}) has the name of an input or output: use Buffer({name!r})")
        return Contents(role="scratch", nbytes=int(arg.nbytes))
    if not known:
        names = ", ".join(problem.inputs.layouts | problem.expected.layouts)
        raise ValueError(f"{kind}({name!r}) is neither an input nor an expected output; those are {names}")
    if name in problem.expected and arg.pack and not arg.unpack:
        raise ValueError(f"{kind}({name!r}) is an output with a layout of its own, so it needs unpack as well")

    array = _packed(problem, arg)
    if name not in problem.inputs:
        return Contents(role="output", nbytes=array.nbytes, offset=int(arg.offset))
    stored = folder / problem.inputs.digests[name]
    return Contents(
        role="in_place" if name in problem.expected else "input",
        nbytes=array.nbytes,
        offset=int(arg.offset),
        file=(stored if stored.exists() and not arg.pack else store(array, folder)).name,
    )
