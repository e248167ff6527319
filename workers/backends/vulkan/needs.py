"""What a shader asks of a launch and of a device, read from its SPIR-V."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

from kernwatch.workers.backends.vulkan.spirv import Decoration, Module, Op, Variable
from kernwatch.workers.wire.channel import Failed

Kind = Literal["storage buffer", "uniform buffer", "storage image", "sampled image", "image with sampler", "sampler"]


class _Storage(IntEnum):
    UNIFORM = 2
    WORKGROUP = 4
    PUSH_CONSTANT = 9
    STORAGE_BUFFER = 12


_LOCAL_SIZE, _LOCAL_SIZE_ID = 17, 38
_WORKGROUP_SIZE = 25
_DIMENSIONS = {0: 1, 1: 2, 2: 3, 5: 1}
_BUFFER_DIMENSION = 5
_MOST_PUSHED_ELEMENTS = 4096  # no device has room for more


@dataclass(frozen=True)
class ImageType:
    dimensions: int
    """With the layers of an array counted as one."""
    layered: bool
    over_buffer: bool
    number: str
    """What the shader reads or writes: NumPy's `f`, `i` or `u`."""
    format: int
    """SPIR-V's number for the format that it declares, or 0."""


@dataclass(frozen=True)
class Binding:
    set: int
    number: int
    name: str
    used: bool
    kind: Kind
    count: int = 1
    """Above 1 for an array of descriptors."""
    nbytes: int = 0
    """Of a uniform block."""
    image: ImageType | None = None


@dataclass(frozen=True)
class Member:
    """A scalar, vector or address among the push constants."""

    offset: int
    itemsize: int


@dataclass(frozen=True)
class Needs:
    """Of the entry point `main`. A size that only the driver can work out counts as its least."""

    bindings: list[Binding]
    """In rising order of set and number. Several variables can share a binding."""
    push_bytes: int
    pushed: list[Member]
    shared_bytes: int
    group_size: list[int] | None
    reads_lengths: bool
    version: tuple[int, int]
    capabilities: list[int]
    extensions: list[str]

    @property
    def used(self) -> list[Binding]:
        return [binding for binding in self.bindings if binding.used]


