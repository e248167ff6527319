"""Different benchmarks that one run reports under one name."""

from collections import defaultdict
from collections.abc import Hashable


class Namesakes:
    """The first keeps the name, and the others are numbered in the order in which they ran."""

    def __init__(self) -> None:
        self._numbers: defaultdict[str, dict[Hashable, int]] = defaultdict(dict)

    def name(self, name: str, instance: Hashable) -> str:
        """`instance` is equal for the repetitions of one benchmark."""
        numbers = self._numbers[name]
        number = numbers.setdefault(instance, len(numbers) + 1)
        return name if number == 1 or not name else f"{name} #{number}"
