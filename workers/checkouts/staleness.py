"""Whether building on top of an earlier build gives what a clean build would.

A build tool can be trusted only as far as it knows the dependencies. A Makefile that names no headers, or whose flags
changed, reports success and leaves the old program. So each changed file that a build has read must be accounted for
beforehand, and the build must afterwards show that it acted on it.
"""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from pathlib import Path

_UNITS = (".c", ".cc", ".cpp", ".cxx", ".cu", ".hip", ".m", ".mm", ".s", ".S")
_NINJA_LIST = ".ninja_deps"
_INCLUDE = re.compile(rb'include\s*["<]([^">\n]*)[">]')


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


def _includers(root: Path, read: Set[str]) -> dict[str, set[str]]:
    """By the last part of a file's name, the files that include one so named."""
    found = defaultdict(set)
    for name in (name for name in read if (root / name).is_file()):
        for included in _INCLUDE.findall((root / name).read_bytes()):
            found[Path(os.fsdecode(included)).name].add(name)
    return found


def _users(name: str, includers: Mapping[str, Set[str]]) -> set[str]:
    """The files that include it, directly or not."""
    found, waiting = set[str](), [name]
    while waiting:
        new = includers.get(Path(waiting.pop()).name, set()) - found
        found |= new
        waiting += new
    return found


def proof_needed(
    root: Path, added: Set[str], removed: Set[str], edited: Set[str], read: Set[str], dependency_lists: Set[str]
) -> Proof | None:
    """None where only a clean build will do. `read` has the files that builds in `root` have opened so far."""
    kinds = {Path(name).suffix for name in read}
    # A new file can match a wildcard, or hide a header of the same name.
    if removed & read or any(Path(name).suffix in kinds for name in added):
        return None
    proof = Proof(root, linking=bool(edited & read))
    if not proof.linking:
        return proof
    listings, includers = _contents(root, dependency_lists), _includers(root, read)
    of_make = {one: text for one, text in listings.items() if one.endswith(".d")}
    of_ninja = b"".join(text for one, text in listings.items() if one.endswith(_NINJA_LIST))
    users = set[str]()
    for name in edited & read:
        last = os.fsencode(Path(name).name)
        by_make = {one for one, text in of_make.items() if last in text and _names(text, name)}
        if by_make or os.fsencode(name) in of_ninja:
            proof.writing |= by_make
            users |= _users(name, includers)
        elif name.endswith(_UNITS) and not _users(name, includers):
            proof.reading.add(name)
        else:
            return None
    # One rule may write such lists while another, such as nvcc's, does not.
    suffixes = tuple(map(os.fsencode, _UNITS))
    listed = b" ".join({path for text in of_make.values() for path in text.split() if path.endswith(suffixes)})
    units = (name for name in users if name.endswith(_UNITS))
    return proof if all(os.fsencode(name) in of_ninja or _names(listed, name) for name in units) else None
