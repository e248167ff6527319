"""A replica's bare copy of a project's repository. It is only a cache: a missing commit is fetched again."""

import fcntl
import hashlib
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from kernwatch.reports.models import clip
from kernwatch.service.errors import InvalidError, RepositoryError
from kernwatch.service.repositories.addresses import redact, remote_config
from kernwatch.service.repositories.git import check_ref, git

_SHA = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_LOG_FORMAT = "--format=%H%x00%P%x00%ct%x00%an%x00%s"
# As a pattern, HEAD may be missing, as it is where the default branch was never pushed.
_REFSPECS = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*", "+HEAD*:refs/upstream/HEAD*")
_LAST_SECOND = 253_402_300_799
# An archive must hold the files as a checkout does, whatever the repository asks of its releases, and run no filter.
_ATTRIBUTES = "* -export-ignore -export-subst -filter\n"


@dataclass(frozen=True)
class CommitInfo:
    sha: str
    parents: tuple[str, ...]
    committed_at: datetime
    author: str
    subject: str


def _digest(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:32]


def _parse_commit(line: str) -> CommitInfo:
    sha, parents, seconds, author, subject = line.split("\0", 4)
    committed_at = datetime.fromtimestamp(min(int(seconds or 0), _LAST_SECOND), UTC)
    return CommitInfo(sha, tuple(parents.split()), committed_at, clip(author, 200), clip(subject, 500))


