"""Threads that drive other runner processes while a task goes on verifying and timing."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from typing import TypeVar

from kernwatch.workers.host.child import Workspace
from kernwatch.workers.host.locks import Locks
from kernwatch.workers.settings import HostSettings

Answer = TypeVar("Answer")

_POLL_S = 0.1


class Background:
    """The threads use `workspace` and `locks`, whose waits `close` interrupts without stopping the task."""

    def __init__(self, task: Workspace, threads: int) -> None:
        self._task, self._closed = task, threading.Event()
        self.workspace = replace(task, stop=self._closed)
        self.locks = Locks(HostSettings().lock_dir, self.workspace.raise_if_stopped)
        self.threads = ThreadPoolExecutor(threads)

    def result(self, future: Future[Answer]) -> Answer:
        """Waits for it, unless the task is stopped first."""
        while not wait([future], _POLL_S).done:
            self._task.raise_if_stopped()
        return future.result()

    def close(self) -> None:
        self._closed.set()
        self.threads.shutdown(cancel_futures=True)
