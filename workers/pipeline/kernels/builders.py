"""Runner processes that only build, side by side, ahead of the one that verifies and times."""

import os
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Generic, TypeVar

from kernwatch.workers.host.child import Workspace
from kernwatch.workers.pipeline.kernels.background import Background
from kernwatch.workers.pipeline.kernels.runners import DeviceError, Runners
from kernwatch.workers.wire import messages as m

Key = TypeVar("Key")

BUILD_TIMEOUT_S = 600
_MOST = 8  # each opens the device, which on a GPU takes some hundred MB of its memory
_WORTH_STARTING = 4  # builds


class Builders(Generic[Key]):
    def __init__(self, start: Callable[[Workspace], Runners], workspace: Workspace) -> None:
        self._start = start
        self._count = min(_MOST, len(os.sched_getaffinity(0)))
        self._background = Background(workspace, self._count)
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
            for key, request in self._expected.items():
                self._builds[key] = self._background.threads.submit(self._build, request)
            self._expected = {}

    def take(self, key: Key) -> m.Artifact | None:
        """Waits for the build, and raises `ChildFailed` if it failed. None if the main runner must build it instead."""
        self._expected.pop(key, None)
        build = self._builds.pop(key, None)
        return self._background.result(build) if build else None

    def close(self) -> None:
        self._background.close()
        for runners in self._runners.values():
            runners.close()

    def _build(self, request: m.Compile) -> m.Artifact | None:
        if self._device_refuses:
            return None
        if (thread := threading.get_ident()) not in self._runners:
            self._runners[thread] = self._start(self._background.workspace)
        try:
            runner = self._runners[thread].main()
        except DeviceError:  # a GPU in exclusive mode takes one process at a time
            self._device_refuses = True
            return None
        with self._background.locks.working():
            return runner.ask(request, m.Artifact, BUILD_TIMEOUT_S)
