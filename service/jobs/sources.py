"""What workers are sent of a commit: the benchmarks in its files, their digest, and their archive."""

import hashlib
import os
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from kernwatch.reports.models import Model, clip
from kernwatch.reports.outcome import NO_ANCESTOR
from kernwatch.service.context import Service
from kernwatch.service.errors import InvalidError, RepositoryError, TooLargeError
from kernwatch.service.jobs.compatibility import newer_source
from kernwatch.service.repositories import lfs
from kernwatch.service.repositories.addresses import redact
from kernwatch.service.repositories.mirrors import Mirror
from kernwatch.service.repositories.passwords import submodule_addresses
from kernwatch.service.repositories.trees import Entry, Tree, is_within, read_tree
from kernwatch.service.store.tables import Project
from kernwatch.workers.protocol import Source
from kernwatch.workers.task import BENCH_FILE, Folders, Options, find_benchmarks, select_benchmarks

MAX_FILES = 100_000
MAX_BENCHMARKS = 1000
ARCHIVE_KEPT_S = 24 * 3600
ARCHIVE_BYTES_KEPT = 4 * 2**30


class JobSources(Model):
    """With the project's settings as they were when the job was submitted."""

    paths: tuple[str, ...]
    submodules_from: tuple[str, ...]
    """Without passwords."""
    head: Source
    base: Source | None
    benchmarks: list[Folders]
    novelty: str | None = None
    """Something in either commit that a worker of the first protocol does not know."""
    notes: list[str] = []
    """For the job's report."""
    lfs_lacking: dict[str, list[str]] = {}
    """For each commit that is sent with its LFS files, the objects that could not be fetched."""


@dataclass(frozen=True)
class _Summary:
    source: Source
    files: int
    size: int
    bench_files: tuple[str, ...]
    novelty: str | None
    lfs_files: tuple[lfs.LfsFile, ...]
    """At most one more than can be fetched."""


def _listing(tree: Tree) -> bytes:
    """As `git update-index` reads it."""
    return os.fsencode("".join(f"{file.mode} {file.sha}\t{file.path}\0" for file in tree.files))


def _digest_with(digest: str, lfs_files: Sequence[lfs.LfsFile]) -> str:
    listing = "".join(f"{file.mode} {file.oid}\t{file.path}\0" for file in lfs_files)
    return hashlib.sha256(os.fsencode(digest + listing)).hexdigest() if lfs_files else digest


@lru_cache(maxsize=1024)
def _summarise(mirror: Mirror, commit: str, paths: tuple[str, ...], submodules_from: tuple[str, ...]) -> _Summary:
    tree = read_tree(mirror, commit, paths, submodules_from)
    digest = hashlib.sha256(_listing(tree)).hexdigest()
    # A submodule's benchmarks are its own project's.
    bench_files = [
        file.path
        for file in tree.files
        if file.path.endswith(BENCH_FILE) and not any(is_within(file.path, folder) for folder in tree.submodules)
    ]
    return _Summary(
        source=Source(commit=commit, digest=digest, left_out=clip(" ".join(tree.left_out), 2000)),
        files=len(tree.files),
        size=sum(file.size for file in tree.files),
        bench_files=tuple(os.fsencode(path).decode(errors="replace") for path in bench_files),
        novelty=newer_source(mirror, tree, bench_files),
        lfs_files=tuple(tree.lfs_files[: lfs.MAX_FILES + 1]),
    )


def _add_lfs_files(service: Service, summary: _Summary, lacking: dict[str, list[str]]) -> Source:
    """Fetches them, and notes in `lacking` what it could not. A job goes on without those, as it may need none."""
    source, files = summary.source, summary.lfs_files
    if not files:
        return source
    missing, digest = list(files), source.digest
    if not (why := lfs.why_not_fetched(files, service.settings.max_lfs_bytes)):
        missing, why = lfs.fetch(files)
        lost = {file.oid for file in missing}
        if sent := [file for file in files if file.oid not in lost]:
            lacking[source.commit], digest = sorted(lost), _digest_with(digest, sent)
    names = ", ".join(repr(file.path) for file in missing[:5]) + " and more" * (len(missing) > 5)
    left_out = f"{source.left_out} Files in Git LFS: {names}. {why}" if missing else source.left_out
    return Source(commit=source.commit, digest=digest, left_out=clip(left_out.strip(), 2000))


