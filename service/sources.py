"""A commit's files under a project's paths: what benchmarks they hold, their digest, and their archive."""

import hashlib
import os
import tarfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from uuid import uuid4

from kernwatch.reports.models import Model
from kernwatch.service.context import Service
from kernwatch.service.errors import TooLargeError
from kernwatch.service.mirrors import Mirror
from kernwatch.workers.protocol import Source
from kernwatch.workers.task import BENCH_FILE, Folders, find_benchmarks

MAX_FILES = 100_000
MAX_BENCHMARKS = 1000
ARCHIVE_KEPT_S = 24 * 3600
ARCHIVE_BYTES_KEPT = 4 * 2**30


class JobSources(Model):
    paths: tuple[str, ...]
    head: Source
    base: Source | None
    benchmarks: list[Folders]


@dataclass(frozen=True)
class _Tree:
    digest: str
    files: int
    size: int
    bench_files: tuple[str, ...]
    paths: tuple[str, ...]
    """Those asked for that this commit has."""


@lru_cache(maxsize=1024)
def _read_tree(mirror: Mirror, commit: str, paths: tuple[str, ...]) -> _Tree:
    listing = mirror.git("ls-tree", "-r", "-l", "-z", commit, "--", *paths)
    entries = [line.split("\t", 1) for line in listing.decode(errors="replace").split("\0")[:-1]]
    names = [name for _, name in entries]
    return _Tree(
        digest=hashlib.sha256(listing).hexdigest(),
        files=len(names),
        size=sum(int(size) for facts, _ in entries if (size := facts.split()[3]).isdigit()),
        bench_files=tuple(name for name in names if name.endswith(BENCH_FILE)),
        paths=tuple(path for path in paths if any(path == "." or f"{name}/".startswith(f"{path}/") for name in names)),
    )


def describe_sources(service: Service, mirror: Mirror, paths: Sequence[str], commits: Sequence[str]) -> JobSources:
    """`commits` is head's full hash, then base's if there is one."""
    trees = [_read_tree(mirror, commit, tuple(paths)) for commit in commits]
    limit = service.settings.max_source_bytes
    for commit, tree in zip(commits, trees, strict=True):
        if tree.size > limit or tree.files > MAX_FILES:
            raise TooLargeError(
                f"Commit {commit[:10]} has {tree.files:,} files of {tree.size:,} bytes, and workers take at most "
                f"{MAX_FILES:,} files of {limit:,} bytes. Set the project's `paths` to what the benchmarks need."
            )
        if len(tree.bench_files) > MAX_BENCHMARKS:
            raise TooLargeError(
                f"Commit {commit[:10]} has {len(tree.bench_files):,} benchmarks, and a job takes at most "
                f"{MAX_BENCHMARKS:,}. Divide them among projects with different `paths`."
            )
    head, *base = (Source(commit=commit, digest=tree.digest) for commit, tree in zip(commits, trees, strict=True))
    benchmarks = find_benchmarks(*(tree.bench_files for tree in trees))
    return JobSources(paths=tuple(paths), head=head, base=next(iter(base), None), benchmarks=benchmarks)


def archive(service: Service, mirror: Mirror, paths: tuple[str, ...], source: Source) -> Path:
    """A gzipped tar file, made once for each digest."""
    file = service.settings.data_dir.resolve() / "archives" / f"{source.digest}.tar.gz"
    with suppress(FileNotFoundError):
        os.utime(file)
        return file
    # Another replica may have taken the job, so this mirror may not have the commit yet.
    tree = _read_tree(mirror, mirror.resolve(source.commit), paths)
    # A whole fleet asks for a new job's archive at the same moment.
    with mirror.exclusive("archive"):
        if file.exists():
            return file
        file.parent.mkdir(exist_ok=True)
        _prune_archives(file.parent)
        partial = file.with_name(f"{uuid4().hex}.partial")
        try:
            if tree.files:
                mirror.git("archive", "--format=tar.gz", f"--output={partial}", source.commit, "--", *tree.paths)
            else:
                tarfile.open(partial, "w:gz").close()
            return partial.replace(file)
        finally:
            partial.unlink(missing_ok=True)


def _prune_archives(folder: Path) -> None:
    kept = 0
    with suppress(FileNotFoundError):  # Another project is pruning too.
        for file in sorted(folder.iterdir(), key=os.path.getmtime, reverse=True):
            facts = file.stat()
            kept += facts.st_size
            if kept > ARCHIVE_BYTES_KEPT or facts.st_mtime < time.time() - ARCHIVE_KEPT_S:
                file.unlink()
