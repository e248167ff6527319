"""AArch64, with Neon and SVE, as objdump prints it."""

import re

from kernwatch.workers.evidence.code.functions import Instruction
from kernwatch.workers.evidence.code.tagging import tagger

_FLOAT = r"b?f(add|sub|n?mul|div|sqrt|n?ml[as]|n?madd|n?msub|n?mad|min|max|dot)"
_ARITHMETIC = re.compile(rf"{_FLOAT}|[su]?q?(add|sub|mul|ml[as]|dot|min|max|abd|sh[lr])")
_tags = tagger(
    float=_FLOAT,
    multiply=r"(b?f|[su])?n?(mul|ml[as]|mad|msub|dot)",
    divide=r"[fsu]div",
    special=r"fsqrt",
    shuffle=r"tb[lx]$|zip|uzp|trn|ext$|ins$|rev",
    convert=r"[fsu]cvt",
    atomic=r"ldadd|ldclr|ldset|ldeor|cas|swp|stl?x[rp]",
    barrier=r"dmb|dsb|isb",
    tensor=r"(b?f|[su])(mmla|mop)",
    branch=r"b\.|cbn?z|tbn?z",
    free=r"nop|bti|paci|auti",
)
_REGISTER = re.compile(r"\b([xwvzpqdshb])\d+\b")
_TARGET = re.compile(r"([0-9a-f]+) <(.*)>$")
_ADDRESSED = re.compile(r"\[(x\d+|sp)(?:[^\]]*\], #-?(\w+))?")
_INDEXED = re.compile(r"\[x\d+, (x\d+)(?:, lsl #(\d))?\]")
_STEP = re.compile(r"(x\d+), \1, #(\w+)(, lsl #12)?")
_LANES = re.compile(r"\bv\d+\.(\d+)([bhsd])")
_LANE_BITS = {"b": 8, "h": 16, "s": 32, "d": 64}


def read(address: int, line: str, framed: bool) -> tuple[Instruction, str | None]:
    """With the symbol that it jumps to or calls. `framed`: x29 points into the stack."""
    op, _, operands = " ".join(line.partition("//")[0].split()).partition(" ")
    one, tags, symbol = Instruction(address, op, f"{op} {operands}"), set(_tags(op)), None
    one.falls_through = op not in ("b", "br", "ret", "brk")
    if target := _TARGET.search(operands):
        operands = operands[: target.start()]
        one.text = f"{op} {operands}".strip()
        if op in ("b", "bl") or "branch" in tags:
            one.targets, symbol = (int(target[1], 16),), target[2]
    elif op == "blr":
        symbol = "a function pointer"
    elif memory := _ADDRESSED.search(operands):
        one.base_register = memory[1]
        if index := _INDEXED.search(operands):
            one.index = index[1], 1 << int(index[2] or 0)
        on_stack = memory[1] == "sp" or (framed and memory[1] == "x29")
        tags.add("stack" if on_stack else "store" if op.startswith("st") else "load")
        tags |= {"gather"} if re.search(r"\[.*z\d+\.", operands) else set()
        one.step = (memory[1], int(memory[2], 0)) if memory[2] else None
        operands = operands[: memory.start()] if on_stack else operands
    elif op in ("mov", "fmov") and "#" not in operands and "[" not in operands:
        tags.add("free")
    elif op in ("add", "sub") and (step := _STEP.fullmatch(operands)):
        one.step = step[1], int(step[2], 0) << (12 if step[3] else 0)
    if _ARITHMETIC.match(op) and ((lanes := _LANES.match(operands)) or operands.startswith("z")):
        tags.add("packed")
        one.bits = int(lanes[1]) * _LANE_BITS[lanes[2]] if lanes else 0  # SVE's width is not in its code
    if "float" in tags and re.match(r"d\d|v\d+\.2d|z\d+\.d", operands):
        tags.add("double")
    one.tags, one.form = frozenset(tags), _REGISTER.sub(r"\1", operands)
    return one, symbol
