"""A copy of one side's files that outlives the run, with all that was built in it.

The next run copies only the files that differ, and the build tool does the rest. `staleness` says when that is safe;
where it is not, the folder is emptied first.
"""

import hashlib
import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from kernwatch.workers.checkouts import git, staleness
from kernwatch.workers.wire.channel import Failed

_LONG_AGO_NS = 86_400 * 10**9
_BUILD_FOLDER_MARKS = ("CMakeCache.txt", ".ninja_log")


class _Copy(BaseModel):
    digest: str
    stamp: tuple[int, int]


class _Record(BaseModel):
    setting: str
    files: dict[str, _Copy] = {}
    read: set[str] = set()
    """Those of the files that a build has opened."""
    dependency_lists: set[str] = set()


def _walk(root: Path, folder: Path) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        links = [name for name in folders if Path(parent, name).is_symlink()]
        folders[:] = [name for name in folders if name != ".git" and not Path(parent, name, "pyvenv.cfg").exists()]
        yield from (os.path.relpath(Path(parent, name), root) for name in (*names, *links))


def source_files(checkout: Path, folder: str) -> list[str]:
    """A build folder of the user's own is left out: it holds absolute paths, and a build there would follow them."""
    names = git.working_files(checkout) if (checkout / ".git").exists() else list(_walk(checkout, checkout))
    if not any(Path(name).is_relative_to(folder) for name in names):  # the repository ignores the benchmark
        names += _walk(checkout, checkout / folder)
    marked = {Path(name).parent for name in names if Path(name).name in _BUILD_FOLDER_MARKS}
    sources = {parent for parent in marked if parent == Path() or (checkout / parent / "CMakeLists.txt").exists()}
    built = tuple(f"{parent}/" for parent in marked - sources)
    return [
        name
        for name in names
        if not name.startswith(built)
        and Path(name).name not in _BUILD_FOLDER_MARKS
        and ((checkout / name).is_file() or (checkout / name).is_symlink())
    ]


def _digest(path: Path) -> str:
    if path.is_symlink():
        return f"link {path.readlink()!a}"
    with path.open("rb") as file:
        return f"{os.access(path, os.X_OK)} {hashlib.file_digest(file, 'sha256').hexdigest()}"


def _stamp(path: Path) -> tuple[int, int]:
    with suppress(OSError):
        return (facts := path.lstat()).st_size, facts.st_mtime_ns
    return -1, -1


def _empty(root: Path) -> None:
    if root.is_symlink():
        root.unlink()
    for parent, folders, _ in os.walk(root):  # some build tools leave read-only folders
        for path in (Path(parent, name) for name in folders):
            if not path.is_symlink():
                path.chmod(stat.S_IRWXU)
    with suppress(FileNotFoundError):
        shutil.rmtree(root)
    root.mkdir()


class KeptFolder:
    def __init__(self, root: Path, checkout: Path, names: Iterable[str]) -> None:
        self._root, self._checkout = root, checkout
        self._record_file = root.with_suffix(".json")
        self._digests = {name: _digest(checkout / name) for name in names}

    def fill(self) -> None:
        """The checkout's files, and nothing else."""
        self._record_file.unlink(missing_ok=True)
        _empty(self._root)
        self._copy(self._digests, _Record(setting=""))

    def build(self, command: Callable[[], object], setting: str, program: Path | None) -> bool:
        """Brings the folder up to date and runs `command`, which raises `Failed`. Says whether it began from nothing.

        setting: all else that decides what a build makes. program: what will be run, if it lies in the folder.
        """
        record = self._take_record()
        if record and record.setting == setting and self._build_changes(command, record, program):
            return False
        _empty(self._root)
        self._copy(self._digests, record := _Record(setting=setting))
        self._run(command, record)
        self._keep(record)
        return True

    def _take_record(self) -> _Record | None:
        """Reads and deletes the record, so that an interrupted build, which can leave half an object file, has none."""
        try:
            return _Record.model_validate_json(self._record_file.read_bytes())
        except (OSError, ValidationError):
            return None
        finally:
            self._record_file.unlink(missing_ok=True)

    def _keep(self, record: _Record) -> None:
        with suppress(ValueError):  # a file's name is not text
            self._record_file.write_text(record.model_dump_json())

    def _build_changes(self, command: Callable[[], object], record: _Record, program: Path | None) -> bool:
        added, removed = self._digests.keys() - record.files.keys(), record.files.keys() - self._digests.keys()
        edited = {
            name
            for name, copy in record.files.items()
            if name not in removed and (copy.digest, copy.stamp) != (self._digests[name], _stamp(self._root / name))
        }
        proof = staleness.proof_needed(self._root, added, removed, edited, record.read, record.dependency_lists)
        inside = all(
            (self._root / name).parent.resolve().is_relative_to(self._root) for name in added | removed | edited
        )
        if proof is None or not inside:
            return False
        try:
            for name in removed:
                (self._root / name).unlink(missing_ok=True)
                del record.files[name]
            self._copy(added | edited, record, shutil.copy)
        except OSError:  # a file has become a folder, or the reverse
            return False
        try:
            read, written = self._run(command, record)
        except Failed as error:
            if error.status == "build_failed":  # the next build must prove the same, and needs no clean start
                for name in edited:
                    record.files[name].digest = ""
                self._keep(record)
            raise
        if proven := proof.given_by(read, written, program):
            self._keep(record)
        return proven

    def _copy(self, names: Iterable[str], record: _Record, copy_file: Callable[..., object] = shutil.copy2) -> None:
        """By default this keeps their times, from which make knows that a generated file among them is out of date."""
        for name in names:
            source, copy = self._checkout / name, self._root / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.unlink(missing_ok=True)
            copy_file(source, copy, follow_symlinks=False)
            if staleness.is_compiled(copy):  # so that make builds it again, if it knows how
                os.utime(copy, ns=(_LONG_AGO_NS, _LONG_AGO_NS))
            record.files[name] = _Copy(digest=self._digests[name], stamp=_stamp(copy))

    def _run(self, command: Callable[[], object], record: _Record) -> tuple[set[str], set[str]]:
        """Returns the files that the command read and wrote.

        Reads show in access times. These are set to zero first, since under `relatime` Linux updates only an old one.
        """
        probe = self._root.with_suffix(".probe")
        probe.write_text("read")
        for path in (probe, *(self._root / name for name in record.files)):
            os.utime(path, ns=(0, path.lstat().st_mtime_ns), follow_symlinks=False)
        probe.read_text()
        before = {name: _stamp(self._root / name) for name in _walk(self._root, self._root)}
        try:
            command()
        finally:
            read = {name for name in record.files if _was_read(self._root / name)}
            written = {name for name in _walk(self._root, self._root) if before.get(name) != _stamp(self._root / name)}
            record.read |= read if _was_read(probe) else record.files.keys()
            record.dependency_lists |= set(filter(staleness.lists_dependencies, written))
        return read, written


def _was_read(path: Path) -> bool:
    with suppress(OSError):
        return path.lstat().st_atime_ns > 0
    return True
