"""Reads and edits a SPIR-V module, to fit it to what kp can run."""

import struct
from collections.abc import Mapping

import numpy as np

from kernwatch.workers.channel import Failed

_MAGIC = 0x07230203
_NAME, _ENTRY_POINT, _CAPABILITY, _TYPE_ARRAY, _TYPE_RUNTIME_ARRAY, _TYPE_POINTER = 5, 15, 17, 28, 29, 32
_TYPE_FLOAT, _SPEC_TRUE, _SPEC_FALSE, _SPEC_CONSTANT, _VARIABLE = 22, 48, 49, 50, 59
_ARRAY_LENGTH, _DECORATE, _MEMBER_DECORATE = 68, 71, 72
_DEBUG = {2, 3, 4, 5, 6, 7, 8, 317, 330}
_SPEC_ID, _BUFFER_BLOCK, _BINDING, _DESCRIPTOR_SET, _OFFSET = 1, 3, 33, 34, 35
_UNIFORM_CONSTANT, _UNIFORM, _PUSH_CONSTANT, _STORAGE_BUFFER = 0, 2, 9, 12
_GL_COMPUTE = 5
_OPTIONAL_FEATURES = {
    **{9: "shaderFloat16", 10: "shaderFloat64", 11: "shaderInt64", 12: "shaderBufferInt64Atomics"},
    **{22: "shaderInt16", 39: "shaderInt8", 4433: "storageBuffer16BitAccess", 4448: "storageBuffer8BitAccess"},
    **{5345: "vulkanMemoryModel", 6019: "shaderIntegerDotProduct", 6022: "cooperativeMatrix"},
    6033: "shaderBufferFloat32AtomicAdd",
}


def _string(words: list[int]) -> bytes:
    return struct.pack(f"<{len(words)}I", *words).partition(b"\0")[0]


class Module:
    def __init__(self, data: bytes) -> None:
        words = np.frombuffer(data[: len(data) // 4 * 4], "<u4").tolist()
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
        points = {_string(operands[2:]).decode(): operands for operands in self._all(_ENTRY_POINT)}
        if entry not in points or points[entry][0] != _GL_COMPUTE:
            raise Failed("build_failed", f"it has no compute entry point {entry!r}; it has: {', '.join(points)}")
        for old, new in {entry: "main", "main": entry}.items():
            if old in points:
                points[old][2 : 3 + len(old) // 4] = np.frombuffer(
                    new.encode().ljust(len(new) // 4 * 4 + 4, b"\0"), "<u4"
                ).tolist()

    def specialize(self, constants: Mapping[int, np.generic]) -> None:
        """Sets the defaults. kp's own way takes one type for all, and every id from 0 up."""
        ids = self._decorated(_SPEC_ID)
        floats = {operands[0] for operands in self._all(_TYPE_FLOAT)}
        for index, (opcode, operands) in enumerate(self._instructions):
            if opcode not in (_SPEC_TRUE, _SPEC_FALSE, _SPEC_CONSTANT) or ids.get(operands[1]) not in constants:
                continue
            value = constants[ids[operands[1]]]
            if opcode != _SPEC_CONSTANT:
                self._instructions[index] = _SPEC_TRUE if value else _SPEC_FALSE, operands
                continue
            words = np.frombuffer(value.tobytes().ljust(4, b"\0"), "<u4").tolist()
            if len(words) != len(operands) - 2 or (value.dtype.kind == "f") != (operands[0] in floats):
                wanted = f"{32 * (len(operands) - 2)}-bit {'float' if operands[0] in floats else 'integer'}"
                raise Failed("build_failed", f"constant {ids[operands[1]]} is a {wanted}, not {value.dtype}")
            operands[2:] = words

    def require_storage_buffers(self) -> None:
        names = {operands[0]: _string(operands[1:]).decode(errors="replace") for operands in self._all(_NAME)}
        sets, blocks = self._decorated(_DESCRIPTOR_SET), self._decorated(_BUFFER_BLOCK)
        arrays = {operands[0] for operands in (*self._all(_TYPE_ARRAY), *self._all(_TYPE_RUNTIME_ARRAY))}
        for variable, storage, pointee in self._variables():
            if storage == _UNIFORM_CONSTANT:
                what = "an image or sampler"
            elif storage in (_UNIFORM, _STORAGE_BUFFER) and pointee in arrays:
                what = "an array of buffers"
            elif storage == _UNIFORM and pointee not in blocks:
                what = "a uniform buffer"
            elif sets.get(variable):
                what = f"in descriptor set {sets[variable]}"
            else:
                continue
            name = names.get(variable) or names.get(pointee) or "a binding"
            raise Failed("unsupported", f"{name} is {what}, and kp binds only storage buffers in set 0")

    def optional_features(self) -> list[str]:
        return [_OPTIONAL_FEATURES[number] for (number,) in self._all(_CAPABILITY) if number in _OPTIONAL_FEATURES]

    def bindings(self) -> int:
        return max(self._decorated(_BINDING).values(), default=-1) + 1

    def last_push_constant_offset(self) -> int:
        blocks = {pointee for _, storage, pointee in self._variables() if storage == _PUSH_CONSTANT}
        members = self._all(_MEMBER_DECORATE)
        return max((member[3] for member in members if member[0] in blocks and member[2] == _OFFSET), default=-1)

    def reads_lengths(self) -> bool:
        return bool(self._all(_ARRAY_LENGTH))

    def _all(self, wanted: int) -> list[list[int]]:
        return [operands for opcode, operands in self._instructions if opcode == wanted]

    def _decorated(self, decoration: int) -> dict[int, int]:
        return {operands[0]: operands[-1] for operands in self._all(_DECORATE) if operands[1] == decoration}

    def _variables(self) -> list[tuple[int, int, int]]:
        pointees = {operands[0]: operands[2] for operands in self._all(_TYPE_POINTER)}
        return [(operands[1], operands[2], pointees[operands[0]]) for operands in self._all(_VARIABLE)]