def describe_sources(
    service: Service, project: Project, head: str, base: str | None, options: Options, *, with_lfs: bool = True
) -> JobSources:
    """Of commits that the mirror has, by their full hashes."""
    head_files = _within_limits(service, project, head)
    base_files = _within_limits(service, project, base) if base else None

    def read(side: str, path: str) -> bytes:
        with suppress(RepositoryError):  # a name that is not UTF-8 was changed in the listing
            return service.mirror(project).git("cat-file", "blob", f"{head if side == 'head' else base}:{path}")
        return b""

    found = find_benchmarks(head_files.bench_files, base_files.bench_files if base_files else (), read)
    wanted, _ = select_benchmarks(found, options, read, project.name)
    fork = service.mirror(project).merge_base(head, base) if base else None
    lacking: dict[str, list[str]] = {}
    sent = [
        _add_lfs_files(service, each, lacking) if with_lfs else each.source for each in (head_files, base_files) if each
    ]
    return JobSources(
        paths=tuple(project.paths),
        submodules_from=tuple(map(redact, project.submodules_from)),
        head=sent[0],
        base=sent[1] if base_files else None,
        lfs_lacking=lacking,
        benchmarks=wanted or found,  # whose tasks then say what there is to choose from
        notes=[f"{NO_ANCESTOR} Their merge base is {fork[:10]}."] if fork and fork != base else [],
        novelty=head_files.novelty or (base_files.novelty if base_files else None),
    )


def _within_limits(service: Service, project: Project, commit: str) -> _Summary:
    allowed = submodule_addresses(service.database.keys, project)
    summary = _summarise(service.mirror(project), commit, tuple(project.paths), tuple(allowed))
    limit = service.settings.max_source_bytes
    if summary.size > limit or summary.files > MAX_FILES:
        raise TooLargeError(
            f"Commit {commit[:10]} has {summary.files:,} files of {summary.size:,} bytes, and workers take at most "
            f"{MAX_FILES:,} files of {limit:,} bytes. Set the project's `paths` to what the benchmarks need."
        )
    if len(summary.bench_files) > MAX_BENCHMARKS:
        raise TooLargeError(
            f"Commit {commit[:10]} has {len(summary.bench_files):,} benchmarks, and a job takes at most "
            f"{MAX_BENCHMARKS:,}. Divide them among projects with different `paths`."
        )
    return summary


def archive(service: Service, project: Project, sources: JobSources, source: Source) -> Path:
    """A gzipped tar file, made once for each digest."""
    file = service.settings.data_dir.resolve() / "archives" / f"{source.digest}.tar.gz"
    with suppress(FileNotFoundError):
        os.utime(file)
        return file
    mirror = service.mirror(project)
    # Another replica may have taken the job, so this mirror may not have the commit yet.
    commit = mirror.resolve(source.commit)
    # A whole fleet asks for a new job's archive at the same moment.
    with mirror.exclusive("archive"):
        if not file.exists():
            addresses = submodule_addresses(service.database.keys, project)
            allowed = [address for address in addresses if redact(address) in sources.submodules_from]
            tree = read_tree(mirror, commit, sources.paths, allowed)
            lacking = set(sources.lfs_lacking.get(commit, (each.oid for each in tree.lfs_files)))
            tree.lfs_files = [each for each in tree.lfs_files if each.oid not in lacking]
            if _digest_with(hashlib.sha256(_listing(tree)).hexdigest(), tree.lfs_files) != source.digest:
                raise InvalidError("An address that this job needs has left the project's `submodules_from`.")
            missing, why = lfs.fetch(tree.lfs_files)
            if missing:
                raise RepositoryError(f"Cannot fetch {missing[0].path!r} from Git LFS. {why}")
            _prune_archives(file.parent)
            _pack(mirror, tree, file)
    return file


def _pack(mirror: Mirror, tree: Tree, file: Path) -> None:
    """Git archives one tree of one repository, so a scratch repository borrows the objects and makes that tree."""
    scratch = replace(mirror, path=mirror.path / "scratch.git")
    shutil.rmtree(scratch.path, ignore_errors=True)  # Left by a crash.
    try:
        scratch.create(mirror.git("rev-parse", "--show-object-format").decode().strip())
        lenders = dict.fromkeys(each.path for each in (mirror, *tree.submodules.values()))
        (scratch.path / "objects/info/alternates").write_text("".join(f"{path}/objects\n" for path in lenders))
        stored = os.fsencode("".join(f"{each.stored}\n" for each in tree.lfs_files))
        blobs = scratch.git("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=stored).decode().split()
        added = [Entry(each.mode, sha, each.size, each.path) for each, sha in zip(tree.lfs_files, blobs, strict=True)]
        scratch.git("update-index", "-z", "--index-info", stdin=_listing(Tree(tree.files + added)))
        whole = scratch.git("write-tree").decode().strip()
        scratch.git("archive", "--format=tar.gz", f"--output={scratch.path / file.name}", whole)
        (scratch.path / file.name).replace(file)
    finally:
        shutil.rmtree(scratch.path, ignore_errors=True)


def _prune_archives(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    kept = 0
    with suppress(FileNotFoundError):  # Another project is pruning too.
        for file in sorted(folder.iterdir(), key=os.path.getmtime, reverse=True):
            facts = file.stat()
            kept += facts.st_size
            if kept > ARCHIVE_BYTES_KEPT or facts.st_mtime < time.time() - ARCHIVE_KEPT_S:
                file.unlink()
