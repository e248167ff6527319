"""A profile's samples, and the files that they fall in."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple


class NoProfile(Exception):
    """Why this host gives none."""


class Mapped(NamedTuple):
    start: int
    size: int
    offset: int
    path: str


@dataclass
class Profile:
    samples: Counter[tuple[int, int, int]] = field(default_factory=Counter)
    """By process, thread and address."""
    maps: dict[int, list[Mapped]] = field(default_factory=dict)
    """Each process's executable memory, the latest last."""
    counters: dict[str, float] = field(default_factory=dict)

    def mapping(self, process: int, address: int) -> Mapped | None:
        """A fork has its parent's."""
        for maps in (self.maps.get(process, []), *self.maps.values()):
            if found := next((one for one in reversed(maps) if 0 <= address - one.start < one.size), None):
                return found
        return None

    @property
    def busy_threads(self) -> int:
        """Of the busiest process."""
        threads, processes = Counter[tuple[int, int]](), Counter[int]()
        for (process, thread, _), count in self.samples.items():
            threads[process, thread] += count
            processes[process] += count
        ours = [count for (process, _), count in threads.items() if processes[process] == max(processes.values())]
        return sum(count > max(ours) / 5 for count in ours)


def maps_of(process: int) -> list[Mapped]:
    found = []
    for line in Path(f"/proc/{process}/maps").read_text(errors="replace").splitlines():
        span, rights, offset, _, _, *path = line.split(maxsplit=5)
        start, end = (int(address, 16) for address in span.split("-"))
        if "x" in rights:
            found.append(Mapped(start, end - start, int(offset, 16), "".join(path)))
    return found
