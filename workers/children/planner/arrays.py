"""A problem's arrays by name. They are kept in files, so that a planner's memory is free while kernels run."""

import hashlib
import mmap
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from kernwatch.kernels._kernel import Array


def usable(what: str, name: str, value: object) -> Array:
    array = value if isinstance(value, np.ma.MaskedArray) else np.asarray(value)
    if array.dtype.hasobject or array.dtype.kind in "SU" or not array.dtype.isnative or array.size == 0:
        raise TypeError(f"{what} gave {name!r} as {array.size} elements of {array.dtype}, which no kernel can use")
    return array


def named(what: str, given: object) -> dict[str, Array]:
    if not isinstance(given, Mapping):
        raise TypeError(f"{what} must return a dict of arrays by name, not {type(given).__name__}")
    return {name: usable(what, name, value) for name, value in given.items()}


def raw_bytes(array: Array) -> Array:
    return np.ascontiguousarray(np.ma.getdata(array)).reshape(-1).view(np.uint8)


def digest(array: Array) -> str:
    hashed = hashlib.sha256(raw_bytes(array).data)
    if isinstance(array, np.ma.MaskedArray):
        hashed.update(np.ma.getmaskarray(array).tobytes())
    return hashed.hexdigest()[:32]


def store(array: Array, folder: Path) -> Path:
    """Under its digest, and whole or not at all. The other commit's planner has usually stored the same."""
    path = folder / digest(array)
    for twin in folder.parents[1].glob(f"*/{folder.name}/{path.name}"):
        with suppress(OSError):
            os.link(twin, path)
    if not path.exists():
        with (folder / "partial").open("wb") as file:
            file.write(raw_bytes(array).data)
        (folder / "partial").replace(path)
    return path


def mapped(path: Path) -> Array:
    """A private copy of a file's bytes, which takes memory only where it is written."""
    with path.open("rb") as file:
        return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY), np.uint8)


class Arrays(Mapping[str, Array]):
    """Each look-up gives a copy, which users' code may change. Without a folder they are kept in memory."""

    def __init__(self, arrays: Mapping[str, Array], folder: Path | None) -> None:
        self.layouts = {name: (array.dtype, array.shape) for name, array in arrays.items()}
        self.nbytes = sum(array.nbytes for array in arrays.values())
        self._masks = {name: np.ma.getmaskarray(a) for name, a in arrays.items() if isinstance(a, np.ma.MaskedArray)}
        self._kept = {name: store(a, folder) if folder else raw_bytes(a).copy() for name, a in arrays.items()}
        self.digests = {
            name: kept.name if isinstance(kept, Path) else digest(arrays[name]) for name, kept in self._kept.items()
        }

    def __getitem__(self, name: str) -> Array:
        kept, (dtype, shape) = self._kept[name], self.layouts[name]
        array = (mapped(kept) if isinstance(kept, Path) else kept.copy()).view(dtype).reshape(shape)
        return np.ma.MaskedArray(array, self._masks[name].copy()) if name in self._masks else array

    def __contains__(self, name: object) -> bool:
        return name in self.layouts

    def __iter__(self) -> Iterator[str]:
        return iter(self.layouts)

    def __len__(self) -> int:
        return len(self.layouts)

    @property
    def fingerprint(self) -> str:
        """Histories keep it, so it must stay the same for the same arrays."""
        described = [
            (name, str(self.layouts[name][0]), self.layouts[name][1], self.digests[name]) for name in sorted(self)
        ]
        return hashlib.sha256(str(described).encode()).hexdigest()[:32]
