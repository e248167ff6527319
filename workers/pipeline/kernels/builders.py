"""Runner processes that only build, side by side, ahead of the one that verifies and times."""

import os
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from typing import Generic, TypeVar

from kernwatch.workers.host.child import Workspace
from kernwatch.workers.host.locks import Locks
from kernwatch.workers.pipeline.kernels.runners import DeviceError, Runners
from kernwatch.workers.settings import HostSettings
from kernwatch.workers.wire import messages as m

Key = TypeVar("Key")
Answer = TypeVar("Answer")

BUILD_TIMEOUT_S = 600
_MOST = 8  # each opens the device, which on a GPU takes some hundred MB of its memory
_WORTH_STARTING = 4  # builds
_POLL_S = 0.1


def awaited(future: Future[Answer], workspace: Workspace) -> Answer:
    while not wait([future], _POLL_S).done:
        workspace.raise_if_stopped()
    return future.result()


class Builders(Generic[Key]):
    def __init__(self, start: Callable[[Workspace], Runners], workspace: Workspace) -> None:
        self._start, self._workspace = start, workspace
        self._ended = threading.Event()
        self._own = replace(workspace, stop=self._ended)
        self._locks = Locks(HostSettings().lock_dir, self._own.raise_if_stopped)
        self._count = min(_MOST, len(os.sched_getaffinity(0)))
        self._threads = ThreadPoolExecutor(self._count)
        self._runners: dict[int, Runners] = {}
        self._builds: dict[Key, Future[m.Artifact | None]] = {}
        self._expected: dict[Key, m.Compile] = {}
        self._device_refuses = False

    def expect(self, requests: Mapping[Key, m.Compile]) -> None:
        """Starts no process for them until `begin` is called, since they may all be in the cache."""
        self._expected = {key: request for key, request in requests.items() if key not in self._builds}
        if self._runners:
            self.begin()

    def begin(self) -> None:
        if self._count > 1 and len(self._expected) >= (1 if self._runners else _WORTH_STARTING):
            self._builds |= {key: self._threads.submit(self._build, one) for key, one in self._expected.items()}
            self._expected = {}

    def take(self, key: Key) -> m.Artifact | None:
        """Waits for the build, and raises `ChildFailed` if it failed. None if the main runner must build it instead."""
        self._expected.pop(key, None)
        build = self._builds.pop(key, None)
        return awaited(build, self._workspace) if build else None

    def close(self) -> None:
        self._ended.set()
        self._threads.shutdown(cancel_futures=True)
        for runners in self._runners.values():
            runners.close()

    def _build(self, request: m.Compile) -> m.Artifact | None:
        if self._device_refuses:
            return None
        if (thread := threading.get_ident()) not in self._runners:
            self._runners[thread] = self._start(self._own)
        try:
            runner = self._runners[thread].main()
        except DeviceError:  # a GPU in exclusive mode takes one process at a time
            self._device_refuses = True
            return None
        with self._locks.working():
            return runner.ask(request, m.Artifact, BUILD_TIMEOUT_S)
