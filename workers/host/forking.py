"""Starts children as forks of a server that has done their imports, which are most of a child's start-up.

`multiprocessing` has such a server, but only one to a program, and it imports the program's main module again.
"""

import json
import os
import select
import signal
import socket
import subprocess
import threading
import time
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Literal

from kernwatch.workers.wire.channel import FORK_REPORT, SESSION_VARIABLES

Family = Literal["first", "confirming"]
"""One server's forks share an address layout, so a flag is confirmed by the fork of another server."""

_SERVES_FOR_S = 60  # so that no layout stays for as long as a worker does


def _end(requests: socket.socket, process: subprocess.Popen[bytes]) -> None:
    requests.close()
    process.kill()
    process.wait()


class ForkServer:
    """Ends once nothing refers to it, or with this process."""

    def __init__(self, start: Sequence[str], module: str, environment: Mapping[str, str]) -> None:
        self.started = time.monotonic()
        self.requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        libraries = os.open(Path(__file__).parent, os.O_DIRECTORY)  # each child puts its own folder here
        search = filter(None, [f"/proc/self/fd/{libraries}", environment.get("LD_LIBRARY_PATH")])
        try:
            self.process = subprocess.Popen(
                [*start, "kernwatch.workers.children.forkserver", module, str(libraries)],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                pass_fds=[libraries],
                cwd=Path(__file__).parent,
                env={**environment, "LD_LIBRARY_PATH": os.pathsep.join(search)},
                start_new_session=True,
            )
        finally:
            theirs.close()
            os.close(libraries)
        weakref.finalize(self, _end, self.requests, self.process)

    @property
    def usable(self) -> bool:
        return self.process.poll() is None and time.monotonic() < self.started + _SERVES_FOR_S


_servers: dict[tuple[str, Family], tuple[object, ForkServer]] = {}
_choosing = threading.Lock()


def fork_server(start: Sequence[str], module: str, family: Family, environment: Mapping[str, str]) -> ForkServer:
    """One whose forks inherit what a process that was started now would."""
    environment = {name: value for name, value in environment.items() if not SESSION_VARIABLES.fullmatch(name)}
    inherited = environment, os.sched_getaffinity(0)
    with _choosing:
        had, server = _servers.get((module, family), (None, None))
        if not (server and server.usable and had == inherited):
            server = ForkServer(start, module, environment)
            _servers[module, family] = inherited, server
        return server


class Forked:
    """As much of `subprocess.Popen` as a child needs. It does not wait for the server to be ready."""

    def __init__(self, server: ForkServer, folder: Path, variables: Mapping[str, str]) -> None:
        self._server = server  # which would end without a reference
        (reads, stdin), (stdout, answers), (stderr, prints) = os.pipe(), os.pipe(), os.pipe()
        self.stdin: IO[bytes] = os.fdopen(stdin, "wb", 0)
        self.stdout: IO[bytes] = os.fdopen(stdout, "rb", 0)
        self.stderr: IO[bytes] = os.fdopen(stderr, "rb", 0)
        self._reports, reporter = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._status: int | None = None
        theirs = [reads, answers, prints, reporter.detach()]
        with suppress(ConnectionError):  # the server was killed, and `wait` will say so
            socket.send_fds(server.requests, [json.dumps([str(folder), variables]).encode()], theirs)
        for descriptor in theirs:
            os.close(descriptor)

    def wait(self, timeout: float | None = None) -> int:
        if self._pid and self._status is None:
            if not select.select([self._reports], [], [], timeout)[0]:
                raise subprocess.TimeoutExpired("a child", timeout or 0)
            self._status = self._report()
        if self._status is None:
            self._status = -signal.SIGKILL
        return self._status

    def end(self) -> None:
        """With all that it started."""
        if self._pid and self._reports.fileno() >= 0:
            with suppress(ProcessLookupError):
                os.killpg(self._pid, signal.SIGKILL)
        self.wait()
        self._reports.close()

    @cached_property
    def _pid(self) -> int | None:
        return self._report()

    def _report(self) -> int | None:
        """None if the server or the child's parent has ended. The child is then killed."""
        report = self._reports.recv(FORK_REPORT.size)
        return int(FORK_REPORT.unpack(report)[0]) if report else None


class Spawned(subprocess.Popen[bytes]):
    """A child that starts from nothing."""

    def __init__(self, argv: Sequence[str], folder: Path, environment: Mapping[str, str]) -> None:
        pipe = subprocess.PIPE
        super().__init__(
            argv, 0, stdin=pipe, stdout=pipe, stderr=pipe, cwd=folder, env=environment, start_new_session=True
        )

    def end(self) -> None:
        """With all that it started."""
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.wait()
