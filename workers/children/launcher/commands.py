"""Runs one command at a time within limits, and ends whatever it leaves running."""

import ctypes
import os
import resource
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import psutil

from kernwatch.workers.backends.command.driver import GPU_NODE
from kernwatch.workers.backends.command.harness import Ran
from kernwatch.workers.wire.channel import Failed

MAX_OUTPUT_BYTES = 16 << 20
MAX_LOG_BYTES = 1 << 30

_PR_SET_CHILD_SUBREAPER = 36
_WATCH_S = 0.1


@dataclass(frozen=True)
class Limits:
    total_s: float
    silent_s: float
    """Since it last printed."""
    output_bytes: int
    advice: str = ""


def _text(file: IO[bytes]) -> str:
    """The end, where a build's log is too long to hold."""
    file.seek(max(0, _size(file) - MAX_OUTPUT_BYTES))
    return file.read(MAX_OUTPUT_BYTES).decode(errors="replace")


def _size(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size


def _waits() -> int:
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_nvcsw


def _kill_descendants() -> None:
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            process.kill()


def _has_gpu_open() -> bool:
    for process in psutil.Process().children(recursive=True):
        with suppress(OSError):
            if any(GPU_NODE.fullmatch(str(link.readlink())) for link in Path(f"/proc/{process.pid}/fd").iterdir()):
                return True
    return False


class Commands:
    """They stay in this process's group, so that they end with it."""

    def __init__(self, scratch: Path, beat: Callable[[], None]) -> None:
        self._scratch, self._beat = scratch, beat
        self.watch_for_gpu = self.opened_gpu = False
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)  # so that a daemon stays a descendant

    def run(self, argv: Sequence[str], folder: Path, environment: Mapping[str, str], limits: Limits) -> Ran:
        """Raises `Failed` where it cannot be started, or breaks a limit."""
        # Not pipes: a daemon would hold them open, and reading them would run beside the program.
        with tempfile.TemporaryFile(dir=self._scratch) as out, tempfile.TemporaryFile(dir=self._scratch) as err:
            over, broken = threading.Event(), list[Failed]()
            watcher = threading.Thread(target=self._watch, args=[(out, err), limits, over, broken])
            watcher.start()
            waits, start = _waits(), time.perf_counter()
            try:
                code = subprocess.call(argv, cwd=folder, env=environment, stdout=out, stderr=err)
                seconds = time.perf_counter() - start
            except OSError as error:
                raise Failed("crashed", f"{argv[0]} could not be started: {error.strerror}") from None
            finally:
                over.set()
                watcher.join()
                self._clear_up()
            ran = Ran(code, _text(out), _text(err), seconds, _waits() - waits)
            if breach := next(iter(broken), None) or _too_long(_size(out) + _size(err), limits):
                raise Failed(breach.status, str(ran.failure(str(breach))))
        return ran

    def _watch(self, files: Sequence[IO[bytes]], limits: Limits, over: threading.Event, broken: list[Failed]) -> None:
        start = spoke = time.monotonic()
        printed = 0
        self._beat()
        while not over.wait(_WATCH_S / 10 if self.watch_for_gpu and not self.opened_gpu else _WATCH_S):
            self._beat()
            self.opened_gpu = self.opened_gpu or (self.watch_for_gpu and _has_gpu_open())
            now, size = time.monotonic(), sum(map(_size, files))
            spoke, printed = now if size > printed else spoke, size
            error = _too_long(size, limits)
            if now - start > limits.total_s or now - spoke > limits.silent_s:
                limit = limits.total_s if now - start > limits.total_s else limits.silent_s
                error = Failed("timed_out", f"it did not finish within {limit:g} s{limits.advice}")
            if error:
                broken.append(error)
                _kill_descendants()

    def _clear_up(self) -> None:
        """What one run leaves running would be timed with the next."""
        with suppress(ChildProcessError):
            while True:
                if not os.waitpid(-1, os.WNOHANG)[0]:
                    _kill_descendants()
                    time.sleep(0.001)


def _too_long(size: int, limits: Limits) -> Failed | None:
    message = f"it printed more than the limit of {limits.output_bytes >> 20} MiB"
    return Failed("crashed", message) if size > limits.output_bytes else None