@dataclass(frozen=True)
class Mirror:
    """Its methods run git, and some use the network: call them outside any transaction."""

    path: Path
    address: str = field(repr=False)
    timeout_s: float
    credentials: Callable[[], Mapping[str, str]] = field(default=dict, compare=False)
    """Git configuration for one fetch."""
    caveat: str = field(default="", compare=False)
    """A likely reason for a fetch to fail."""

    def git(self, *arguments: str, config: Mapping[str, str] | None = None, stdin: bytes = b"") -> bytes:
        self.create()
        try:
            return git(self.path, *arguments, timeout_s=self.timeout_s, config=config, stdin=stdin)
        except RepositoryError as error:
            if self.caveat and "remote.origin.url" in (config or {}):
                raise RepositoryError(f"{error} {self.caveat}") from None
            raise

    def fetch(self) -> None:
        """Brings every branch and tag up to date."""
        # Git's depth for "all". A mirror of a shallow clone would otherwise stay so after the clone was deepened.
        deepen = [f"--depth={2**31 - 1}"] if (self.path / "shallow").exists() else []
        self._fetch("--prune", *deepen, "origin", *_REFSPECS)

    def fetch_ref(self, ref: str) -> str:
        """Fetches one full name, such as `refs/pull/7/head`, and gives its commit."""
        # Not under its own name: a deleted branch `a` that is still here would keep `a/b` from being stored.
        local = f"refs/fetched/{_digest(ref)}"
        self._fetch("origin", f"+{check_ref(ref)}:{local}")
        return self.resolve(local, fetch=False)

    def fetch_commit(self, sha: str) -> None:
        """Without its history where the server allows that, as a submodule's is often far larger than its files."""
        whole = f"refs/fetched/{sha}"  # The commit itself arrives before its files.
        if self.find(whole):
            return
        try:
            self._fetch("--depth=1", "origin", f"{sha}:{whole}")
        except RepositoryError:
            self.fetch()
            if not self.find(sha):
                raise InvalidError(f"{redact(self.address)} does not have it. Is it pushed?") from None
            with self.exclusive("fetch"):
                self._remove_leftovers()
                self.git("update-ref", whole, sha)

    def submodule(self, address: str) -> "Mirror":
        """A mirror of its own, so that its commits are never taken for the project's. It gets no forge's token."""
        path = self.path / "submodules" / f"{_digest(redact(address))}.git"
        return Mirror(path, address, self.timeout_s, caveat=self.caveat)

    def branches(self) -> dict[str, str]:
        """Each branch's commit, as of the last fetch."""
        lines = self._lines("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads")
        return dict(line.split(" ") for line in lines)

    def default_branch(self) -> str | None:
        """Asks the repository."""
        answer = self.git("ls-remote", "--symref", "origin", "HEAD", config=self.remote())
        found = re.match(r"ref: refs/heads/(\S+)\tHEAD", answer.decode(errors="replace"))
        return found[1] if found else None

    def find(self, ref: str) -> str | None:
        """The commit that the mirror has for a name, without fetching."""
        answer = self.git("cat-file", "--batch-check", stdin=f"{check_ref(ref)}^{{commit}}\n".encode()).decode().split()
        if answer[1] == "ambiguous":
            raise InvalidError(f"{ref!r} names more than one commit. Give more of the hash.")
        return answer[0] if answer[1] == "commit" else None

    def resolve(self, ref: str, *, fetch: bool = True) -> str:
        """The full hash. A name may have moved, so anything but a full hash that is already here is fetched first."""
        return self.resolve_all(ref, fetch=fetch)[0]

    def resolve_all(self, *refs: str, fetch: bool = True) -> list[str]:
        """As `resolve`, with one fetch for all."""
        found = [self.find(ref) if _SHA.fullmatch(check_ref(ref)) or not fetch else None for ref in refs]
        if fetch and None in found:
            self.fetch()
            found = [sha or self.find(ref) or self._fetch_stray(ref) for ref, sha in zip(refs, found, strict=True)]
        if None in found:
            ref = refs[found.index(None)]
            advice = "Name the branch without `origin/`." if ref.startswith("origin/") else "Is it pushed?"
            raise InvalidError(f"The repository has no commit {ref!r}. {advice}")
        return [sha for sha in found if sha]

    def commit(self, ref: str) -> CommitInfo:
        return self.log(ref, limit=1)[0]

    def log(self, head: str, *, after: str | None = None, limit: int | None = None) -> list[CommitInfo]:
        """First parents from `head`, newest first, without `after` and its ancestors. Does not fetch."""
        bounds = [check_ref(head), *([f"^{check_ref(after)}"] if after else [])]
        count = [] if limit is None else [f"--max-count={limit}"]
        options = ["--first-parent", "--no-commit-header", "--encoding=UTF-8", _LOG_FORMAT, *count]
        return [_parse_commit(line) for line in self._lines("rev-list", *options, *bounds, "--")]

    def merge_base(self, one: str, other: str) -> str | None:
        """Null for unrelated histories. Does not fetch."""
        commits = self.resolve_all(one, other, fetch=False)
        with suppress(RepositoryError):
            return self._lines("merge-base", *commits)[0]
        return None

    def _lines(self, *arguments: str) -> list[str]:
        return self.git(*arguments).decode(errors="replace").split("\n")[:-1]

    def _fetch_stray(self, ref: str) -> str | None:
        """A commit on no branch or tag, such as a pull request's."""
        with suppress(RepositoryError):
            if _SHA.fullmatch(ref):
                self._fetch("origin", ref)
            elif ref.startswith("refs/"):
                self._fetch("origin", f"+{ref}:{ref}")
        return self.find(ref)

    def remote(self) -> dict[str, str]:
        return {**remote_config(self.address), **self.credentials()}

    def _fetch(self, *arguments: str) -> None:
        # Commits that a force-push left behind are kept, since jobs and series still name them.
        config = self.remote() | {"gc.pruneExpire": "never", "gc.autoDetach": "false"}
        command = "fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--update-shallow", *arguments
        self.create()
        with self.exclusive("fetch"):
            try:
                self.git(*command, config=config)
            except RepositoryError as error:
                # Git has no other way to ask which hash a repository uses, short of cloning it.
                if other := re.search(r"mismatched algorithms: client \w+; server (sha1|sha256)", str(error)):
                    self._initialise(other[1])
                elif not self._remove_leftovers():
                    raise
                self.git(*command, config=config)

    def _remove_leftovers(self) -> bool:
        """The locks and empty files of a git that died. Whatever writes here holds `exclusive("fetch")`."""
        inner = [file for name in ("refs", "objects") for file in (self.path / name).rglob("*") if file.is_file()]
        leftovers = [*self.path.glob("*.lock"), *(f for f in inner if f.suffix == ".lock" or not f.stat().st_size)]
        for file in leftovers:
            file.unlink(missing_ok=True)
        return bool(leftovers)

    def create(self, object_format: str = "sha1") -> None:
        """Unless it exists."""
        if self._attributes.exists():
            return
        self._attributes.parent.mkdir(parents=True, exist_ok=True)
        with self.exclusive("fetch"):
            if not self._attributes.exists():
                self._initialise(object_format)

    @property
    def _attributes(self) -> Path:
        """Written last, so it also says that the mirror is whole."""
        return self.path / "info" / "attributes"

    def _initialise(self, object_format: str) -> None:
        self._attributes.unlink(missing_ok=True)
        for name in ("objects", "refs"):
            shutil.rmtree(self.path / name, ignore_errors=True)
        for name in ("HEAD", "config", "packed-refs", "shallow"):
            (self.path / name).unlink(missing_ok=True)
        self._remove_leftovers()
        options = "--quiet", "--bare", "--template=", f"--object-format={object_format}"
        git(self.path, "init", *options, timeout_s=self.timeout_s)
        git(self.path, "symbolic-ref", "HEAD", "refs/upstream/HEAD", timeout_s=self.timeout_s)
        self._attributes.write_text(_ATTRIBUTES)

    @contextmanager
    def exclusive(self, activity: str) -> Iterator[None]:
        """One thread at a time for each activity."""
        with (self.path / f"kernwatch-{activity}").open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield
