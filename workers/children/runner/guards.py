"""What an allocation holds before a launch, and which of it the launch must leave alone."""

import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kernwatch.workers.backends.host import same_bytes
from kernwatch.workers.backends.interface import PAGE, Bytes
from kernwatch.workers.wire.channel import Failed
from kernwatch.workers.wire.messages import Contents


@dataclass(frozen=True)
class Starting:
    """A guard, then a file's bytes or poison from `start`, then a guard up to `size`."""

    name: str
    contents: Contents
    folder: Path
    start: int
    size: int
    poison: int

    @property
    def end(self) -> int:
        return self.start + self.contents.nbytes

    def whole(self) -> Bytes:
        data = np.empty(self.size, np.uint8)
        data[: self.start], data[self.end :] = self._guard(0, self.start), self._guard(self.end, self.size)
        data[self.start : self.end] = self._file() if self.contents.file else self.poison
        return data

    def require_untouched(self, after: Bytes) -> None:
        name, nbytes = self.name, self.contents.nbytes
        if (past := np.flatnonzero(after[self.end : self.size] != self._guard(self.end, self.size))).size:
            raise Failed("wrong", f"it wrote past the end of {name}, at byte {nbytes + past[0]} of {nbytes}")
        if (ahead := np.flatnonzero(after[: self.start] != self._guard(0, self.start))).size:
            raise Failed("wrong", f"it wrote before the start of {name}, at byte {ahead[0] - self.start}")
        if self.contents.role == "input" and not same_bytes(before := self._file(), after[self.start : self.end]):
            first = np.argmax(before != after[self.start : self.end])
            place = f"byte {first}"
            if texels := self.contents.texels:
                texel = np.unravel_index(first // np.dtype(texels.dtype).itemsize, texels.shape)
                place = f"[{', '.join(map(str, texel))}]"
            fix = "list it in the reference if that is meant"
            raise Failed("wrong", f"it changed its input {name}, at {place}; {fix}")

    def _file(self) -> Bytes:
        return np.memmap(self.folder / str(self.contents.file), np.uint8, "r", shape=self.contents.nbytes)

    def _guard(self, start: int, end: int) -> Bytes:
        """Random ordinary floats, different for each buffer, so that a stray `y[n] = x[n]` or `+=` changes them."""
        rng = np.random.default_rng([zlib.crc32(self.name.encode()), self.poison])
        return np.resize(np.roll((1 + rng.random(PAGE // 4, np.float32)).view(np.uint8), -start), end - start)
