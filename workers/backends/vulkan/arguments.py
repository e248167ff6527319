"""Fits a launch's arguments to a shader's bindings and push constants."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from kernwatch.workers.backends.vulkan.needs import Binding, Kind, Needs
from kernwatch.workers.wire.channel import Failed
from kernwatch.workers.wire.messages import ImageView, Launch, LocalMemory, Pointer, Sampling, Scalar, UniformBlock

Resource = Pointer | ImageView | UniformBlock | Sampling

_TAKES: dict[Kind, type] = {
    "storage buffer": Pointer,
    "uniform buffer": UniformBlock,
    "storage image": ImageView,
    "sampled image": ImageView,
    "image with sampler": ImageView,
    "sampler": Sampling,
}


@dataclass(frozen=True)
class Bound:
    binding: Binding
    element: int
    """Its place in an array of descriptors."""
    arg: Resource


def _spelled(arg: Resource) -> str:
    match arg:
        case Pointer():
            return f"buffer {arg.buffer}"
        case ImageView():
            return f"image {arg.name}"
        case UniformBlock():
            return f"uniform of {len(arg.hex) // 2} bytes"
    return "sampler"


def _misfit(reason: str, needs: Needs, given: Sequence[Resource]) -> Failed:
    declared = "".join(
        f"\n  set {one.set}, binding {one.number}: {one.kind} {one.name}"
        + f"[{one.count}]" * (one.count > 1)
        + " (unused)" * (not one.used)
        for one in needs.bindings
    )
    listed = "".join(f"\n  {_spelled(arg)}" for arg in given)
    return Failed("build_failed", f"{reason}\nThe shader has:{declared or ' none'}\nargs has:{listed or ' none'}")


def _places(bindings: Iterable[Binding], gaps: bool) -> Iterator[tuple[int, int, int]]:
    """The set, binding and element of each argument in turn."""
    for set_, members in groupby(bindings, lambda binding: binding.set):
        counts = {binding.number: binding.count for binding in sorted(members, key=lambda binding: binding.count)}
        for number in range(max(counts) + 1) if gaps else sorted(counts):
            yield from ((set_, number, element) for element in range(counts.get(number, 1)))


def _order(needs: Needs, count: int) -> list[tuple[int, int, int]] | None:
    """An optimiser drops the bindings that are unused, so gaps take an argument each where there are enough."""
    orders = [list(_places(bindings, gaps)) for gaps in (True, False) for bindings in (needs.bindings, needs.used)]
    if len({binding.set for binding in needs.used}) <= 1 and count >= len(orders[1]):
        return orders[1]
    return next((order for order in orders if len(order) == count), None)


def fit_bindings(launch: Launch, needs: Needs) -> list[Bound]:
    """For each binding that the shader uses, its argument."""
    given = [arg for arg in launch.args if isinstance(arg, Resource) and not _is_address(arg)]
    if (order := _order(needs, len(given))) is None:
        wanted = len(list(_places(needs.bindings, gaps=False)))
        raise _misfit(f"the shader has {wanted} bindings, but args fills {len(given)}", needs, given)
    args, bound = dict(zip(order, given, strict=False)), {}
    for binding in needs.used:
        for element in range(binding.count):
            arg = args[place := (binding.set, binding.number, element)]
            if not isinstance(arg, _TAKES[binding.kind]):
                raise _misfit(f"the {binding.kind} {binding.name} cannot take the {_spelled(arg)}", needs, given)
            if isinstance(arg, UniformBlock) and len(arg.hex) // 2 < binding.nbytes:
                reason = f"{binding.name} takes {binding.nbytes} bytes, but is given a {_spelled(arg)}"
                raise _misfit(reason, needs, given)
            if isinstance(arg, ImageView) and arg.sampler and binding.kind != "image with sampler":
                raise _misfit(f"{binding.name} has no sampler of its own, but args gives it one", needs, given)
            bound[place] = Bound(binding, element, arg)
    return list(bound.values())


def _is_address(arg: object) -> bool:
    return isinstance(arg, Pointer) and arg.by_address


def push_constants(launch: Launch, needs: Needs, addresses: Mapping[str, int]) -> bytes:
    """Scalars are naturally aligned. A vector goes where the shader has its next member, as layouts differ on that."""
    block = b""
    for index, arg in enumerate(launch.args):
        if isinstance(arg, LocalMemory):
            raise Failed("unsupported", "Vulkan has no Local arguments: size the shared array with a constant")
        if isinstance(arg, Pointer) and arg.by_address:
            block += bytes(-len(block) % 8) + addresses[arg.buffer].to_bytes(8, "little")
        elif isinstance(arg, Scalar) and arg.dtype.startswith("void"):
            block += bytes(-len(block) % 4) + bytes.fromhex(arg.hex)
        elif isinstance(arg, Scalar):
            data = bytes.fromhex(arg.hex)
            data = np.frombuffer(data, bool).astype(np.uint32).tobytes() if arg.dtype == "bool" else data
            itemsize = len(data) // arg.count
            block += bytes(-len(block) % itemsize)
            if arg.count > 1 and (member := next((one for one in needs.pushed if one.offset >= len(block)), None)):
                if member.itemsize != itemsize:
                    found = f"the push constant at byte {member.offset} has elements of {member.itemsize} bytes"
                    raise Failed("build_failed", f"{found}, but args[{index}] is a vector of {arg.dtype}")
                block = block.ljust(member.offset, b"\0")
            block += data
    block += bytes(-len(block) % 4)
    if len(block) < needs.push_bytes:
        raise Failed("build_failed", f"its push constants take {needs.push_bytes} bytes, but args has {len(block)}")
    return block
