"""The cache on disk. Whatever is missing, damaged or cannot be written there costs a build and nothing more.

A key's folder has two files for each footprint: the footprint, and an archive of what was built. Digests name both.
"""

import dataclasses
import hashlib
import json
import os
import shutil
import tarfile
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from kernwatch.workers.children.runner.cache.footprint import Footprint, digest

_KEY = "[0-9a-f]" * 32  # others keep their own folders beside these
_UNUSED_DAYS = 30
_MAX_BYTES = 8 << 30
_MAX_ENTRY_BYTES = 2 << 30
_MAX_TRIED = 32  # of one key's footprints, the most recently used


def _last_used(path: Path) -> float:
    with suppress(OSError):
        return path.stat().st_mtime
    return 0


class Store:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def fetch(self, key: str, root: str, target: Path) -> str | None:
        """Unpacks a build whose footprint holds for this checkout, and gives the text that was kept with it."""
        records = []
        with suppress(OSError):
            records = sorted((self._folder / key).glob("*.json"), key=_last_used, reverse=True)
        for record in records[:_MAX_TRIED]:
            with suppress(OSError, tarfile.TarError):
                data = record.read_bytes()
                if hashlib.sha256(data).hexdigest() != record.stem:
                    continue
                fields, archive_digest, text = json.loads(data)
                archive = record.with_name(f"{archive_digest}.tar")
                if Footprint(**fields).holds(root) and digest(archive) == archive_digest:
                    _unpack(archive, target)
                    with suppress(OSError):
                        record.touch()
                        archive.touch()
                    return str(text)
        return None

    def wanted_before(self, key: str) -> bool:
        """Whether this was asked of the key before."""
        mark = self._folder / key / "wanted"
        if not (before := mark.exists()):
            with suppress(OSError):
                mark.parent.mkdir(parents=True, exist_ok=True)
                mark.touch()
        return before

    def keep(self, key: str, footprint: Footprint, source: Path, names: Iterable[str], text: str) -> None:
        names = sorted(names)
        with suppress(OSError):
            if sum((source / name).lstat().st_size for name in names) > _MAX_ENTRY_BYTES:
                return
            entry = self._folder / key
            entry.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=entry) as staging:
                archive, record = Path(staging, "archive"), Path(staging, "record")
                with tarfile.open(archive, "w") as packed:
                    for name in names:
                        packed.add(source / name, name, recursive=False)
                archive_digest = digest(archive)
                record.write_text(json.dumps([dataclasses.asdict(footprint), archive_digest, text]))
                archive.replace(entry / f"{archive_digest}.tar")
                record.replace(entry / f"{digest(record)}.json")

    def prune(self) -> None:
        """The least recently used go first."""
        oldest, total = time.time() - _UNUSED_DAYS * 86_400, 0
        with suppress(OSError):
            for path in sorted(self._folder.glob(f"{_KEY}/*"), key=_last_used, reverse=True):
                with suppress(OSError):
                    total += path.stat().st_size
                    if total > _MAX_BYTES or _last_used(path) < oldest:
                        shutil.rmtree(path) if path.is_dir() else path.unlink()
                        path.parent.rmdir()


def _unpack(archive: Path, target: Path) -> None:
    with tarfile.open(archive) as packed:
        packed.extraction_filter = lambda member, path: member  # a build's own links and modes are kept as they were
        members = [member for member in packed if not os.path.lexists(target / member.name)]
        try:
            packed.extractall(target, members)
        except OSError:
            for member in members:  # make would take half a file for a finished one
                with suppress(OSError):
                    (target / member.name).unlink()
            raise
