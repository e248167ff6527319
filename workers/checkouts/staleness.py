"""Whether building on top of an earlier build gives what a clean build would.

A build tool can be trusted only as far as it knows the dependencies. A Makefile that names no headers, or whose flags
changed, reports success and leaves the old program. So each changed file that a build has read must be accounted for
beforehand, and the build must afterwards show that it acted on it.
"""

import os
import re
from collections.abc import Set
from dataclasses import dataclass, field
from pathlib import Path

_UNITS = (".c", ".cc", ".cpp", ".cxx", ".cu", ".hip", ".m", ".mm", ".s", ".S")
_NINJA_LIST = ".ninja_deps"


def is_compiled(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(8).startswith((b"\x7fELF", b"!<arch>\n"))


def lists_dependencies(name: str) -> bool:
    """Whether it is a dependency file. Compilers write those, so they are complete."""
    return name.endswith((".d", _NINJA_LIST))


@dataclass
class Proof:
    """What an incremental build must read, write and link, to show that it picked up the changes."""

    root: Path
    reading: set[str] = field(default_factory=set)
    writing: set[str] = field(default_factory=set)
    linking: bool = False

    def given_by(self, read: Set[str], written: Set[str], program: Path | None) -> bool:
        return self.reading <= read and self.writing <= written and (not self.linking or self._linked(written, program))

    def _linked(self, written: Set[str], program: Path | None) -> bool:
        """Whether the program was linked again. A Makefile can rebuild an object file and not relink."""
        paths = [self.root / name for name in written]
        if program in paths or any(".so" in path.suffixes for path in paths):
            return True
        return not (program and is_compiled(program)) and any(os.access(p, os.X_OK) and is_compiled(p) for p in paths)


def _contents(root: Path, names: Set[str]) -> dict[str, bytes]:
    return {name: (root / name).read_bytes() for name in names if (root / name).is_file()}


def _names(listing: bytes, name: str) -> bool:
    """Whether a dependency file lists `name`.

    Its paths are relative to an unknown folder, so their ends are matched.
    """
    last = re.escape(os.fsencode(Path(name).name))
    paths = (os.path.normpath(os.fsdecode(path)) for path in re.findall(rb"(?<!\S)(?:\S*/)?%s(?!\S)" % last, listing))
    tails = (f"/{path}".rpartition("/..")[2] for path in paths)
    return any(tail.endswith(f"/{name}") or f"/{name}".endswith(tail) for tail in tails)


def _is_included(root: Path, name: str, read: Set[str]) -> bool:
    line = re.compile(rb'include\s*["<][^">\n]*%s[">]' % re.escape(os.fsencode(Path(name).name)))
    return any(line.search((root / other).read_bytes()) for other in read if (root / other).is_file())


def proof_needed(
    root: Path, added: Set[str], removed: Set[str], edited: Set[str], read: Set[str], dependency_lists: Set[str]
) -> Proof | None:
    """None where only a clean build will do. `read` has the files that builds in `root` have opened so far."""
    kinds = {Path(name).suffix for name in read}
    # A new file can match a wildcard, or hide a header of the same name.
    if removed & read or any(Path(name).suffix in kinds for name in added):
        return None
    proof = Proof(root, linking=bool(edited & read))
    listings = _contents(root, dependency_lists) if proof.linking else {}
    for name in edited & read:
        encoded, last = os.fsencode(name), os.fsencode(Path(name).name)
        by_make = {one for one, text in listings.items() if one.endswith(".d") and last in text and _names(text, name)}
        by_ninja = any(encoded in text for one, text in listings.items() if one.endswith(_NINJA_LIST))
        if by_make or by_ninja:
            proof.writing |= by_make
        elif name.endswith(_UNITS) and not _is_included(root, name, read):
            proof.reading.add(name)
        else:
            return None
    return proof
