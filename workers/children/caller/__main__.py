"""The parent of callers. It imports libraries and never a project's code, forks callers, and passes their lines on."""

import faulthandler
import gc
import os
import shutil
import signal
import sys
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from kernwatch.workers.children.caller.caller import serve_calls
from kernwatch.workers.wire import calls as m
from kernwatch.workers.wire.channel import Pulse, Said, end_as, serve

# Remembered once they have run, and slow: this one reads and hashes all of Triton's compiler.
_WARM_UPS = (("triton.runtime.cache", "triton_key"), ("triton.compiler.compiler", "triton_key"))


class _Fork:
    def __init__(self, pulse: Pulse) -> None:
        (their_input, requests), (answers, their_output) = os.pipe(), os.pipe()
        self.pid = os.fork()
        if not self.pid:
            os.dup2(their_input, 0)
            os.dup2(their_output, 1)
            os.close(their_output)
            faulthandler.enable(all_threads=False)
            try:
                serve_calls(pulse)
            finally:
                os._exit(1)
        os.close(their_input)
        os.close(their_output)
        self.requests, self.answers = os.fdopen(requests, "wb"), os.fdopen(answers, "rb")

    def tell(self, line: str) -> None:
        with suppress(BrokenPipeError):
            os.kill(self.pid, signal.SIGCONT)
            self.requests.write(line.encode())
            self.requests.flush()

    def hear(self) -> bytes:
        """Frozen until its next request, so that none of its threads runs while the other side is timed."""
        if not (line := self.answers.readline()):
            end_as(os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1]))
        os.kill(self.pid, signal.SIGSTOP)
        return line

    def end(self) -> None:
        os.kill(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)
        self.answers.close()
        with suppress(BrokenPipeError):
            self.requests.close()


def _threads() -> int:
    """Without that of the allocator which pandas loads through Arrow, and which sees to forks itself."""
    names = []
    for thread in Path("/proc/self/task").iterdir():
        with suppress(OSError):
            names.append((thread / "comm").read_bytes())
    return sum(not name.startswith(b"jemalloc") for name in names)


def _has_threads_that_a_fork_would_lose() -> bool:
    """As CUDA's or OpenMP's. OpenBLAS ends its own before a fork, and starts them again when it needs them."""
    if _threads() > 1:
        if not (pid := os.fork()):
            os._exit(0)
        os.waitpid(pid, 0)
    if _threads() > 1:
        time.sleep(0.1)  # one that has ended is listed for a moment longer
    return _threads() > 1


class Parent:
    def __init__(self, scratch: Path) -> None:
        self._pulse = Pulse(scratch)
        self._forks: dict[int, _Fork] = {}

    def preload(self, request: m.Preload) -> m.Preloaded:
        sys.dont_write_bytecode = False  # or a library that was installed without it is compiled at every start
        for count, name in enumerate(request.modules):
            if name not in sys.modules:
                with suppress(Exception, SystemExit):  # a caller that needs it will meet the same error
                    import_module(name)
                if _has_threads_that_a_fork_would_lose() or not sys.modules.keys().isdisjoint(request.project):
                    return m.Preloaded(harmless=count)
        for module, function in _WARM_UPS:
            with suppress(Exception):
                getattr(sys.modules[module], function)()
        gc.freeze()  # or each caller's first collection would copy every page
        return m.Preloaded(harmless=None)

    def tell(self, request: m.Tell) -> m.Done:
        if request.caller not in self._forks:
            self._forks[request.caller] = _Fork(self._pulse)
        self._forks[request.caller].tell(request.line)
        return m.Done()

    def hear(self, request: m.Hear) -> Said:
        if request.line:
            self.tell(m.Tell(caller=request.caller, line=request.line))
        kind, _, body = self._forks[request.caller].hear().partition(b" ")
        answer: Said = getattr(m, kind.decode()).model_validate_json(body)
        return answer

    def end(self, request: m.End) -> m.Done:
        if fork := self._forks.pop(request.caller, None):
            fork.end()
        return m.Done()

    def pool_caches(self, request: m.PoolCaches) -> m.Done:
        for folder in filter(os.path.isdir, request.folders):
            shutil.copytree(folder, request.target, dirs_exist_ok=True, ignore_dangling_symlinks=True)
        return m.Done()


if __name__ == "__main__":
    parent = Parent(Path(sys.argv[1]))
    handlers = parent.preload, parent.tell, parent.hear, parent.end, parent.pool_caches
    serve(*handlers, explain=lambda error: f"{type(error).__name__}: {error}")
