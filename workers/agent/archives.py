"""Unpacks a source archive without letting it reach outside its folder.

`tarfile`'s own filters are missing from the Python of Debian 12, and have let chains of links through.
"""

import os
import shutil
import tarfile
import zlib
from gzip import BadGzipFile
from itertools import dropwhile
from pathlib import Path, PurePosixPath

MAX_ARCHIVE_BYTES = 1 << 30
MAX_UNPACKED_BYTES = 4 << 30
MAX_ENTRIES = 200_000
MAX_DEPTH = 100


class BadArchive(Exception):
    pass


def extract(archive: Path, root: Path) -> list[str]:
    """Fills the new folder `root`. Returns the names of the links that were left out because they lead out of it."""
    root.mkdir()
    try:
        with tarfile.open(archive, "r:gz") as tar:
            links = _write_files(tar, root)
        # Links come last, so that nothing is ever written through one.
        for path, target in links.items():
            if _stays_inside(path, target):
                (root / path).symlink_to(target)
    except (tarfile.TarError, EOFError, zlib.error, BadGzipFile) as error:
        raise BadArchive(f"the source archive is damaged: {error}") from None
    except (FileExistsError, NotADirectoryError) as error:
        name = os.path.relpath(error.filename2 or error.filename, root)
        raise BadArchive(f"the source archive uses the name {name!r} twice") from None
    return [str(path) for path, target in links.items() if not _stays_inside(path, target)]


def _write_files(tar: tarfile.TarFile, root: Path) -> dict[PurePosixPath, PurePosixPath]:
    links, size = {}, 0
    for count, entry in enumerate(tar, start=1):
        size += entry.size
        if count > MAX_ENTRIES or size > MAX_UNPACKED_BYTES:
            raise BadArchive(
                f"the sources are over {MAX_ENTRIES:,} files or {MAX_UNPACKED_BYTES >> 30} GiB; "
                "narrow the project's paths"
            )
        path = PurePosixPath(entry.name)
        if path.is_absolute() or ".." in path.parts:
            raise BadArchive(f"{entry.name!r} in the source archive lies outside its folder")
        if len(path.parts) > MAX_DEPTH:
            raise BadArchive(f"the sources nest more than {MAX_DEPTH} folders deep; narrow the project's paths")
        (root / (path if entry.isdir() else path.parent)).mkdir(parents=True, exist_ok=True)
        if entry.issym():
            links[path] = PurePosixPath(entry.linkname)
        elif entry.isfile() and (content := tar.extractfile(entry)):
            with (root / path).open("xb") as file:
                shutil.copyfileobj(content, file)
            (root / path).chmod(0o755 if entry.mode & 0o100 else 0o644)
        elif not entry.isdir():
            raise BadArchive(f"{entry.name!r} in the source archive is not a file, a folder or a symbolic link")
    return links


def _stays_inside(link: PurePosixPath, target: PurePosixPath) -> bool:
    """A link may climb through its own parents, which are real folders, and from there only descend."""
    descent = list(dropwhile(lambda part: part == "..", target.parts))
    climb = len(target.parts) - len(descent)
    return not target.is_absolute() and ".." not in descent and climb < len(link.parts)
