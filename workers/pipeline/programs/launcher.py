"""The process that starts both sides' programs, so that they get the same environment."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from kernwatch.workers.host.child import Answer, Child, Workspace
from kernwatch.workers.wire.channel import Said

_READING_S = 60  # for what it does between commands. It keeps each command's own limit


class Launcher:
    def __init__(self, workspace: Workspace, writable: Sequence[Path], gpu: bool) -> None:
        self.workspace = workspace
        self._start = partial(Child, "kernwatch.workers.children.launcher", workspace, writable, gpu=gpu)
        self._child = self._start()

    def ask(self, request: Said, answer: type[Answer], timeout: float = _READING_S) -> Answer:
        if not self._child.alive:
            self._child = self._start()
        return self._child.ask(request, answer, timeout)

    def close(self) -> None:
        self._child.close()
