"""A commit's files as a worker gets them: those under a project's paths, with its submodules' files in their places."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from kernwatch.service.errors import InvalidError, RepositoryError, TooLargeError
from kernwatch.service.repositories.addresses import allowed_address, submodule_address
from kernwatch.service.repositories.lfs import POINTER_SIZES, LfsFile, is_pointer, parse_pointer
from kernwatch.service.repositories.mirrors import Mirror

MAX_SUBMODULES = 200
_SUBMODULE_MODE = "160000"


class Entry(NamedTuple):
    mode: str
    sha: str
    size: int
    path: str


@dataclass
class Tree:
    files: list[Entry] = field(default_factory=list)
    lfs_files: list[LfsFile] = field(default_factory=list)
    """Not among `files`, and not fetched yet."""
    submodules: dict[str, Mirror] = field(default_factory=dict)
    """By path, the mirrors that hold their files."""
    left_out: list[str] = field(default_factory=list)
    """A sentence on each thing that workers do not get."""


def read_tree(mirror: Mirror, commit: str, paths: Sequence[str], submodules_from: Sequence[str]) -> Tree:
    """Fetches the commits of submodules that are not here yet."""
    tree = Tree()
    pending = [("", mirror, commit)]
    for prefix, holder, sha in pending:
        urls = _submodule_urls(holder, sha)
        entries = list(_entries(holder, sha, _below(prefix, paths), list(urls)))
        in_lfs = _lfs_pointers(holder, entries)
        for entry in entries:
            path = prefix + entry.path
            if pointer := in_lfs.get(entry.sha):
                tree.lfs_files.append(LfsFile(entry.mode, path, *pointer, holder))
            elif entry.sha in in_lfs:
                tree.left_out.append(f"The file {path!r}: its pointer into Git LFS is damaged, or uses an extension.")
            elif entry.mode != _SUBMODULE_MODE:
                tree.files.append(entry._replace(path=path))
            elif entry.path not in urls:
                tree.left_out.append(f"The submodule {path!r}: .gitmodules has no url for it, or says not to update.")
            elif address := allowed_address(
                url := submodule_address(holder.address, urls[entry.path]), submodules_from
            ):
                if len(tree.submodules) == MAX_SUBMODULES:
                    raise TooLargeError(f"Commit {commit[:10]} has over {MAX_SUBMODULES} submodules. Set `paths`.")
                tree.submodules[path] = _fetched(mirror.submodule(address), entry.sha, path)
                pending.append((f"{path}/", tree.submodules[path], entry.sha))
            else:
                tree.left_out.append(f"The submodule {path!r}: add {url!r} to the project's `submodules_from`.")
    return tree


def is_within(path: str, folder: str) -> bool:
    return folder == "." or f"{path}/".startswith(f"{folder}/")


def _below(prefix: str, paths: Sequence[str]) -> list[str]:
    """The paths as the submodule at `prefix` sees them."""
    if not paths or any(is_within(prefix, path) for path in paths):
        return ["."]
    return [path.removeprefix(prefix) for path in paths if path.startswith(prefix)]


def _entries(mirror: Mirror, commit: str, paths: list[str], submodules: list[str]) -> Iterator[Entry]:
    # Git lists nothing for a path inside a submodule, so that is asked for too.
    holding = [folder for folder in submodules if any(path.startswith(f"{folder}/") for path in paths)]
    for line in os.fsdecode(mirror.git("ls-tree", "-r", "-l", "-z", commit, "--", *paths, *holding)).split("\0")[:-1]:
        facts, _, path = line.partition("\t")
        mode, _, sha, size = facts.split()
        if not holding or any(is_within(path, each) for each in paths) or (mode == _SUBMODULE_MODE and path in holding):
            yield Entry(mode, sha, int(size) if size.isdigit() else 0, path)


def _submodule_urls(mirror: Mirror, commit: str) -> dict[str, str]:
    """By path, of those that `git submodule update` would fetch."""
    listing = b""
    with suppress(RepositoryError):  # Most commits have no such file.
        listing = mirror.git("config", "--no-includes", "--blob", f"{commit}:.gitmodules", "--list", "-z")
    settings = dict(item.split("\n", 1) for item in os.fsdecode(listing).split("\0") if "\n" in item)
    paths = {key.removesuffix("path"): value for key, value in settings.items() if key.endswith(".path")}
    return {
        path: settings[f"{section}url"]
        for section, path in paths.items()
        if f"{section}url" in settings and settings.get(f"{section}update") != "none"
    }


def _lfs_pointers(mirror: Mirror, entries: list[Entry]) -> dict[str, tuple[str, int] | None]:
    """A benchmark that read one as its data would measure something else without a word."""
    likely = [entry for entry in entries if entry.size in POINTER_SIZES]
    return {entry.sha: parse_pointer(text) for entry, text in read_blobs(mirror, likely) if is_pointer(text)}


def read_blobs(mirror: Mirror, entries: Sequence[Entry]) -> Iterator[tuple[Entry, bytes]]:
    """The contents of these files, from one git command."""
    if entries:
        output = mirror.git("cat-file", "--batch=", stdin="\n".join(entry.sha for entry in entries).encode())
        start = 1  # Each blob lies between two newlines.
        for entry in entries:
            yield entry, output[start : start + entry.size]
            start += entry.size + 2


def _fetched(mirror: Mirror, commit: str, path: str) -> Mirror:
    try:
        mirror.fetch_commit(commit)
    except (InvalidError, RepositoryError) as error:
        raise type(error)(f"Cannot fetch commit {commit[:10]} of the submodule {path!r}. {error}") from None
    return mirror
