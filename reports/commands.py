"""Commands that the dashboard and the command line print for people to paste."""

import shlex
from collections.abc import Iterable


def worker_command(server: str, token: str, name: str, labels: Iterable[str]) -> str:
    options = ["--server", server, *(["--name", name] if name else [])]
    options += [word for label in labels for word in ("--label", label)]
    return f"KERNWATCH_TOKEN={token} kernwatch worker {shlex.join(options)}"
