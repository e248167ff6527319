"""What PoCL needs beyond OpenCL: its machine code is in a cache folder, and stays loaded under its build's name."""

import os
import random
import re
import shutil
from pathlib import Path

from kernwatch.workers.wire.messages import Recipe

_HEADER = re.compile(rb"(?s)poclbin.{1,40}?([A-P]{2}/[A-P]{30,})")


def _build_name(binary: bytes) -> bytes | None:
    found = _HEADER.match(binary)
    return found[1] if found else None


def _cache_folder(name: bytes) -> Path:
    return Path(os.environ["POCL_CACHE_DIR"], name.decode())


def keep_machine_code(binary: bytes, recipe: Recipe, folder: Path) -> Path | None:
    """PoCL compiles for a group size at its first launch. None for another driver's binary."""
    if (name := _build_name(binary)) is None:
        return None
    compiled, sizes = _cache_folder(name), "-".join(map(str, [*(recipe.group_size or ()), 1, 1][:3]))
    pattern = f"{recipe.entry}/{sizes if recipe.group_size else '[1-9]*'}-*/*.so"  # 0-0-0 is for any size
    if (launched := next(compiled.glob(pattern), None)) is None:
        return None
    kept = folder / "pocl" / launched.relative_to(compiled)
    kept.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copyfile(launched, kept)


def machine_code(folder: Path) -> list[Path]:
    return sorted(folder.glob("pocl/*/*/*.so"))


class Loads:
    """Renames each load of a binary, because PoCL reuses loaded code that has the same name."""

    def __init__(self) -> None:
        self._folders: dict[Path, list[Path]] = {}

    def renamed(self, binary: bytes, folder: Path) -> bytes:
        """The binary under a new name, whose cache folder is ready. Any other binary comes back as it is."""
        if (old := _build_name(binary)) is None or not machine_code(folder):
            return binary
        new = old[:3] + bytes(random.choices(b"ABCDEFGHIJKLMNOP", k=len(old) - 3))
        # From the last load, which has whatever PoCL compiled for this grid since the artifact was made.
        earlier = self._folders.setdefault(folder, [])
        shutil.copytree(earlier[-1] if earlier else folder / "pocl", _cache_folder(new), copy_function=shutil.copyfile)
        earlier.append(_cache_folder(new))
        if len(earlier) > 2:  # both sides may be using this artifact
            shutil.rmtree(earlier.pop(0))
        return binary.replace(old, new, 1)
