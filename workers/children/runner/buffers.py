"""The device buffers that one or two sides share, and the checks of what a launch did to them.

Outputs start filled with poison, so that an unwritten element shows. Guard bytes around a buffer show a stray write.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from kernwatch.workers.backends.interface import PAGE, Bytes, Driver, Memory, Program, Region, Step
from kernwatch.workers.children.runner.guards import Starting
from kernwatch.workers.wire.channel import Failed
from kernwatch.workers.wire.messages import Contents, Outputs, Side, Texels, Unseen

POISONS = (0xFF, 0x5A)
"""The first is a NaN in every float format. No element can be right by accident under both."""

_OUTPUTS = ("output", "in_place")


class Slot(NamedTuple):
    """One allocation."""

    name: str
    nbytes: int
    texels: Texels | None = None
    """Set for an image with memory of its own. It has no guards, because devices drop writes outside an image."""


@dataclass
class Memo:
    """What a runner keeps from one comparison to the next."""

    checked: set[tuple[int, str]] = field(default_factory=set)
    """The side and digest of each output that has been checked already."""
    images: dict[tuple[Slot, Contents, int], Memory] = field(default_factory=dict)
    """The starting contents used last time, which a case's next variant usually shares."""


def steps(side: Side) -> list[Step]:
    pairs = zip(side.launches, side.artifacts, strict=True)
    return [Step(launch, Path(artifact.folder), side.root) for launch, artifact in pairs]


def _is_image(contents: Contents) -> bool:
    return contents.texels is not None and not contents.texels.over_buffer


