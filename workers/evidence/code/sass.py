"""NVIDIA's machine code, as nvdisasm and Nsight Compute print it."""

import re

from kernwatch.workers.evidence.code.functions import Code, Function, Instruction
from kernwatch.workers.evidence.code.tagging import tagger

_tags = tagger(
    float=r"[FD](ADD|MUL|FMA)|H(ADD|MUL|FMA)2(?!\.MMA)",
    multiply=r"[FDH](MUL|FMA)",
    double=r"D(ADD|MUL|FMA)",
    reciprocal=r"MUFU\.RCP",
    special=r"MUFU\.(?!RCP)",
    convert=r"[FI]2[FI]",
    shuffle=r"SHFL",
    atomic=r"ATOM|REDG?\b",
    barrier=r"BAR\b|MEMBAR",
    tensor=r"[HIDBQ]G?MMA",
    shared=r"LDS|STS",
    stack=r"LDL|STL",
    load=r"LDG?\b|LDGSTS",
    store=r"STG?\b",
    free=r"NOP|U?MOV|IMAD\.MOV",
)
_INSTRUCTION = re.compile(r"\s*(@!?U?P\w+ +)?([\w.]+) *([^;]*)")
_LISTED = re.compile(r"\s*/\*([0-9a-f]+)\*/(.*;)")
_LABEL = re.compile(r"(\S+):$")


def read(address: int, line: str, labels: dict[str, int]) -> Instruction:
    parts = _INSTRUCTION.match(line)
    assert parts
    guard, op, operands = parts[1] or "", parts[2], parts[3].strip()
    one = Instruction(address, op, f"{guard}{op} {operands}", _tags(op))
    one.form = re.sub(r"(U?[RP])\d+(\.reuse)?", r"\1", operands)
    named = re.search(r"`\((.+)\)|(0x[0-9a-f]+)$", operands)
    if op.startswith("BRA") and named:
        one.targets = (labels.get(named[1], -1) if named[1] else int(named[2], 16),)
        one.falls_through = bool(guard) or "," in operands
        one.tags |= {"branch"} if one.falls_through else set()
    elif op.startswith("CALL") and named and named[1] and not named[1].startswith(("$__internal", ".L")):
        one.callee, one.tags = named[1].rpartition("$")[2], one.tags | {"call"}
    elif op.startswith(("EXIT", "RET")):
        one.falls_through = bool(guard)
    if op.startswith(("BRA", "BSSY", "CALL")):
        one.form = ""
    if "load" in one.tags:
        one.bits = int(size[1]) if (size := re.search(r"\.[US]?(8|16|64|128)\b", op)) else 32
    return one


def from_listing(text: str) -> Code:
    labels: dict[str, int] = {}
    bodies: dict[str, list[tuple[int, str]]] = {}
    waiting, body = list[str](), list[tuple[int, str]]()
    for line in text.splitlines():
        if label := _LABEL.match(line):
            waiting.append(label[1])
            if not label[1].startswith("."):
                body = bodies[label[1].rpartition("$")[2]] = []
        elif listed := _LISTED.match(line):
            labels |= dict.fromkeys(waiting, int(listed[1], 16))
            waiting = []
            body.append((int(listed[1], 16), listed[2]))
    return Code({name: Function(name, [read(*one, labels) for one in body]) for name, body in bodies.items() if body})
