"""Instructions, and the functions and loops that they make up, alike for every instruction set."""

import operator
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

COSTS = {
    "barrier": 30,
    "atomic": 20,
    "divide": 14,
    "reciprocal": 14,
    "special": 14,
    "gather": 10,
    "tensor": 8,
    "call": 6,
    "double": 2,
    "convert": 2,
    "shared": 2,
    "stack": 2,
    "branch": 2,
    "load": 1.5,
    "store": 1.5,
    "free": 0,
}
"""Rough costs beside an addition's. They only rank reasons, and no sentence quotes them."""

COMPARISONS = {name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")}


@dataclass(slots=True)
class Instruction:
    address: int
    op: str
    text: str
    tags: frozenset[str] = frozenset()
    """Those of `COSTS`; `packed`, `float`, `multiply` and `shuffle`; and `library`, for a call to another file."""
    form: str = ""
    """Its operands, without registers' numbers or addresses."""
    bits: int = 0
    """How much it computes on, where it is packed, or else loads."""
    targets: tuple[int, ...] = ()
    falls_through: bool = True
    callee: str | None = None
    base_register: str | None = None
    index: tuple[str, int] | None = None
    """A register that is added to the base, and what it is multiplied by."""
    step: tuple[str, int] | None = None
    """A register that it adds a constant to."""
    share: float = 0
    """Of its side's time."""

    @property
    def cost(self) -> float:
        return max((COSTS[tag] for tag in self.tags if tag in COSTS), default=1)


@dataclass(eq=False)
class Region:
    """A loop without its inner loops, or all of a function that is in no loop."""

    function: "Function"
    depth: int
    instructions: list[Instruction]
    called_share: float = 0
    """Of the time, in functions that are called from here."""

    @property
    def own_share(self) -> float:
        return sum(one.share for one in self.instructions)

    @property
    def share(self) -> float:
        return self.own_share + self.called_share

    @cached_property
    def working(self) -> list[Instruction]:
        return [one for one in self.instructions if "free" not in one.tags]

    @cached_property
    def shape(self) -> frozenset[tuple[str, int]]:
        """Equal for two regions that have the same operations, in whatever order and registers."""
        names = (f"{one.op} {one.bits} {one.callee} {sorted(one.tags)}" for one in self.working)
        return frozenset(Counter(names).items())

    @cached_property
    def callees(self) -> Counter[str]:
        return Counter(one.callee for one in self.instructions if one.callee)

    def having(self, *tags: str) -> list[Instruction]:
        return [one for one in self.working if one.tags.issuperset(tags)]


@dataclass(eq=False)
class Function:
    name: str
    instructions: list[Instruction]
    size: int = 0
    """In bytes, for a processor's machine code."""
    file: str | None = None

    @property
    def share(self) -> float:
        return sum(one.share for one in self.instructions)

    @cached_property
    def regions(self) -> list[Region]:
        """Of what can be reached. The first is outside all loops."""
        blocks, successors = _blocks(self.instructions)
        reached, loops = _loops(successors)
        # A jump through a table hides where it leads, but a profile shows it.
        sampled = {index for index, block in enumerate(blocks) if any(one.share for one in block)}
        if hidden := sorted(sampled - reached):
            successors[0] = [*successors[0], *hidden]
            reached, loops = _loops(successors)
        regions, taken = [], set[int]()
        for body in [*sorted(loops, key=len), reached]:
            own = [one for index in sorted(body - taken) for one in blocks[index]]
            regions.append(Region(self, 0 if body is reached else sum(body <= other for other in loops), own))
            taken |= body
        return regions[::-1]


@dataclass
class Code:
    """One side's functions."""

    functions: dict[str, Function] = field(default_factory=dict)
    elsewhere: Counter[str] = field(default_factory=Counter)
    """Shares of the time, by library, in code that is not read."""
    samples: int = 0
    """With none, the shares are guessed from how deeply each loop is nested."""

    def guess_shares(self, entry: str) -> None:
        def spread(function: Function, times: float, callers: tuple[str, ...]) -> None:
            for region in function.regions:
                for one in region.instructions:
                    one.share += times * _TRIPS**region.depth * one.cost
                for name, count in region.callees.items():
                    if name in self.functions and name not in callers and next(calls_left, None):
                        spread(self.functions[name], times * count * _TRIPS**region.depth, (*callers, name))

        calls_left = iter(range(1, _MOST_CALLS))
        for root in [self.functions[entry]] if entry in self.functions else self.functions.values():
            spread(root, 1, (root.name,))
        self.scale_shares()

    def scale_shares(self) -> None:
        total = sum(function.share for function in self.functions.values()) + sum(self.elsewhere.values()) or 1
        for function in self.functions.values():
            for one in function.instructions:
                one.share /= total
        self.elsewhere = Counter({name: share / total for name, share in self.elsewhere.items()})


_TRIPS = 16
_MOST_CALLS = 2000


def _blocks(instructions: list[Instruction]) -> tuple[list[list[Instruction]], list[list[int]]]:
    targets = {target for one in instructions for target in one.targets}
    blocks: list[list[Instruction]] = [[]]
    for one in instructions:
        last = blocks[-1][-1] if blocks[-1] else None
        if last and (one.address in targets or last.targets or not last.falls_through):
            blocks.append([])
        blocks[-1].append(one)
    starts = {block[0].address: index for index, block in enumerate(blocks) if block}
    successors = [
        [starts[target] for last in block[-1:] for target in last.targets if target in starts]
        + [index + 1] * (index + 1 < len(blocks) and block[-1].falls_through)
        for index, block in enumerate(blocks)
    ]
    return blocks, successors


def _loops(successors: list[list[int]]) -> tuple[set[int], list[set[int]]]:
    """The blocks that can be reached, and each loop's. A loop is found by an edge back to a block on the path."""
    first, last = {0: 0}, dict[int, int]()
    latches: dict[int, list[int]] = {}
    predecessors: dict[int, list[int]] = {}
    path: list[tuple[int, Iterator[int]]] = [(0, iter(successors[0]))]
    while path:
        block, rest = path[-1]
        if (following := next(rest, None)) is None:
            last[path.pop()[0]] = len(first)
            continue
        predecessors.setdefault(following, []).append(block)
        if following not in first:
            first[following] = len(first)
            path.append((following, iter(successors[following])))
        elif following not in last:
            latches.setdefault(following, []).append(block)
    loops = []
    for header, waiting in latches.items():
        body = {header}
        while waiting:
            if (block := waiting.pop()) not in body and first[header] < first[block] < last[header]:
                body.add(block)
                waiting += predecessors[block]
        loops.append(body)
    return set(first), loops
