"""Reads and edits a SPIR-V module."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from itertools import dropwhile
from typing import Any

import numpy as np

from kernwatch.workers.wire.channel import Failed


class Op(IntEnum):
    NAME = 5
    EXTENSION = 10
    ENTRY_POINT = 15
    EXECUTION_MODE = 16
    CAPABILITY = 17
    TYPE_INT = 21
    TYPE_FLOAT = 22
    TYPE_VECTOR = 23
    TYPE_MATRIX = 24
    TYPE_IMAGE = 25
    TYPE_SAMPLER = 26
    TYPE_SAMPLED_IMAGE = 27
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


class Decoration(IntEnum):
    SPEC_ID = 1
    BUFFER_BLOCK = 3
    ARRAY_STRIDE = 6
    MATRIX_STRIDE = 7
    BUILT_IN = 11
    BINDING = 33
    DESCRIPTOR_SET = 34
    OFFSET = 35


_MAGIC = 0x07230203
_DEBUG = {2, 3, 4, 5, 6, 7, 8, 317, 330}
_GL_COMPUTE = 5


@dataclass(frozen=True)
class Variable:
    id: int
    storage: int
    type: int
    used: bool
    """Whether `main` can reach it."""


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
        self.instructions: list[tuple[int, list[int]]] = []
        while at < len(words):
            length, opcode = divmod(words[at], 1 << 16)
            if length == 0 or at + length > len(words):
                raise Failed("build_failed", f"the SPIR-V module is cut short or damaged at word {at}")
            self.instructions.append((opcode, words[at + 1 : at + length]))
            at += length

    def to_bytes(self, debug: bool = True) -> bytes:
        words = list(self._header) if debug else []
        for opcode, operands in self.instructions:
            if debug or opcode not in _DEBUG:
                words += [(len(operands) + 1) << 16 | opcode, *operands]
        return struct.pack(f"<{len(words)}I", *words)

    def choose_entry(self, entry: str) -> None:
        """What is launched is always `main`, so the wanted entry point swaps names with it."""
        points = self._entry_points()
        if entry not in points:
            raise Failed("build_failed", f"it has no compute entry point {entry!r}; it has: {', '.join(points)}")
        for old, new in {entry: "main", "main": entry}.items():
            if old in points:
                points[old][2 : 3 + len(old.encode()) // 4] = _words(new.encode() + b"\0")

    def specialize(self, constants: Mapping[int, np.generic]) -> None:
        """Sets the defaults, so that the module alone says what is run."""
        ids, types = self.decorated(Decoration.SPEC_ID), self.numbers()
        for index, (opcode, operands) in enumerate(self.instructions):
            if opcode not in (Op.SPEC_TRUE, Op.SPEC_FALSE, Op.SPEC_CONSTANT):
                continue
            if (number := ids.get(operands[1])) is None or (value := constants.get(number)) is None:
                continue
            if opcode != Op.SPEC_CONSTANT:
                self.instructions[index] = Op.SPEC_TRUE if value else Op.SPEC_FALSE, operands
                continue
            wanted = types[operands[0]]
            if (value.itemsize, value.dtype.kind == "f") != (wanted.itemsize, wanted.kind == "f"):
                raise Failed("build_failed", f"constant {number} is {wanted}, not {value.dtype}")
            # A narrow signed integer fills its word with its sign.
            widened = value.view(wanted).astype(np.promote_types(wanted, np.int32)) if wanted.kind == "i" else value
            operands[2:] = _words(widened.tobytes())

    def constant_ids(self) -> set[int]:
        return set(self.decorated(Decoration.SPEC_ID).values())

    def all(self, *wanted: Op) -> list[list[int]]:
        return [operands for opcode, operands in self.instructions if opcode in wanted]

    def decorated(self, decoration: Decoration) -> dict[int, int]:
        return {operands[0]: operands[-1] for operands in self.all(Op.DECORATE) if operands[1] == decoration}

    def _entry_points(self) -> dict[str, list[int]]:
        return {_string(operands[2:]): operands for operands in self.all(Op.ENTRY_POINT) if operands[0] == _GL_COMPUTE}

    def integers(self) -> dict[int, int]:
        return {operands[1]: operands[2] for operands in self.all(Op.CONSTANT, Op.SPEC_CONSTANT)}

    def numbers(self) -> dict[int, np.dtype[Any]]:
        """The scalar types."""
        floats = {id_: np.dtype(f"f{bits // 8}" if bits > 8 else "u1") for id_, bits, *_ in self.all(Op.TYPE_FLOAT)}
        return floats | {id_: np.dtype(f"{'ui'[signed]}{bits // 8}") for id_, bits, signed in self.all(Op.TYPE_INT)}

    def names(self) -> dict[int, str]:
        return {operands[0]: _string(operands[1:]) for operands in self.all(Op.NAME)}

    def extensions(self) -> list[str]:
        return list(map(_string, self.all(Op.EXTENSION)))

    @property
    def version(self) -> tuple[int, int]:
        return self._header[1] >> 16 & 0xFF, self._header[1] >> 8 & 0xFF

    @property
    def main(self) -> int:
        return self._entry_points()["main"][1]

    def variables(self) -> list[Variable]:
        """A literal that equals an id counts as a use too, which is safe."""
        bodies: dict[int, set[int]] = {}
        for opcode, operands in dropwhile(lambda instruction: instruction[0] != Op.FUNCTION, self.instructions):
            if opcode == Op.FUNCTION:
                body = bodies[operands[1]] = set()
            if opcode not in _DEBUG:
                body.update(operands)
        used = {self.main}
        while called := used & bodies.keys():
            used.update(*map(bodies.pop, called))
        pointees = {id_: pointee for id_, _, pointee in self.all(Op.TYPE_POINTER)}
        declared = self.all(Op.VARIABLE)
        return [Variable(id_, storage, pointees[pointer], id_ in used) for pointer, id_, storage, *_ in declared]
