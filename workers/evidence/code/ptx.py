"""NVIDIA's virtual instruction set. Branches that a launch's arguments decide are followed one way only."""

import re
from collections import Counter
from collections.abc import Sequence

from kernwatch.workers.evidence.code.functions import COMPARISONS, Code, Function, Instruction
from kernwatch.workers.evidence.code.tagging import tagger

_tags = tagger(
    float=r"(add|sub|mul|fma|mad|div|min|max)\..*f\d\d",
    multiply=r"(mul|fma|mad)\..*f\d\d",
    double=r"(add|sub|mul|fma|mad|div|min|max)\..*f64",
    divide=r"(div|rem|rcp)\.",
    special=r"(r?sqrt|sin|cos|ex2|lg2|tanh)\.",
    convert=r"cvt\..*f\d\d",
    shuffle=r"shfl\.",
    atomic=r"(atom|red)\.",
    barrier=r"(bar|barrier|membar|fence)\.",
    tensor=r"(w?mma|wgmma)\.(mma|sync|sp)",
    shared=r"(ld|st)\..*shared",
    stack=r"(ld|st)\..*local",
    load=r"ld\.(?!.*(shared|local|param|const))",
    store=r"st\.(?!.*(shared|local|param))",
    free=r"mov\.|cvta\.|(ld|st)\.param",
)
_FUNCTION = re.compile(r"(?ms)\.(?:entry|func)\s+(?:\([^)]*\)\s*)?([\w$]+)\s*\([^)]*\)[^{;]*\{(.*?)^\}")
_STATEMENT = re.compile(r"(?m)^\s*(?:([\w$]+):|(@!?%\w+\s+)?([a-z][\w.:]*)\s*([^;]*);)")


def _function(name: str, body: str, arguments: Sequence[int | None]) -> Function:
    statements = _STATEMENT.findall(re.sub(r"//.*", "", body))
    labels = {label: index for index, (label, *_) in enumerate(statements) if label}
    writes = Counter(operands.partition(",")[0] for *_, operands in statements)
    known = {f"[{name}_param_{index}]": value for index, value in enumerate(arguments) if value is not None}
    instructions = []
    for index, (label, guard, op, operands) in enumerate(statements):
        operands = " ".join(operands.split())
        one = Instruction(index, op, f"{label}:" if label else f"{guard}{op} {operands}", _tags(op or "mov."))
        one.form = re.sub(r"(%[a-z]+|\$?L?__BB)[\d_]+", r"\1", operands)
        target, *sources = operands.split(", ")
        values = [int(word) if re.fullmatch(r"-?\d+", word) else known.get(word) for word in sources]
        if values and None not in values and writes[target] == 1 and not guard and not re.search(r"\.f\d", op):
            if op.startswith(("ld.param", "mov.")):
                known[target] = values[0] or 0
            elif op.startswith("setp.") and len(values) == 2 and (compare := COMPARISONS.get(op.split(".")[1])):
                unsigned = 0 if ".s" in op else 2 ** int(op[-2:])
                known[target] = int(compare(*((value or 0) % unsigned if unsigned else value for value in values)))
        if op.startswith("bra"):
            truth = known.get(guard.strip("@! \t")) if guard else 1
            taken = None if truth is None else bool(truth) != ("!" in guard)
            one.targets = (labels.get(operands, -1),) if taken is not False else ()
            one.falls_through = not taken
            one.tags |= {"branch"} if guard else set()
        elif op.startswith("call") and (callee := re.match(r"(?:\([^)]*\), ?)?([\w$%]+)", operands)):
            one.callee, one.tags = callee[1], one.tags | {"call"}
        elif op in ("ret", "exit"):
            one.falls_through = bool(guard)
        elif "load" in one.tags and (size := re.search(r"(?:\.v(\d))?\.[a-z]+(\d+)$", op)):
            one.bits = int(size[1] or 1) * int(size[2])
        instructions.append(one)
    return Function(name, instructions)


def from_listing(text: str, entry: str, arguments: Sequence[int | None] = ()) -> Code:
    """arguments: the entry's, where they are integers."""
    found = _FUNCTION.findall(text)
    return Code({name: _function(name, body, arguments if name == entry else ()) for name, body in found})
