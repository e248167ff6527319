"""The parts that reasons share."""

from dataclasses import dataclass
from typing import TypeVar

from kernwatch.reports.models import MAX_NAME, clip
from kernwatch.reports.reasons import quoted
from kernwatch.workers.wire.evidence import Clue

T = TypeVar("T")


@dataclass(frozen=True)
class Change:
    """What is to be accounted for."""

    before_ns: float
    after_ns: float

    @property
    def slower(self) -> bool:
        return self.after_ns > self.before_ns

    @property
    def slow_ns(self) -> float:
        return max(self.before_ns, self.after_ns)

    @property
    def fast_ns(self) -> float:
        return min(self.before_ns, self.after_ns)

    @property
    def ratio(self) -> float:
        return self.slow_ns / self.fast_ns

    def fast_first(self, before: T, after: T) -> tuple[T, T]:
        """It is its own inverse."""
        return (before, after) if self.slower else (after, before)

    def part(self, gained_ns: float) -> float:
        """The fraction of the change that is explained if the slow side spends this much longer on something."""
        return min(1.0, max(0.0, gained_ns / max(self.slow_ns - self.fast_ns, 1e-9)))


def clue(kind: str, weight: float, function: str | None, text: str) -> Clue:
    sentence = f"{quoted(function)}: {text}." if function else f"{text[0].upper()}{text[1:]}."
    return Clue(kind=kind, weight=weight, function=function and clip(function, MAX_NAME), text=clip(sentence))


def number(count: float, zero: str = "none") -> str:
    return zero if not count else f"{count:,.0f}" if count >= 100 or count == int(count) else f"{count:.3g}"


def counted(count: float, noun: str) -> str:
    """`noun` is like `call(s)` or `cop(y|ies) of it`."""
    stem, _, rest = noun.partition("(")
    endings, _, tail = rest.partition(")")
    one, _, many = endings.rpartition("|")
    return f"{number(count, 'no')} {stem}{one if count == 1 else many}{tail}"


def then_and_now(before: float, after: float, noun: str) -> str:
    return f"{counted(after, noun)} ({number(before)} before)"
