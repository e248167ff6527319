"""Reads and edits a SPIR-V module, to fit it to what kp can run."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from itertools import dropwhile

import numpy as np

from kernwatch.workers.wire.channel import Failed


class _Op(IntEnum):
    NAME = 5
    ENTRY_POINT = 15
    EXECUTION_MODE = 16
    CAPABILITY = 17
    TYPE_INT = 21
    TYPE_FLOAT = 22
    TYPE_VECTOR = 23
    TYPE_MATRIX = 24
    TYPE_ARRAY = 28
    TYPE_RUNTIME_ARRAY = 29
    TYPE_STRUCT = 30
    TYPE_POINTER = 32
    CONSTANT = 43
    CONSTANT_COMPOSITE = 44
    SPEC_TRUE = 48
    SPEC_FALSE = 49
    SPEC_CONSTANT = 50
    SPEC_COMPOSITE = 51
    FUNCTION = 54
    VARIABLE = 59
    ARRAY_LENGTH = 68
    DECORATE = 71
    MEMBER_DECORATE = 72
    EXECUTION_MODE_ID = 331


class _Decoration(IntEnum):
    SPEC_ID = 1
    BUFFER_BLOCK = 3
    BUILT_IN = 11
    BINDING = 33
    DESCRIPTOR_SET = 34
    OFFSET = 35


class _Storage(IntEnum):
    UNIFORM_CONSTANT = 0
    UNIFORM = 2
    WORKGROUP = 4
    PUSH_CONSTANT = 9
    STORAGE_BUFFER = 12


_MAGIC = 0x07230203
_VULKAN_1_1 = 0x10300  # the newest SPIR-V that it takes
_DEBUG = {2, 3, 4, 5, 6, 7, 8, 317, 330}
_GL_COMPUTE = 5
_LOCAL_SIZE, _LOCAL_SIZE_ID = 17, 38
_WORKGROUP_SIZE = 25
_FEATURES_BY_CAPABILITY = {
    9: "shaderFloat16",
    10: "shaderFloat64",
    11: "shaderInt64",
    12: "shaderBufferInt64Atomics",
    22: "shaderInt16",
    39: "shaderInt8",
    4433: "storageBuffer16BitAccess",
    4434: "uniformAndStorageBuffer16BitAccess",
    4435: "storagePushConstant16",
    4441: "variablePointersStorageBuffer",
    4442: "variablePointers",
    4448: "storageBuffer8BitAccess",
    4449: "uniformAndStorageBuffer8BitAccess",
    4450: "storagePushConstant8",
    5345: "vulkanMemoryModel",
    5347: "bufferDeviceAddress",
    5357: "cooperativeMatrix",
    6019: "shaderIntegerDotProduct",
    6022: "cooperativeMatrix",
    6033: "shaderBufferFloat32AtomicAdd",
}


@dataclass(frozen=True)
class Needs:
    """What a shader asks of a launch and a device. A size that only the driver can work out counts as its least."""

    bindings: list[int]
    """Of each buffer that it uses, in rising order."""
    push_bytes: int
    shared_bytes: int
    group_size: list[int] | None
    reads_lengths: bool


@dataclass(frozen=True)
class _Variable:
    id: int
    storage: int
    type: int


def _string(words: list[int]) -> str:
    return struct.pack(f"<{len(words)}I", *words).partition(b"\0")[0].decode(errors="replace")


def _words(data: bytes) -> list[int]:
    return [word for (word,) in struct.iter_unpack("<I", data + bytes(-len(data) % 4))]


class Module:
    def __init__(self, data: bytes) -> None:
        words = _words(data)
        if len(words) < 5 or words[0] != _MAGIC:
            raise Failed("build_failed", "it is not a SPIR-V module")
        self._header, at = words[:5], 5
        self._instructions: list[tuple[int, list[int]]] = []
        while at < len(words):
            length, opcode = divmod(words[at], 1 << 16)
            if length == 0 or at + length > len(words):
                raise Failed("build_failed", f"the SPIR-V module is cut short or damaged at word {at}")
            self._instructions.append((opcode, words[at + 1 : at + length]))
            at += length

    def to_bytes(self, debug: bool = True) -> bytes:
        words = list(self._header) if debug else []
        for opcode, operands in self._instructions:
            if debug or opcode not in _DEBUG:
                words += [(len(operands) + 1) << 16 | opcode, *operands]
        return struct.pack(f"<{len(words)}I", *words)

    def choose_entry(self, entry: str) -> None:
        """kp always runs `main`, so the wanted entry point swaps names with it."""
        points = self._entry_points()
        if entry not in points:
            raise Failed("build_failed", f"it has no compute entry point {entry!r}; it has: {', '.join(points)}")
        for old, new in {entry: "main", "main": entry}.items():
            if old in points:
                points[old][2 : 3 + len(old.encode()) // 4] = _words(new.encode() + b"\0")

    def specialize(self, constants: Mapping[int, np.generic]) -> None:
        """Sets the defaults. kp's own way takes one type for all, and every id from 0 up."""
        ids = self._decorated(_Decoration.SPEC_ID)
        types = {id_: np.dtype(f"f{bits // 8}") for id_, bits, *_ in self._all(_Op.TYPE_FLOAT)}
        types |= {id_: np.dtype(f"{'ui'[signed]}{bits // 8}") for id_, bits, signed in self._all(_Op.TYPE_INT)}
        for index, (opcode, operands) in enumerate(self._instructions):
            if opcode not in (_Op.SPEC_TRUE, _Op.SPEC_FALSE, _Op.SPEC_CONSTANT):
                continue
            if (number := ids.get(operands[1])) is None or (value := constants.get(number)) is None:
                continue
            if opcode != _Op.SPEC_CONSTANT:
                self._instructions[index] = _Op.SPEC_TRUE if value else _Op.SPEC_FALSE, operands
                continue
            wanted = types[operands[0]]
            if (value.itemsize, value.dtype.kind == "f") != (wanted.itemsize, wanted.kind == "f"):
                raise Failed("build_failed", f"constant {number} is {wanted}, not {value.dtype}")
            # A narrow signed integer fills its word with its sign.
            widened = value.view(wanted).astype(np.promote_types(wanted, np.int32)) if wanted.kind == "i" else value
            operands[2:] = _words(widened.tobytes())

    def constant_ids(self) -> set[int]:
        return set(self._decorated(_Decoration.SPEC_ID).values())

    def require_storage_buffers(self) -> None:
        names = {operands[0]: _string(operands[1:]) for operands in self._all(_Op.NAME)}
        sets, blocks = self._decorated(_Decoration.DESCRIPTOR_SET), self._decorated(_Decoration.BUFFER_BLOCK)
        arrays = {operands[0] for operands in self._all(_Op.TYPE_ARRAY, _Op.TYPE_RUNTIME_ARRAY)}
        for variable in self._used_variables():
            if variable.storage == _Storage.UNIFORM_CONSTANT:
                what = "an image or sampler"
            elif variable.storage in (_Storage.UNIFORM, _Storage.STORAGE_BUFFER) and variable.type in arrays:
                what = "an array of buffers"
            elif variable.storage == _Storage.UNIFORM and variable.type not in blocks:
                what = "a uniform buffer"
            elif sets.get(variable.id):
                what = f"in descriptor set {sets[variable.id]}"
            else:
                continue
            name = names.get(variable.id) or names.get(variable.type) or "a binding"
            raise Failed("unsupported", f"{name} is {what}, and kp binds only storage buffers in set 0")

    def optional_features(self) -> list[str]:
        """All that goes beyond a plain Vulkan 1.1 device, which is what kp opens."""
        features = [_FEATURES_BY_CAPABILITY.get(number) for (number,) in self._all(_Op.CAPABILITY)]
        version = self._header[1]
        return [*filter(None, features), *([f"SPIR-V 1.{version >> 8 & 0xFF}"] if version > _VULKAN_1_1 else [])]

    def needs(self) -> Needs:
        """Of the entry point `main`."""
        variables, bindings, sizes = self._used_variables(), self._decorated(_Decoration.BINDING), self._least_sizes()

        def total(storage: _Storage) -> int:
            return sum(sizes.get(variable.type, 0) for variable in variables if variable.storage == storage)

        return Needs(
            bindings=sorted(bindings[variable.id] for variable in variables if variable.id in bindings),
            push_bytes=total(_Storage.PUSH_CONSTANT),
            shared_bytes=total(_Storage.WORKGROUP),
            group_size=self._group_size(),
            reads_lengths=bool(self._all(_Op.ARRAY_LENGTH)),
        )

    def _all(self, *wanted: _Op) -> list[list[int]]:
        return [operands for opcode, operands in self._instructions if opcode in wanted]

    def _decorated(self, decoration: _Decoration) -> dict[int, int]:
        return {operands[0]: operands[-1] for operands in self._all(_Op.DECORATE) if operands[1] == decoration}

    def _entry_points(self) -> dict[str, list[int]]:
        return {
            _string(operands[2:]): operands for operands in self._all(_Op.ENTRY_POINT) if operands[0] == _GL_COMPUTE
        }

    def _integers(self) -> dict[int, int]:
        return {operands[1]: operands[2] for operands in self._all(_Op.CONSTANT, _Op.SPEC_CONSTANT)}

    def _used_variables(self) -> list[_Variable]:
        """Only those that `main` can reach need binding. A literal that equals an id counts too, which is safe."""
        bodies: dict[int, set[int]] = {}
        for opcode, operands in dropwhile(lambda instruction: instruction[0] != _Op.FUNCTION, self._instructions):
            if opcode == _Op.FUNCTION:
                body = bodies[operands[1]] = set()
            if opcode not in _DEBUG:
                body.update(operands)
        used = {self._entry_points()["main"][1]}
        while called := used & bodies.keys():
            used.update(*map(bodies.pop, called))
        pointees = {id_: pointee for id_, _, pointee in self._all(_Op.TYPE_POINTER)}
        declared = (_Variable(id_, storage, pointees[pointer]) for pointer, id_, storage, *_ in self._all(_Op.VARIABLE))
        return [variable for variable in declared if variable.id in used]

    def _least_sizes(self) -> dict[int, int]:
        """Each type's bytes. A type is declared after its parts."""
        members = (operands for operands in self._all(_Op.MEMBER_DECORATE) if operands[2] == _Decoration.OFFSET)
        offsets = {(struct_id, member): offset for struct_id, member, _, offset in members}
        integers = self._integers()
        sizes: dict[int, int] = {}
        for opcode, operands in self._instructions:
            match opcode, operands:
                case _Op.TYPE_INT | _Op.TYPE_FLOAT, [id_, bits, *_]:
                    sizes[id_] = bits // 8
                case _Op.TYPE_VECTOR | _Op.TYPE_MATRIX, [id_, part, count]:
                    sizes[id_] = sizes.get(part, 0) * count
                case _Op.TYPE_ARRAY, [id_, part, length]:
                    sizes[id_] = sizes.get(part, 0) * integers.get(length, 1)
                case _Op.TYPE_STRUCT, [id_, *parts]:
                    end = sizes[id_] = 0
                    for member, part in enumerate(parts):
                        end = offsets.get((id_, member), end) + sizes.get(part, 0)
                        sizes[id_] = max(sizes[id_], end)
        return sizes

    def _group_size(self) -> list[int] | None:
        """A constant marked as the group's size overrides the entry point's mode."""
        built_ins, main = self._decorated(_Decoration.BUILT_IN), self._entry_points()["main"][1]
        modes = self._all(_Op.EXECUTION_MODE, _Op.EXECUTION_MODE_ID)
        settings = {mode: values for function, mode, *values in modes if function == main}
        composites = self._all(_Op.CONSTANT_COMPOSITE, _Op.SPEC_COMPOSITE)
        marked = (parts for _, id_, *parts in composites if built_ins.get(id_) == _WORKGROUP_SIZE)
        ids, integers = next(marked, settings.get(_LOCAL_SIZE_ID)), self._integers()
        if ids is None:
            return settings.get(_LOCAL_SIZE)
        return [integers[id_] for id_ in ids] if all(id_ in integers for id_ in ids) else None
