"""Running git so that nothing a user typed becomes an option, a command or a prompt."""

import errno
import os
import re
import signal
import subprocess
from collections.abc import Mapping
from pathlib import Path

from kernwatch.reports.models import clip
from kernwatch.reports.versions import too_old
from kernwatch.service.errors import InvalidError, RepositoryError
from kernwatch.service.repositories.addresses import redact

MIN_GIT = "2.33"  # for `rev-list --no-commit-header`
_REF = re.compile(r"(?!.*\.\.)(?!.*@\{)[^-^~+:/?*\[\\\s\x00-\x1f\x7f][^:?*\[\\\s\x00-\x1f\x7f]{0,254}")


def check_git() -> None:
    try:
        version = subprocess.run(["git", "version"], capture_output=True, text=True).stdout
    except FileNotFoundError:
        raise InvalidError(f"The service cannot start: install git {MIN_GIT} or newer.") from None
    if problem := too_old("git", version, MIN_GIT):
        raise InvalidError(f"The service cannot start: {problem}.")


def check_ref(ref: str) -> str:
    if not _REF.fullmatch(ref) or not ref.isprintable():
        raise InvalidError(f"{ref[:100]!r} does not name a commit. Give a hash, a branch or a tag, such as main~1.")
    return ref


def git(
    folder: Path, *arguments: str, timeout_s: float, config: Mapping[str, str] | None = None, stdin: bytes = b""
) -> bytes:
    environment = os.environ | {
        "GIT_DIR": str(folder),
        "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh",
        "GIT_LITERAL_PATHSPECS": "1",
        "GIT_NO_REPLACE_OBJECTS": "1",
        "GIT_TERMINAL_PROMPT": "0",
        "LC_ALL": "C",
    }
    # In the environment, a password is neither written to disk nor shown by `ps`.
    index = int(environment.get("GIT_CONFIG_COUNT") or 0)
    for key, value in (config or {}).items():
        environment |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        index += 1
    environment["GIT_CONFIG_COUNT"] = str(index)

    pipe = subprocess.PIPE
    # A session of its own has no terminal for ssh to prompt on, and lets a timeout end git's helpers too.
    with subprocess.Popen(
        ["git", *arguments], env=environment, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
    ) as process:
        try:
            output, errors = process.communicate(stdin, timeout=timeout_s)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGTERM)  # Not SIGKILL, which would leave git's lock files behind.
            raise RepositoryError(f"git {arguments[0]} took more than {timeout_s:g} s.") from None
    if process.returncode and b"No space left on device" in errors:
        raise OSError(errno.ENOSPC, f"No space left for git {arguments[0]}")
    if process.returncode:
        raise RepositoryError(
            f"git {arguments[0]} failed: {clip(redact(errors.decode(errors='replace')).strip(), 1000)}"
        )
    return output
