"""SPIR-V, as `spirv-dis --raw-id` prints it. Branches that constants or push constants decide are followed one way."""

import re

from kernwatch.workers.evidence.code.functions import COMPARISONS, Code, Function, Instruction
from kernwatch.workers.evidence.code.tagging import tagger

_tags = tagger(
    float=r"F(Add|Sub|Mul|Div|Min|Max)|Fma|Dot|\w+Times",
    multiply=r"FMul|Fma|Dot|\w+Times",
    divide=r"[FSU](Div|Mod|Rem)",
    special=r"(A?(Sin|Cos|Tan|sin|cos|tan)h?|Exp2?|Log2?|Pow|(Inverse)?Sqrt|Atan2)$",
    convert=r"Convert[FSU]To[FSU]|FConvert",
    shuffle=r"GroupNonUniform",
    atomic=r"Atomic",
    barrier=r"(Control|Memory)Barrier",
    tensor=r"CooperativeMatrixMulAdd",
    load=r"Image(Read|Fetch|Sample)",
    store=r"ImageWrite",
    call=r"FunctionCall",
    free=r"Label|Variable|(No)?Line|\w+Merge|Branch$|Phi|Function(Parameter|End)?$|Bitcast|AccessChain|Composite|Debug",
)
_COMPARED = {"LessThan": "lt", "LessThanEqual": "le", "GreaterThan": "gt", "GreaterThanEqual": "ge", "Equal": "eq"}
_COMPARED |= {"NotEqual": "ne"}
_MEMORY = {"StorageBuffer", "Uniform", "PhysicalStorageBuffer"}
_LINE = re.compile(r"(?m)^\s*(?:(%\d+) = )?Op(\w+) ?(.*)$")


class _Reader:
    def __init__(self, text: str, pushed: bytes) -> None:
        self.lines: list[tuple[str, str, list[str]]] = [
            (result, op, rest.split()) for result, op, rest in _LINE.findall(text)
        ]
        self._made = {result: (op, words) for result, op, words in self.lines if result}
        self.names = {words[0]: words[1].strip('"').partition("(")[0] for _, op, words in self.lines if op == "Name"}
        decorations = (words for _, op, words in self.lines if op == "MemberDecorate" and words[2] == "Offset")
        self._offsets = {(words[0], int(words[1])): int(words[3]) for words in decorations}
        self._pushed = pushed

    def _type(self, value: str) -> list[str]:
        """The operands of its type's declaration."""
        return self._made[self._made[value][1][0]][1]

    def _bits(self, kind: str) -> tuple[int, int]:
        """Of an element, and how many elements."""
        op, words = self._made.get(kind, ("", []))
        if op == "TypeVector":
            return self._bits(words[0])[0], int(words[1])
        return int(words[0]) if op in ("TypeInt", "TypeFloat") else 0, 1

    def _value(self, name: str) -> int | None:
        op, words = self._made[name]
        if op.endswith(("ConstantTrue", "ConstantFalse")):
            return int(op.endswith("True"))
        if op in ("Constant", "SpecConstant") and re.fullmatch(r"-?\d+", words[1]):
            return int(words[1])
        if op == "Load" and self._type(words[1])[0] == "PushConstant" and self._made[words[0]][0] == "TypeInt":
            chain, (bits, signed) = self._made[words[1]][1], map(int, self._made[words[0]][1])
            member = self._value(chain[2]) if len(chain) == 3 else None
            if member is not None and (at := self._offsets.get((self._type(chain[1])[1], member))) is not None:
                return int.from_bytes(self._pushed[at : at + bits // 8], "little", signed=bool(signed))
        if op[0] in "ISU" and op[1:] in _COMPARED and None not in (values := list(map(self._value, words[1:]))):
            return int(COMPARISONS[_COMPARED[op[1:]]](*values))
        return None

    def _shown(self, word: str) -> str:
        op, words = self._made.get(word, ("", []))
        return (
            words[1] if op in ("Constant", "SpecConstant") else f"%{self.names[word]}" if self.names.get(word) else word
        )

    def instruction(self, index: int, result: str, op: str, words: list[str], labels: dict[str, int]) -> Instruction:
        if op == "ExtInst":
            op, words = words[2], [words[0], *words[3:]]
        typed = bool(result) and op != "Label"
        operands = " ".join(map(self._shown, words[typed:]))
        one = Instruction(index, op, f"{f'{result} = ' * bool(result)}{op} {operands}", _tags(op))
        one.form = re.sub(r"%\w+", "%", operands)
        bits, lanes = self._bits(words[0]) if typed else (0, 1)
        if op in ("Load", "Store"):
            storage = self._type(words[typed])[0]
            one.tags |= {op.lower() if storage in _MEMORY else "shared" if storage == "Workgroup" else "free"}
            one.bits = bits * lanes if "load" in one.tags else 0
        elif op == "FunctionCall":
            one.callee = self.names.get(words[1], "a function with no name")
        elif op in ("Branch", "BranchConditional", "Switch"):
            ends = [word for word in words if word in labels]
            if op == "BranchConditional" and (truth := self._value(words[0])) is not None:
                ends = [ends[not truth]]
            one.targets = tuple(labels[end] for end in ends)
            one.tags |= {"branch"} if op != "Branch" else set()
        elif "float" in one.tags:
            one.tags |= {tag for tag, holds in (("packed", lanes > 1), ("double", bits == 64)) if holds}
            one.bits = bits * lanes if lanes > 1 else 0
        one.falls_through = not (one.targets or op.startswith(("Return", "Kill", "Unreachable")))
        return one


def from_listing(text: str, pushed: bytes = b"") -> Code:
    """pushed: the launch's push constants."""
    reader, code = _Reader(text, pushed), Code()
    labels = {result: index for index, (result, op, _) in enumerate(reader.lines) if op == "Label"}
    entries = {words[1] for _, op, words in reader.lines if op == "EntryPoint" and words[2] == '"main"'}
    function = None
    for index, (result, op, words) in enumerate(reader.lines):
        if op == "Function":
            name = "main" if result in entries else reader.names.get(result, "a function with no name")
            function = code.functions.setdefault(name, Function(name, []))
            function = None if function.instructions else function  # an overload
        elif function:
            function.instructions.append(reader.instruction(index, result, op, words, labels))
    return code
