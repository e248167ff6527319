"""The folders in the build cache where a suite's two sides are built, run after run."""

import fcntl
import hashlib
import itertools
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_UNUSED_DAYS = 30
_MOST_KEPT = 16


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def own_folder(path: Path) -> Path:
    """Measured code can write to the cache, and a link that it left there must not lead a sandbox elsewhere."""
    if path.is_symlink():
        path.unlink()
    path.mkdir(exist_ok=True)
    os.utime(path)
    return path


@contextmanager
def kept_folder(cache: Path, identity: str) -> Iterator[Path]:
    """A build folder for this run alone. A concurrent run gets another folder instead of waiting."""
    parent = own_folder(cache.resolve() / "suites")
    key = hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:16]
    with ExitStack() as stack:
        for number in itertools.count():
            with suppress(BlockingIOError):
                stack.enter_context(_locked(folder := own_folder(parent / f"{key}-{number}")))
                break
        _prune(parent)
        yield folder


def _prune(parent: Path) -> None:
    with suppress(FileNotFoundError):  # another run is pruning too
        newest_first = sorted(parent.iterdir(), key=os.path.getmtime, reverse=True)
        for rank, folder in enumerate(newest_first):
            if rank >= _MOST_KEPT or folder.stat().st_mtime < time.time() - _UNUSED_DAYS * 86_400:
                with suppress(OSError), _locked(folder):
                    shutil.rmtree(folder)
