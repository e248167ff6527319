"""The repository that a local command is run in."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from kernwatch.reports.models import Commit, clip

_LOCATING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")


class GitError(Exception):
    pass


def _git(folder: Path, *args: str, index: str | None = None) -> str:
    # A hook is given these for its own repository, and they would misdirect commands in a submodule.
    environment = {name: value for name, value in os.environ.items() if name not in _LOCATING}
    environment |= {"GIT_INDEX_FILE": index} if index else {}
    try:
        done = subprocess.run(["git", *args], cwd=folder, env=environment, capture_output=True)
    except FileNotFoundError:
        raise GitError("git is not installed") from None
    if done.returncode:
        raise GitError(os.fsdecode(done.stderr).strip().removeprefix("fatal: "))
    return os.fsdecode(done.stdout)


def top_level(folder: Path) -> Path:
    return Path(_git(folder, "rev-parse", "--show-toplevel").removesuffix("\n")).resolve()


def resolve(root: Path, ref: str) -> Commit:
    try:
        sha = _git(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}").strip()
    except GitError:
        shallow = _git(root, "rev-parse", "--is-shallow-repository").strip() == "true"
        hint = (
            "; give base and head as two arguments" if ".." in ref else "; this clone is shallow, so fetch it" * shallow
        )
        raise GitError(f"{ref!r} is not a commit of this repository{hint}") from None
    return Commit(
        sha=sha, subject=clip(_git(root, "show", "--no-patch", "--no-show-signature", "--format=%s", sha).strip())
    )


def files(root: Path, sha: str | None) -> list[str]:
    """A commit's files, or those of the working tree that are not ignored."""
    if sha:
        return _git(root, "ls-tree", "-r", "-z", "--name-only", sha).split("\0")[:-1]
    names = _git(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")[:-1]
    return [name for name in names if (root / name).is_file() or (root / name).is_symlink()]


def export(root: Path, sha: str | None, target: Path) -> None:
    """Through an index of its own: the user's stays untouched, and unlike `git archive` no file is left out."""
    target.mkdir(parents=True, exist_ok=True)
    if sha is None:
        for name in files(root, None):
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(root / name, target / name, follow_symlinks=False)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            _git(root, "read-tree", "--no-sparse-checkout", sha, index=f"{scratch}/index")
            _git(root, "checkout-index", "--all", f"--prefix={target}/", index=f"{scratch}/index")
    for entry in _git(root, "ls-tree", "-r", "-z", sha or "HEAD").split("\0"):
        details, _, name = entry.partition("\t")
        if details.startswith("160000") and (root / name / ".git").exists():
            export(root / name, sha and details.split()[2], target / name)