class Buffers:
    """Each name has one allocation, sized for its largest user, and as many `copies` as a batch rotates over."""

    def __init__(self, driver: Driver, sides: Sequence[Side], memo: Memo) -> None:
        self._driver, self._sides, self._seen = driver, sides, memo.checked
        self._front = PAGE if driver.takes_offsets else 0
        exact = [any(map(driver.sees_lengths, steps(side))) for side in sides]
        ends: dict[str, int] = {}
        for side in sides:
            for name, contents in side.buffers.items():
                ends[name] = max(ends.get(name, 0), self._start(contents) + contents.nbytes)
        self._texels = [
            {name: driver.as_used(name, c.texels, steps(side)) for name, c in side.buffers.items() if c.texels}
            for side in sides
        ]
        self._slots = [
            {
                name: Slot(name, contents.nbytes, self._texels[index][name])
                if _is_image(contents)
                else Slot(name, -(-(contents.offset + contents.nbytes) // 4) * 4)
                if exact[index] or (any(exact) and self._same_size(name))
                else Slot(name, -(-ends[name] // PAGE) * PAGE + PAGE)
                for name, contents in side.buffers.items()
            }
            for index, side in enumerate(sides)
        ]
        self.in_place = {name for side in sides for name, c in side.buffers.items() if c.role == "in_place"}
        # Buffers whose contents differ between the sides must be restored whenever the side changes.
        self._contested = {name for name in ends if len({side.buffers.get(name) for side in sides} - {None}) > 1}
        self._shared = {
            name
            for name, contents in sides[0].buffers.items()
            if contents.role == "input"
            and name not in self._contested
            and all(slots.get(name) == self._slots[0][name] for slots in self._slots)
        }
        """Inputs that are the same for all sides.

        They are often most of the data, and are uploaded and checked once.
        """
        wanted = {
            (slots[name], side.buffers[name]) for side, slots in zip(sides, self._slots, strict=True) for name in slots
        }
        self._images = memo.images = {key: image for key, image in memo.images.items() if key[:2] in wanted}
        self._accepted: dict[tuple[int, str], Memory] = {}
        self._copies: list[dict[Slot, Memory]] = []

    @property
    def in_place_bytes(self) -> int:
        return sum(size for name, size, _ in self._all_slots() if name in self.in_place)

    def allocate(self, copies: int = 1) -> None:
        """Allocates before freeing the old memory, or the allocator would return the same addresses."""
        try:
            self._allocate(copies)
        except Failed:  # there is no room for both
            self._copies = []
            self._allocate(copies)

    def forget_outputs(self) -> None:
        self._accepted.clear()
        self._seen.clear()

    def _allocate(self, copies: int) -> None:
        first = {slot: self._memory(slot) for slot in self._all_slots()}
        rotated = [slot for slot in first if slot[0] in self.in_place]
        others = [first | {slot: self._memory(slot) for slot in rotated} for _ in range(copies - 1)]
        self._copies = [first, *others]
        self._restore(0, self._shared, [first], POISONS[0])

    def _memory(self, slot: Slot) -> Memory:
        return self._driver.allocate_image(slot.texels) if slot.texels else self._driver.allocate(slot.nbytes)

    def regions(self, index: int) -> list[dict[str, Region]]:
        buffers, slots, texels = self._sides[index].buffers, self._slots[index], self._texels[index]
        return [
            {name: Region(copy[slots[name]], self._start(c), c.nbytes, texels.get(name)) for name, c in buffers.items()}
            for copy in self._copies
        ]

    def reset(self, index: int, poison: int = POISONS[0]) -> None:
        """Restores a side's own inputs, poisons its outputs, and renews their guards. Shared inputs are left alone."""
        self._restore(index, self._slots[index].keys() - self._shared, self._copies[:1], poison)

    def restore(self, index: int, copies: int) -> None:
        """Restores only what the next timed launches need: buffers that are updated in place or differ by side."""
        self._restore(index, self._contested - self.in_place, self._copies[:1], POISONS[0])
        self._restore(index, self.in_place, self._copies[:copies], POISONS[0])

    def require_shared_intact(self) -> None:
        for name in self._shared:
            memory = self._copies[0][self._slots[0][name]]
            if not self._driver.equal(memory, self._image(0, name, POISONS[0])):
                self._starting(0, name, POISONS[0]).require_untouched(self._driver.read(memory))

    def inspect(self, index: int, poison: int = POISONS[0]) -> Outputs | None:
        """Call after `reset` and one run. Raises if a guard or one of the side's own inputs changed.

        Returns the outputs, unless the same bytes have been checked before.
        """
        side, changed = self._sides[index], set()
        for name in side.buffers.keys() - self._shared:
            is_input = side.buffers[name].role == "input"
            known = self._image(index, name, poison) if is_input else self._accepted.get((index, name))
            if known is None or not self._driver.equal(self._copies[0][self._slots[index][name]], known):
                changed.add(name)
        if any(side.buffers[name].role in _OUTPUTS for name in changed):
            changed |= {name for name, contents in side.buffers.items() if contents.role in _OUTPUTS}
        return self._collect(index, {name: c for name, c in side.buffers.items() if name in changed}, poison)

    def try_unseen(self, index: int, unseen: Unseen, program: Program) -> Outputs | None:
        """Runs a side once on other inputs, at the same addresses. The buffers are then of no more use."""
        self._accepted.clear()
        for name, contents in unseen.buffers.items():
            image = self._upload(self._starting(index, name, POISONS[0], contents).whole())
            memory = self._copies[0][self._slots[index][name]]
            self._driver.copy(memory, image)
            self._driver.equal(memory, image)  # which waits for the copy, so that its source can go
            del image
        program.set_up()
        program.run(1)
        return self._collect(index, unseen.buffers, POISONS[0], unseen.draw)

    def _collect(self, index: int, buffers: Mapping[str, Contents], poison: int, draw: int = 0) -> Outputs | None:
        """Holds one buffer on the host at a time."""
        side, digest, files = self._sides[index], hashlib.sha256(), {}
        for name, contents in buffers.items():
            self._accepted.pop((index, name), None)
            memory, starting = self._copies[0][self._slots[index][name]], self._starting(index, name, poison, contents)
            after = self._driver.read(memory)
            starting.require_untouched(after)
            if contents.role in _OUTPUTS:
                data, path = after[starting.start : starting.end].data, self._driver.scratch / uuid4().hex
                digest.update(data)
                path.write_bytes(data)
                files[name] = str(path)
            del after
            if not draw:
                self._accept(index, name, memory)
        if files and (draw or (side.id, digest.hexdigest()) not in self._seen):
            self._seen.add((side.id, f"{draw or ''}{digest.hexdigest()}"))
            return Outputs(files=files, poison=poison, draw=draw)
        for file in files.values():
            Path(file).unlink()
        return None

    def _accept(self, index: int, name: str, memory: Memory) -> None:
        """Keeps a copy to compare the next launch's with. Sides that give the same bytes share one."""
        slot, other = self._slots[index][name], self._accepted.get((1 - index, name))
        if other is None or self._slots[1 - index][name] != slot or not self._driver.equal(memory, other):
            other = self._driver.allocate(slot.nbytes)
            self._driver.copy(other, memory)
        self._accepted[index, name] = other

    def _restore(self, index: int, names: Iterable[str], copies: Sequence[Mapping[Slot, Memory]], poison: int) -> None:
        for name in names:
            if slot := self._slots[index].get(name):
                image = self._image(index, name, poison)
                for copy in copies:
                    self._driver.copy(copy[slot], image)

    def _image(self, index: int, name: str, poison: int) -> Memory:
        """An allocation's starting contents, on the device. Only those with the latest poison are kept."""
        starting = self._starting(index, name, poison)
        key = self._slots[index][name], starting.contents, starting.poison
        if key not in self._images:
            for other in POISONS:
                self._images.pop((*key[:2], other), None)
            self._images[key] = self._upload(starting.whole())
        return self._images[key]

    def _starting(self, index: int, name: str, poison: int, contents: Contents | None = None) -> Starting:
        side = self._sides[index]
        contents = contents or side.buffers[name]
        poison = POISONS[0] if contents.role == "input" else poison
        return Starting(
            name, contents, Path(side.folder), self._start(contents), self._slots[index][name].nbytes, poison
        )

    def _upload(self, data: Bytes) -> Memory:
        memory = self._driver.allocate(data.size)
        self._driver.write(memory, data)
        return memory

    def _start(self, contents: Contents) -> int:
        return contents.offset + (0 if contents.texels else self._front)  # an image starts where its memory does

    def _same_size(self, name: str) -> bool:
        return len({side.buffers[name].nbytes for side in self._sides if name in side.buffers}) == 1

    def _all_slots(self) -> set[Slot]:
        return {slot for slots in self._slots for slot in slots.values()}
