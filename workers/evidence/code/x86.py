"""x86-64, as objdump prints it."""

import re

from kernwatch.workers.evidence.code.functions import Instruction
from kernwatch.workers.evidence.code.tagging import tagger

_MATH = r"v?(add|sub|mul|div|sqrt|min|max|rcp\d*|rsqrt\d*|fn?m(add|sub)\d+)"
_tags = tagger(
    packed=rf"{_MATH}p[sdh]$|v?p(add|sub|mul|madd|dp|min|max|sad|avg|s[lr][la])|vdp",
    float=rf"{_MATH}[ps][sdh]$",
    multiply=r"v?(p?mul|pmadd|p?dp|fn?m(add|sub))|imul",
    double=rf"{_MATH}[ps]d$",
    divide=r"v?div|idiv|fi?div",
    special=r"v?sqrt|fsqrt|fsin|fcos|fprem",
    gather=r"vp?(gather|scatter)",
    shuffle=r"v?p?(shuf|perm|unpck|insr|extr|alignr|hadd)|v?(insert|extract|align)",
    convert=r"v?cvt",
    barrier=r"[msl]fence|pause",
    tensor=r"tdp",
    branch=r"j(?!mp)",
    free=r"nop|endbr|vzeroupper|int3",
)
_PREFIXES = re.compile(r"(?:(?:data16|cs|ds|notrack|bnd|addr32|\{vex\}) +)*(lock +)?((?:rep[nz]* +)?\S+) *([^#]*)")
_REGISTER = re.compile(r"%([xyz]mm|k)?\w+")
_PLACE = re.compile(r"-?(0x[0-9a-f]+)?(?=\(%r(ip|sp|bp))")
_TARGET = re.compile(r"([0-9a-f]+) <(.*)>")
_ADDRESSED = re.compile(r"\((%\w+)?(?:,(%\w+),(\d))?")
_STEP = re.compile(r"\$0x([0-9a-f]+),(%r\w+)")


def read(address: int, line: str, framed: bool) -> tuple[Instruction, str | None]:
    """With the symbol that it jumps to or calls. `framed`: %rbp points into the stack."""
    parts = _PREFIXES.match(line)
    assert parts
    locked, op, operands = parts[1], parts[2], parts[3].strip()
    one, tags, symbol = Instruction(address, op, f"{locked or ''}{op} {operands}"), set(_tags(op)), None
    one.falls_through = op not in ("jmp", "ret", "ud2", "repz ret")
    if op.startswith(("j", "call")):
        if target := _TARGET.fullmatch(operands):
            one.targets, symbol = (int(target[1], 16),), target[2]
        elif op == "call":
            symbol = named[2] if (named := _TARGET.search(line)) else "a function pointer"
        one.text = op
    elif memory := op != "lea" and "free" not in tags and _ADDRESSED.search(operands):
        one.base_register, one.index = memory[1], (memory[2], int(memory[3])) if memory[2] else None
        stored = operands.partition("{")[0].endswith(")") and not op.startswith(("cmp", "test", "prefetch"))
        on_stack = "(%rsp" in operands or (framed and "(%rbp" in operands)
        tags |= {"stack"} if on_stack else set() if "%rip" in operands else {"store" if stored else "load"}
        tags |= {"atomic"} if locked or op == "xchg" else set()
    elif op.startswith(("mov", "vmovap", "vmovdq", "xchg")) and "$" not in operands:
        tags.add("free")
    elif op in ("add", "sub") and (step := _STEP.fullmatch(operands)):
        one.step = step[2], min(amount := int(step[1], 16), 2**64 - amount)
    if "packed" in tags:
        one.bits = 512 if "%zmm" in operands else 256 if "%ymm" in operands else 128
    one.tags = frozenset(tags)
    one.form = "" if symbol else _REGISTER.sub(r"%\1", _PLACE.sub("", operands))
    return one, symbol
