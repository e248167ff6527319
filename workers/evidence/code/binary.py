"""An ELF file of a processor's machine code, read with binutils."""

import platform
import re
import shutil
import subprocess
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from kernwatch.workers.evidence.code import aarch64, x86
from kernwatch.workers.evidence.code.functions import Function

_READERS = {"X86-64": (x86.read, "x86_64", "%rsp,%rbp"), "AArch64": (aarch64.read, "aarch64", "x29, sp")}
_MACHINE = re.compile(r"(?m)^ *Machine:.* (\S+)$")
_SEGMENT = re.compile(r"(?m)^ *LOAD +(\w+) +(\w+) +\w+ +(\w+)")
_SYMBOL = re.compile(r"(?m)^ *\d+: (\w+) +([1-9]\d*|0x\w+) I?FUNC +\w+ +\w+ +(?:\[.*?\] +)?\d+ (.+)$")
_LINE = re.compile(r"(?m)^ *([0-9a-f]+):\t(\S.*)$")
_DECORATION = re.compile(r"[+-]0x[0-9a-f]+$|@.*| \[clone .*|\.(constprop|isra|part|lto_priv|llvm|localalias)\b.*")
_PARAMETERS = re.compile(r"(?<!operator)\((?!anonymous)[^()]*(\([^()]*\)[^()]*)*\)( const)?$")
_POCL = re.compile(r"_pocl_kernel_(.+?)(_workgroup(_fast)?)?")
_ONE_RUN_BYTES = 8 << 10  # objdump gets through this much sooner than it starts again
MAX_FUNCTION_BYTES = 1 << 20


class Unreadable(Exception):
    """Why a file's code cannot be read here."""


class Symbol(NamedTuple):
    start: int
    size: int
    name: str


def plain_name(symbol: str) -> str:
    """As its source has it."""
    name = _PARAMETERS.sub("", _DECORATION.sub("", symbol)).removeprefix("void ")
    return kernel[1] if (kernel := _POCL.fullmatch(name)) else name


class Binary:
    def __init__(self, path: Path) -> None:
        self.path, self._architecture = path, platform.machine()
        # nm would load the compilers' plug-ins, which takes ten times as long as this.
        headers = self._run("readelf", "--file-header", "--segments", "--symbols", "--demangle", "--wide")
        if not (machine := _MACHINE.search(headers)) or machine[1] not in _READERS:
            raise Unreadable("its instruction set is neither x86-64 nor AArch64")
        self._segments = [(int(start, 16), int(size, 16), int(at, 16)) for start, at, size in _SEGMENT.findall(headers)]
        self._read, self._architecture, self._frame = _READERS[machine[1]]
        by_start = {at: Symbol(int(at, 16), int(size, 0), name) for at, size, name in _SYMBOL.findall(headers)}
        self.symbols = sorted(by_start.values())
        """Its functions, by address."""
        self._lines: dict[Symbol, list[tuple[int, str]]] = {}

    def address_of(self, offset: int) -> int:
        return next((at + offset - start for start, size, at in self._segments if 0 <= offset - start < size), -1)

    def offset_of(self, address: int) -> int:
        return next((start + address - at for start, size, at in self._segments if 0 <= address - at < size), 0)

    def symbol_at(self, address: int) -> Symbol | None:
        index = bisect_right(self.symbols, address, key=lambda symbol: symbol.start) - 1
        return self.symbols[index] if index >= 0 and address < sum(self.symbols[index][:2]) else None

    def functions(self, symbols: Iterable[Symbol]) -> dict[Symbol, Function]:
        wanted = sorted({symbol for symbol in symbols if symbol.size <= MAX_FUNCTION_BYTES})
        runs: list[list[Symbol]] = []
        for symbol in (symbol for symbol in wanted if symbol not in self._lines):
            if not runs or symbol.start - sum(runs[-1][-1][:2]) > _ONE_RUN_BYTES:
                runs.append([])
            runs[-1].append(symbol)
        for run in runs:
            bounds = f"--start-address={run[0].start}", f"--stop-address={sum(run[-1][:2])}"
            listing = self._run("objdump", "--disassemble", "--demangle", "--no-show-raw-insn", *bounds)
            self._lines |= {symbol: [] for symbol in run}
            for place, line in _LINE.findall(listing):
                if (owner := self.symbol_at(address := int(place, 16))) in run:
                    self._lines[owner].append((address, line))
        return {symbol: self._function(symbol) for symbol in wanted}

    def source_lines(self, addresses: Sequence[int]) -> dict[int, str]:
        """Where there is debug information. An intrinsic's line is that of its use."""
        found = {}
        listing = self._run("addr2line", "--addresses", "--inlines", *map(hex, addresses), "--exe")
        for address, *places in (part.splitlines() for part in re.split(r"(?m)^0x", listing)[1:]):
            own = (re.match(r"(?!/usr/|\?)(?:.*/)?(.+:[1-9]\d*)", place) for place in places)
            if line := next(filter(None, own), None):
                found[int(address, 16)] = line[1]
        return found

    def _function(self, symbol: Symbol) -> Function:
        lines = self._lines[symbol]
        framed = any(line.startswith("mov") and line.endswith(self._frame) for _, line in lines[:64])
        instructions = []
        for address, line in lines:
            one, target = self._read(address, line, framed)
            if (
                target
                and one.op not in ("call", "bl")
                and 0 <= next(iter(one.targets), -1) - symbol.start < symbol.size
            ):
                one.text += f" +{one.targets[0] - symbol.start:#x}"
            elif target and ".cold" not in target:
                one.callee, one.targets, one.tags = plain_name(target), (), one.tags | {"call"}
                one.tags |= {"library"} if "@" in target or target == "a function pointer" else set()
                one.text += f" {one.callee}"
            instructions.append(one)
        return Function(plain_name(symbol.name), instructions, symbol.size, str(self.path))

    def _run(self, tool: str, *arguments: str) -> str:
        if not (program := shutil.which(f"{self._architecture}-linux-gnu-{tool}") or shutil.which(tool)):
            raise Unreadable(f"{tool} is not installed; it comes with binutils")
        argv = [program, *arguments, str(self.path)]
        return subprocess.run(argv, env={"LC_ALL": "C"}, capture_output=True, text=True, errors="replace").stdout