class _Types:
    def __init__(self, module: Module) -> None:
        kinds = range(Op.TYPE_INT, Op.TYPE_POINTER + 1)
        self._types = {words[0]: (opcode, words[1:]) for opcode, words in module.instructions if opcode in kinds}
        self._integers, self._numbers, self._names = module.integers(), module.numbers(), module.names()
        self._strides = module.decorated(Decoration.ARRAY_STRIDE)
        self._buffer_blocks = module.decorated(Decoration.BUFFER_BLOCK)
        self._members = {tuple(words[:3]): words[-1] for words in module.all(Op.MEMBER_DECORATE)}

    def size(self, id_: int) -> int:
        """Up to the end of its last element."""
        match self._types.get(id_):
            case Op.TYPE_INT | Op.TYPE_FLOAT, [bits, *_]:
                return bits // 8
            case Op.TYPE_POINTER, _:
                return 8
            case Op.TYPE_VECTOR | Op.TYPE_MATRIX, [part, count]:
                return self.size(part) * count
            case Op.TYPE_ARRAY, [part, length]:
                size = self.size(part)
                return self._strides.get(id_, size) * (self._integers.get(length, 1) - 1) + size
            case Op.TYPE_STRUCT, parts:
                ends = [0]
                for member, part in enumerate(parts):
                    ends.append(self._members.get((id_, member, Decoration.OFFSET), ends[-1]) + self.size(part))
                return max(ends)
        return 0

    def members(self, id_: int, offset: int = 0, matrix_stride: int = 0) -> Iterator[Member]:
        match self._types.get(id_):
            case Op.TYPE_VECTOR, [part, _]:
                yield Member(offset, self.size(part))
            case Op.TYPE_MATRIX, [column, count]:
                for index in range(count):
                    yield from self.members(column, offset + index * matrix_stride)
            case Op.TYPE_ARRAY, [part, length]:
                for index in range(min(self._integers.get(length, 1), _MOST_PUSHED_ELEMENTS)):
                    yield from self.members(part, offset + index * self._strides.get(id_, 0), matrix_stride)
            case Op.TYPE_STRUCT, parts:
                for member, part in enumerate(parts):
                    start = offset + self._members.get((id_, member, Decoration.OFFSET), 0)
                    yield from self.members(part, start, self._members.get((id_, member, Decoration.MATRIX_STRIDE), 0))
            case _:
                yield Member(offset, self.size(id_))

    def binding(self, variable: Variable, set_: int, number: int) -> Binding:
        id_, count = variable.type, 1
        while (found := self._types.get(id_)) and found[0] in (Op.TYPE_ARRAY, Op.TYPE_RUNTIME_ARRAY):
            id_, *length = found[1]
            count *= self._integers.get(length[0], 0) if length else 0
        name = self._names.get(variable.id) or self._names.get(id_) or f"binding {number}"
        place, what = (set_, number, name, variable.used), "a kind of resource that kernwatch cannot bind"
        match found:
            case _ if not count:
                what = "an array of descriptors with no fixed length"
            case Op.TYPE_STRUCT, _ if variable.storage == _Storage.STORAGE_BUFFER or id_ in self._buffer_blocks:
                return Binding(*place, "storage buffer", count)
            case Op.TYPE_STRUCT, _:
                return Binding(*place, "uniform buffer", count, nbytes=self.size(id_))
            case Op.TYPE_SAMPLER, _:
                return Binding(*place, "sampler", count)
            case Op.TYPE_SAMPLED_IMAGE, [inner] if image := self._image(inner):
                return Binding(*place, "sampled image" if image.over_buffer else "image with sampler", count, 0, image)
            case Op.TYPE_IMAGE, [_, _, _, _, _, sampled, *_] if image := self._image(id_):
                return Binding(*place, "storage image" if sampled == 2 else "sampled image", count, 0, image)
            case Op.TYPE_IMAGE | Op.TYPE_SAMPLED_IMAGE, _:
                what = "a cube map or a multisampled image"
        if variable.used:
            raise Failed("unsupported", f"{name} is {what}")
        return Binding(*place, "storage buffer")

    def _image(self, id_: int) -> ImageType | None:
        number, shape, _, layered, multisampled, _, format_, *_ = self._types[id_][1]
        if multisampled or shape not in _DIMENSIONS:
            return None
        dimensions, over_buffer = _DIMENSIONS[shape] + layered, shape == _BUFFER_DIMENSION
        return ImageType(dimensions, bool(layered), over_buffer, self._numbers[number].kind, format_)


def _group_size(module: Module) -> list[int] | None:
    """A constant marked as the group's size overrides the entry point's mode."""
    built_ins, main = module.decorated(Decoration.BUILT_IN), module.main
    modes = module.all(Op.EXECUTION_MODE, Op.EXECUTION_MODE_ID)
    settings = {mode: values for function, mode, *values in modes if function == main}
    composites = module.all(Op.CONSTANT_COMPOSITE, Op.SPEC_COMPOSITE)
    marked = (parts for _, id_, *parts in composites if built_ins.get(id_) == _WORKGROUP_SIZE)
    ids, integers = next(marked, settings.get(_LOCAL_SIZE_ID)), module.integers()
    if ids is None:
        return settings.get(_LOCAL_SIZE)
    return [integers[id_] for id_ in ids] if all(id_ in integers for id_ in ids) else None


def needs_of(module: Module) -> Needs:
    types, variables = _Types(module), module.variables()
    sets, numbers = module.decorated(Decoration.DESCRIPTOR_SET), module.decorated(Decoration.BINDING)
    bindings = [types.binding(one, sets.get(one.id, 0), numbers[one.id]) for one in variables if one.id in numbers]
    pushed, shared = (
        [one.type for one in variables if one.used and one.storage == storage]
        for storage in (_Storage.PUSH_CONSTANT, _Storage.WORKGROUP)
    )
    return Needs(
        bindings=sorted(bindings, key=lambda binding: (binding.set, binding.number)),
        push_bytes=sum(map(types.size, pushed)),
        pushed=sorted((member for id_ in pushed for member in types.members(id_)), key=lambda member: member.offset),
        shared_bytes=sum(map(types.size, shared)),
        group_size=_group_size(module),
        reads_lengths=bool(module.all(Op.ARRAY_LENGTH)),
        version=module.version,
        capabilities=[number for (number,) in module.all(Op.CAPABILITY)],
        extensions=module.extensions(),
    )
