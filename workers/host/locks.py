"""One lock for each piece of hardware, shared by every backend, command and worker on a host."""

import fcntl
import itertools
import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

log = logging.getLogger(__name__)

CPU = "cpu"


class Locks:
    """`on_wait` is called again and again while a lock is held by another, and may raise to give up."""

    def __init__(self, folder: Path, on_wait: Callable[[], None]) -> None:
        self._folder, self._on_wait = folder, on_wait
        with suppress(FileExistsError):
            folder.mkdir(parents=True)
            folder.chmod(0o1777)

    @contextmanager
    def working(self) -> Iterator[None]:
        """For planning and compiling, which may go on side by side, but not while a CPU kernel is timed."""
        with self._hold(CPU, fcntl.LOCK_SH):
            yield

    @contextmanager
    def verifying(self, hardware: str) -> Iterator[None]:
        with ExitStack() as stack:
            if hardware != CPU:
                stack.enter_context(self._hold(hardware, fcntl.LOCK_EX))
            stack.enter_context(self.working())
            yield

    @contextmanager
    def timing(self, hardware: str) -> Iterator[None]:
        with self._hold(hardware, fcntl.LOCK_EX):
            yield

    @contextmanager
    def _hold(self, name: str, mode: int) -> Iterator[None]:
        with ExitStack() as stack:
            # flock is not fair. A waiter holds the turnstile, so that a stream of shared holders cannot starve it.
            with self._flock(f"{name}.turnstile", fcntl.LOCK_EX):
                stack.enter_context(self._flock(f"{name}.lock", mode))
            yield

    @contextmanager
    def _flock(self, name: str, mode: int) -> Iterator[None]:
        path = self._folder / name
        # Linux refuses O_CREAT on another user's file in a sticky folder, so creating and opening are apart.
        with suppress(FileExistsError):
            created = os.open(path, os.O_CREAT | os.O_EXCL)
            os.fchmod(created, 0o444)
            os.close(created)
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
        try:
            for waits in itertools.count():
                with suppress(BlockingIOError):
                    fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
                    break
                if waits == 500:
                    log.warning("Waiting for another kernwatch on this host, which holds %s", path)
                self._on_wait()
                time.sleep(min(0.001 + waits / 4000, 0.02))
            yield
        finally:
            os.close(descriptor)
