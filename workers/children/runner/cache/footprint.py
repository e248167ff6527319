"""A build's footprint: the paths that it read and wrote, in a form that can be checked against another checkout."""

import hashlib
import mmap
import os
import stat
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from kernwatch.workers.children.runner.cache.trace import Trace, Unknown, Use

ABSENT, FOLDER, _CLOSED = "absent", "folder", "closed"

_NOT_FILES = ("/dev/", "/proc/", "/sys/")
_WRITES = ("made", "linked", "changed", "appended")
_MAX_LINKS = 40  # as Linux has it
_SECOND_NS = 10**9


def digest(path: str | Path) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def state(path: str) -> str:
    """A fingerprint of a path, which changes if the file does.

    A relative path is in the checkout, whose files are written anew each time, so it is fingerprinted by its contents.
    Any other is fingerprinted by inode, size and times. No program can set ctime back.
    """
    try:
        found = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return ABSENT
    except PermissionError:
        return _CLOSED
    if stat.S_ISDIR(found.st_mode):
        return FOLDER
    if stat.S_ISLNK(found.st_mode):
        return f"link {Path(path).readlink()}"
    if path.startswith("/") or not stat.S_ISREG(found.st_mode):
        return f"{found.st_ino} {found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"
    return f"{digest(path)} {found.st_mode & stat.S_IXUSR}"


def _listing(folder: str, left_out: Collection[str]) -> str:
    names = sorted(path.name for path in Path(folder).iterdir() if str(path) not in left_out)
    return hashlib.sha256(ascii(names).encode()).hexdigest()


@dataclass(frozen=True)
class Footprint:
    """Relative paths start at the checkout's root, which must be the current directory."""

    inputs: dict[str, str]
    listings: dict[str, str]
    outputs: dict[str, str]
    """In the checkout."""
    root: str | None
    """Set if the build depends on the checkout's location, so that it is valid only there."""

    def holds(self, root: str) -> bool:
        """Whether the build would do the same here and now. Its outputs never replace a file that differs."""
        return (
            self.root in (None, root)
            and all(state(path) == was for path, was in self.inputs.items())
            and all(_listing(path, self.outputs) == was for path, was in self.listings.items())
            and all(state(path) in (ABSENT, made) for path, made in self.outputs.items())
        )


def mentions(paths: Iterable[str | Path], root: str) -> bool:
    """Whether a file contains the checkout's path. In another checkout it would load the wrong commit's files."""
    for path in map(Path, paths):
        if path.is_symlink():
            if root in str(path.readlink()):
                return True
        elif path.is_file() and path.stat().st_size:
            with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
                if data.find(os.fsencode(root)) >= 0:
                    return True
    return False


class _Paths:
    """Gives each file one name, and notes the links on the way to it, since those can change too."""

    def __init__(self, root: str) -> None:
        self._root = root
        self.links: set[str] = set()
        self.left_root = False
        self.real = cache(self._real)

    def _real(self, path: str, depth: int = 0) -> str:
        parent, _, name = path.rpartition("/")
        parent = self.real(parent, depth) if parent else ""
        if name == "..":
            self.left_root |= parent == self._root
            return parent.rpartition("/")[0]
        path = parent if name in ("", ".") else f"{parent}/{name}"
        if path.startswith(_NOT_FILES) or depth > _MAX_LINKS or not os.path.islink(path):  # noqa: PTH114
            return path
        self.links.add(path)
        return self.real(str(Path(parent or "/", Path(path).readlink())), depth + 1)

    def written(self, path: str) -> str:
        """Making or removing a link leaves its target alone."""
        parent, _, name = path.rstrip("/").rpartition("/")
        return self.real(path) if name in (".", "..") else f"{self.real(parent)}/{name}"


def _require_older(path: str, began_ns: int) -> None:
    changed = os.lstat(path).st_ctime_ns
    if changed + (0 if changed % _SECOND_NS else 2 * _SECOND_NS) >= began_ns:  # some file systems count in seconds
        raise Unknown(f"{path} changed while it was being built")


def footprint(trace: Trace, root: str, private: Sequence[str]) -> Footprint:
    """Raises `Unknown` rather than give one that may be wrong. `private` folders belong to this task alone."""
    if trace.uses is None:
        raise Unknown("it could not be watched")
    paths = _Paths(root)
    uses: dict[str, list[Use]] = {}
    for given, use in trace.uses:
        uses.setdefault(paths.written(given) if use in _WRITES else paths.real(given) or "/", []).append(use)
    for link in paths.links:
        uses.setdefault(link, ["found"])

    def name(path: str) -> str | None:
        if f"{path}/".startswith(f"{root}/"):
            return path[len(root) + 1 :] or "."
        if f"{path}/".startswith((*_NOT_FILES, *(f"{folder}/" for folder in private))):
            return None
        return None if root.startswith(f"{path}/") and "listed" not in uses[path] else path

    named = {short: how for path, how in uses.items() if (short := name(path))}
    inputs, outputs, written = _sort_writes(named)
    listings, below_written = {}, tuple(f"{path}/" for path in written)
    for path, how in named.items():
        if path in written or path.startswith(below_written):
            continue
        inputs[path] = now = state(path)
        if any((use == "missed") != (now == ABSENT) for use in how):
            raise Unknown(f"{path} came or went while it was being built")
        if now not in (ABSENT, FOLDER, _CLOSED):
            _require_older(path, trace.began_ns)
        if "listed" in how:
            listings[path] = _listing(path, outputs)
            if not any(Path(one).parent == Path(path) for one in written):
                _require_older(path, trace.began_ns)
    ordered = dict(sorted(inputs.items(), key=lambda item: item[0].startswith("/")))  # likelier to differ first
    return Footprint(ordered, listings, outputs, root if paths.left_root or mentions(outputs, root) else None)


def _sort_writes(named: dict[str, list[Use]]) -> tuple[dict[str, str], dict[str, str], set[str]]:
    """The written paths that must stay as the build left them, its outputs in the checkout, and all that it wrote."""
    inputs, outputs = {}, {}
    written = {path for path, how in named.items() if not set(how).isdisjoint(_WRITES)}
    for path in sorted(written):
        how, outside = named[path], path.startswith("/")
        if outside and set(how) <= {"appended", "missed"}:  # a log
            continue
        if state(path).startswith("link") and "linked" not in how:
            raise Unknown(f"it may have written through the link {path}")
        if how[0] not in ("made", "linked", "missed") and written.isdisjoint(map(str, Path(path).parents)):
            raise Unknown(f"it changed {path}, whose earlier contents are gone")
        for one in (path, *map(str, Path(path).rglob("*") if state(path) == FOLDER else ())):
            if (now := state(one)) != ABSENT and not outside:
                outputs[one] = now
            elif now != ABSENT or how[0] == "missed":
                inputs[one] = now
    return inputs, outputs, written
