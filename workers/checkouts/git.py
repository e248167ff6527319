"""The repository that a local command is run in."""

import os
import re
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from kernwatch.reports.models import Commit, clip
from kernwatch.reports.versions import too_old

MIN_GIT = "2.30"  # for `rev-parse --end-of-options`
_LOCATING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
# A sparse index would leave files out, and a split one would write its shared half into the user's repository.
_PLAIN_INDEX = ("-c", "core.sparseCheckout=false", "-c", "index.sparse=false", "-c", "core.splitIndex=false")


class GitError(Exception):
    pass


def _git(folder: Path, *args: str, index: str | None = None) -> str:
    # A hook is given these for its own repository, and they would misdirect commands in a submodule.
    environment = {name: value for name, value in os.environ.items() if name not in _LOCATING}
    if index:
        environment["GIT_INDEX_FILE"] = index
        args = (*_PLAIN_INDEX, *args)
    try:
        done = subprocess.run(["git", *args], cwd=folder, env=environment, capture_output=True)
    except FileNotFoundError:
        raise GitError("git is not installed") from None
    if done.returncode:
        raise GitError(os.fsdecode(done.stderr).strip().removeprefix("fatal: "))
    return os.fsdecode(done.stdout)


def top_level(folder: Path) -> Path:
    return Path(_git(folder, "rev-parse", "--show-toplevel").removesuffix("\n")).resolve()


def _commit(root: Path, ref: str) -> str | None:
    with suppress(GitError):
        # In two steps, because `:/text` would take a suffix for part of its text.
        named = _git(root, "rev-parse", "--verify", "--quiet", "--end-of-options", ref).strip()
        if not named.startswith("^"):  # which rev-parse lets through
            return _git(root, "rev-parse", "--verify", "--quiet", f"{named}^{{commit}}").strip()
    return None


def _why_no_commit(root: Path, ref: str) -> str:
    if ".." in ref:
        return "; give base and head as two arguments, or BASE...HEAD for their merge base"
    if _is_shallow(root):
        return "; this clone is shallow, so fetch it"
    if not _commit(root, "HEAD"):
        return "; this branch has no commit yet, and `kernwatch run` needs none"
    if _commit(root, f"origin/{ref}"):
        return f"; did you mean origin/{ref}?"
    start = re.split("[~^]", ref)[0]
    return f"; the history of {start} is not that long" if start != ref and _commit(root, start) else ""


def resolve(root: Path, ref: str) -> Commit:
    if not (sha := _commit(root, ref)):
        if problem := too_old("git", _git(root, "version"), MIN_GIT):
            raise GitError(problem)
        raise GitError(f"{ref!r} is not a commit of this repository{_why_no_commit(root, ref)}")
    subject = _git(root, "show", "--no-patch", "--no-show-signature", "--encoding=UTF-8", "--format=%s", sha, "--")
    return Commit(sha=sha, subject=clip(subject.strip()))


def merge_base(root: Path, one: str, other: str) -> Commit:
    """Where two branches forked."""
    commits = [resolve(root, ref).sha or "" for ref in (one, other)]
    try:
        return resolve(root, _git(root, "merge-base", *commits).strip())
    except GitError:
        hint = "; this clone is shallow, so fetch more of it" * _is_shallow(root)
        raise GitError(f"{one} and {other} have no merge base{hint}") from None


def lacks(root: Path, head: str | None, base: str) -> bool:
    """Whether `base` is known to be no ancestor of `head`, or of the working tree with any merge that it is in."""
    tips = [head] if head else [sha for ref in ("HEAD", "MERGE_HEAD") if (sha := _commit(root, ref))]
    try:
        return _git(root, "merge-base", base, *tips).strip() != base
    except GitError:  # no history in common, unless it was not fetched
        return not _is_shallow(root)


def _is_shallow(root: Path) -> bool:
    return _git(root, "rev-parse", "--is-shallow-repository").strip() == "true"


def files(root: Path, sha: str | None) -> list[str]:
    """A commit's files, or those of the working tree that are not ignored."""
    if sha:
        return _git(root, "ls-tree", "-r", "-z", "--name-only", sha).split("\0")[:-1]
    names = _git(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")[:-1]
    # A file in a merge conflict is listed once for each side.
    return [name for name in dict.fromkeys(names) if (root / name).is_file() or (root / name).is_symlink()]


def working_files(root: Path) -> list[str]:
    """With those of the submodules."""
    return files(root, None) + [f"{name}/{file}" for name in _submodules(root) for file in working_files(root / name)]


def read(root: Path, sha: str | None, name: str) -> bytes:
    if sha:
        return os.fsencode(_git(root, "cat-file", "blob", f"{sha}:{name}"))
    return (root / name).read_bytes() if (root / name).is_file() else b""


def export(root: Path, sha: str | None, target: Path) -> None:
    """Through an index of its own: the user's stays untouched, and unlike `git archive` no file is left out."""
    target.mkdir(parents=True, exist_ok=True)
    if sha is None:
        for name in files(root, None):
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(root / name, target / name, follow_symlinks=False)
        submodules = _submodules(root)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            index = f"{scratch}/index"
            _git(root, "read-tree", sha, index=index)
            _git(root, "checkout-index", "--all", f"--prefix={target}/", index=index)
            submodules = _submodules(root, index)
    for name, pinned in submodules.items():
        if sha and not _commit(root / name, pinned):
            fix = f"run `git fetch origin {pinned}` in it"
            raise GitError(f"the submodule {root / name} lacks the commit that {sha[:10]} has it at; {fix}")
        export(root / name, sha and pinned, target / name)


def _submodules(root: Path, index: str | None = None) -> dict[str, str]:
    """Each one's commit by its path, for those that are checked out."""
    entries = re.findall(r"(?:^|\0)160000 (\w+) \d\t([^\0]+)", _git(root, "ls-files", "--stage", "-z", index=index))
    return {name: sha for sha, name in entries if (root / name / ".git").exists()}
