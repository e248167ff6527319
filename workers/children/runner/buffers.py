"""The buffers that one or two sides share: their guards, their poison, and what a run did to them."""

import hashlib
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kernwatch.workers.backends.interface import PAGE, Bytes, Driver, Memory, Region, Step
from kernwatch.workers.wire.channel import Failed
from kernwatch.workers.wire.messages import Contents, Outputs, Side, Texels

POISONS = (0xFF, 0x5A)
"""The first is a NaN in every float format. No element can be right by accident under both."""

_OUTPUTS = ("output", "in_place")


class Slot(NamedTuple):
    """One allocation."""

    name: str
    nbytes: int
    texels: Texels | None = None
    """Where it is an image with memory of its own. That has no guards: a device drops what is written outside."""


@dataclass(frozen=True)
class Image:
    """The whole contents of an allocation, guards included, on the host and on the device."""

    host: Bytes
    memory: Memory


@dataclass
class Memo:
    """What a runner keeps from one comparison to the next."""

    checked: set[tuple[int, str]] = field(default_factory=set)
    """The outputs that each side has had checked."""
    images: dict[tuple[Slot, Contents, int], Image] = field(default_factory=dict)
    """The starting contents used last time, which a case's next variant usually shares."""


def steps(side: Side) -> list[Step]:
    return [Step(launch, Path(artifact.folder)) for launch, artifact in zip(side.launches, side.artifacts, strict=True)]


def _guard(name: str, poison: int) -> Bytes:
    """Ordinary floats, unlike in each buffer: a stray `y[n] = x[n]` or `y[n] += x[n]` must change them."""
    rng = np.random.default_rng([zlib.crc32(name.encode()), poison])
    return (1 + rng.random(PAGE // 4, np.float32)).view(np.uint8)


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
        # What one side only reads must be put back wherever the other leaves anything else there.
        self._contested = {name for name in ends if len({side.buffers.get(name) for side in sides} - {None}) > 1}
        self._shared = {
            name
            for name, contents in sides[0].buffers.items()
            if contents.role == "input"
            and name not in self._contested
            and all(slots.get(name) == self._slots[0][name] for slots in self._slots)
        }
        """Inputs that are alike for all sides. They are often the bulk, and need placing and checking only once."""
        wanted = {
            (slots[name], side.buffers[name]) for side, slots in zip(sides, self._slots, strict=True) for name in slots
        }
        self._images = memo.images = {key: image for key, image in memo.images.items() if key[:2] in wanted}
        self._accepted: dict[tuple[int, str, int], Image] = {}
        self._copies: list[dict[Slot, Memory]] = []

    @property
    def in_place_bytes(self) -> int:
        return sum(size for name, size, _ in self._all_slots() if name in self.in_place)

    def allocate(self, copies: int = 1) -> None:
        """The old memory is let go only afterwards, or the allocator would hand the same back."""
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
        """Declared inputs, poisoned outputs and whole guards, apart from the shared inputs."""
        self._restore(index, self._slots[index].keys() - self._shared, self._copies[:1], poison)

    def restore(self, index: int, copies: int) -> None:
        """What it takes for the next timed launches to see their declared inputs."""
        self._restore(index, self._contested - self.in_place, self._copies[:1], POISONS[0])
        self._restore(index, self.in_place, self._copies[:copies], POISONS[0])

    def require_shared_intact(self) -> None:
        for name in self._shared:
            memory, before = self._copies[0][self._slots[0][name]], self._image(0, name, POISONS[0])
            if not self._driver.equal(memory, before.memory):
                self._require_untouched(name, self._sides[0].buffers[name], before.host, self._driver.read(memory))

    def inspect(self, index: int, poison: int = POISONS[0]) -> Outputs | None:
        """After `reset` and one run: raises for a broken guard or own input, and gives any outputs not seen before."""
        side, outputs, changed = self._sides[index], {}, False
        for name, contents in side.buffers.items():
            if name in self._shared:
                continue
            memory, before = self._copies[0][self._slots[index][name]], self._image(index, name, poison)
            known = self._accepted.get((index, name, poison), before if contents.role == "input" else None)
            if known is not None and self._driver.equal(memory, known.memory):
                after = known.host
            else:
                after = self._driver.read(memory).copy()
                self._require_untouched(name, contents, before.host, after)
                self._accepted[index, name, poison] = self._upload(after)
                changed |= contents.role in _OUTPUTS
            if contents.role in _OUTPUTS:
                outputs[name] = after[self._start(contents) :][: contents.nbytes]
        if not changed:
            return None

        digest = hashlib.sha256()
        for data in outputs.values():
            digest.update(data.data)
        if (side.id, digest.hexdigest()) in self._seen:
            return None
        self._seen.add((side.id, digest.hexdigest()))
        files = {
            name: str(self._driver.scratch / f"{side.id}-{digest.hexdigest()[:16]}-{n}")
            for n, name in enumerate(outputs)
        }
        for name, data in outputs.items():
            data.tofile(files[name])
        return Outputs(files=files, poison=poison)

    def _require_untouched(self, name: str, contents: Contents, before: Bytes, after: Bytes) -> None:
        start, end = self._start(contents), self._start(contents) + contents.nbytes
        if (past := np.flatnonzero(before[end:] != after[end:])).size:
            raise Failed(
                "wrong", f"it wrote past the end of {name}, at byte {contents.nbytes + past[0]} of {contents.nbytes}"
            )
        if (ahead := np.flatnonzero(before[:start] != after[:start])).size:
            raise Failed("wrong", f"it wrote before the start of {name}, at byte {ahead[0] - start}")
        if contents.role == "input":
            first = np.argmax(before != after) - start
            place = f"byte {first}"
            if texels := contents.texels:
                texel = np.unravel_index(first // np.dtype(texels.dtype).itemsize, texels.shape)
                place = f"[{', '.join(map(str, texel))}]"
            fix = "list it in the reference if that is meant"
            raise Failed("wrong", f"it changed its input {name}, at {place}; {fix}")

    def _restore(self, index: int, names: Iterable[str], copies: Sequence[Mapping[Slot, Memory]], poison: int) -> None:
        for name in names:
            if slot := self._slots[index].get(name):
                image = self._image(index, name, poison)
                for copy in copies:
                    self._driver.copy(copy[slot], image.memory)

    def _image(self, index: int, name: str, poison: int) -> Image:
        slot, contents = self._slots[index][name], self._sides[index].buffers[name]
        poison = POISONS[0] if contents.role == "input" else poison
        key = slot, contents, poison
        if key not in self._images:
            data, guard = np.empty(slot[1], np.uint8), _guard(name, poison)
            start, end = self._start(contents), self._start(contents) + contents.nbytes
            for edge in (np.arange(start), np.arange(end, data.size)):
                data[edge] = guard[edge % PAGE]
            if contents.file:
                with Path(self._sides[index].folder, contents.file).open("rb") as file:
                    file.readinto(data[start:end].data)
            else:
                data[start:end] = poison
            self._images[key] = self._upload(data)
        return self._images[key]

    def _upload(self, data: Bytes) -> Image:
        memory = self._driver.allocate(data.size)
        self._driver.write(memory, data)
        return Image(data, memory)

    def _start(self, contents: Contents) -> int:
        return contents.offset + (0 if contents.texels else self._front)  # an image starts where its memory does

    def _same_size(self, name: str) -> bool:
        return len({side.buffers[name].nbytes for side in self._sides if name in side.buffers}) == 1

    def _all_slots(self) -> set[Slot]:
        return {slot for slots in self._slots for slot in slots.values()}
