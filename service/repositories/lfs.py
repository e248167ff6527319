"""Git LFS: reading its pointer files, and fetching the objects that they stand for with `git lfs`."""

import os
import re
import shutil
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from kernwatch.service.errors import RepositoryError
from kernwatch.service.repositories.mirrors import Mirror

MAX_FILES = 10_000
KEPT_S = 30 * 86_400
POINTER_SIZES = range(126, 256)  # In bytes, up to one with an extension line.
_VERSION = "version https://git-lfs.github.com/spec/v1"
_POINTER = re.compile(rf"{re.escape(_VERSION)}\r?\noid sha256:([0-9a-f]{{64}})\r?\nsize (\d+)\s*".encode())


@dataclass(frozen=True, slots=True)
class LfsFile:
    mode: str
    path: str
    oid: str
    size: int
    mirror: Mirror
    """Of the repository or submodule that it is in."""

    @property
    def stored(self) -> Path:
        return self.mirror.path / "lfs/objects" / self.oid[:2] / self.oid[2:4] / self.oid


def is_pointer(text: bytes) -> bool:
    return text.startswith(_VERSION.encode())


def parse_pointer(text: bytes) -> tuple[str, int] | None:
    """The object's id and size. None if the pointer says more, as when an extension has changed the object."""
    found = _POINTER.fullmatch(text)
    return (found[1].decode(), int(found[2])) if found else None


def why_not_fetched(files: Sequence[LfsFile], max_bytes: int) -> str | None:
    size = sum(file.size for file in files)
    if len(files) > MAX_FILES:
        return f"There are over {MAX_FILES:,}. Set the project's `paths` to what the benchmarks need."
    if size > max_bytes:
        return (
            f"They have {size:,} bytes, and KERNWATCH_MAX_LFS_BYTES is {max_bytes:,}. "
            "Raise it, or set the project's `paths` to what the benchmarks need."
        )
    return None


def fetch(files: Sequence[LfsFile]) -> tuple[list[LfsFile], str]:
    """Gives those that could not be had, and why. git-lfs checks each object against its hash."""
    problems = []
    for mirror in dict.fromkeys(file.mirror for file in files):
        mirror.create()
        with mirror.exclusive("lfs"):
            if wanted := list(_absent(file for file in files if file.mirror == mirror)):
                _prune(mirror)
                try:
                    _download(mirror, wanted)
                except RepositoryError as error:
                    problems.append(str(error))
    return list(_absent(files)), " ".join(problems) or "Their objects have another size than their pointers say."


def _absent(files: Iterable[LfsFile]) -> Iterator[LfsFile]:
    """Marks the others as used."""
    for file in files:
        with suppress(FileNotFoundError):
            if file.stored.stat().st_size == file.size:
                os.utime(file.stored)
                continue
        yield file


def _prune(mirror: Mirror) -> None:
    for file in (mirror.path / "lfs").rglob("*"):
        if file.is_file() and file.stat().st_mtime < time.time() - KEPT_S:
            file.unlink()


def _download(mirror: Mirror, files: Sequence[LfsFile]) -> None:
    """For a scratch commit of these pointers alone. A real one's `.lfsconfig` could send the service to any address."""
    if not shutil.which("git-lfs"):
        raise RepositoryError("Install git-lfs on the service's host.")
    commit = "commit refs/heads/wanted\ncommitter kernwatch <> 0 +0000\ndata 0\n"
    for number, file in enumerate(files):
        pointer = f"{_VERSION}\noid sha256:{file.oid}\nsize {file.size}\n"
        commit += f"M 100644 inline {number}\ndata {len(pointer)}\n{pointer}"
    config = mirror.remote() | {"lfs.transfer.maxretries": "2"}  # Someone waits for the job to be accepted.
    scratch = replace(mirror, path=mirror.path / "lfs.git")
    shutil.rmtree(scratch.path, ignore_errors=True)  # Left by a crash.
    try:
        scratch.git("fast-import", "--quiet", stdin=commit.encode())
        # `lfs.storage` would also change where git-lfs looks for the objects of a repository on this host.
        (mirror.path / "lfs").mkdir(exist_ok=True)
        (scratch.path / "lfs").symlink_to(mirror.path / "lfs")
        scratch.git("lfs", "fetch", "origin", "wanted", config=config)
    finally:
        shutil.rmtree(scratch.path, ignore_errors=True)
