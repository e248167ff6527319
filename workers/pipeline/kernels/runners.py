"""The processes that have a task's device open: one that stays, and a new one for each flag to be confirmed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from kernwatch.reports.models import Device
from kernwatch.workers.host.child import Child, ChildFailed, Workspace
from kernwatch.workers.host.forking import Family
from kernwatch.workers.wire import messages as m

RUNNER = "kernwatch.workers.children.runner"
OPEN_TIMEOUT_S = 120


class DeviceError(Exception):
    """The device cannot be opened, which is no kernel's fault."""


class Runners:
    def __init__(self, device: Device, workspace: Workspace, cache: Path, checkouts: Sequence[Path]) -> None:
        self.device, self.workspace = device, workspace
        self._writable = [*checkouts, cache]
        self._open = m.Open(device=device.model_copy(update={"ceilings": None}), cache_dir=str(cache))
        self._main, self._main_is_open = self._start(), False  # it starts up while the first case is prepared
        self._forker: Child | None = None

    def main(self) -> Child:
        if not self._main.alive:
            self._main, self._main_is_open = self._start(), False
        if not self._main_is_open:
            self._open_in(self._main)
            self._main_is_open = True
        return self._main

    @contextmanager
    def fresh(self) -> Iterator[Child]:
        """A process that has run no kernel. Imports are slow, so it is forked from one that has only done those."""
        try:
            forker = self._fork()
        except DeviceError:
            if not self._main.alive:
                raise
            self._main.close()  # a GPU in exclusive mode takes one process at a time
            forker = self._fork()
        try:
            yield forker
        except BaseException:
            forker.close()
            raise
        with suppress(ChildFailed):
            if forker.alive:
                forker.ask(m.Leave(), m.Done, OPEN_TIMEOUT_S)

    def close(self) -> None:
        """They are started again when next needed."""
        self._main.close()
        if self._forker:
            self._forker.close()

    def _fork(self) -> Child:
        if self._forker is None or not self._forker.alive:
            self._forker = self._start("confirming")
        try:
            self._open_in(self._forker, m.Fork(backend=self.device.backend))
        except DeviceError:
            self._forker.close()
            raise
        return self._forker

    def _start(self, family: Family = "first") -> Child:
        return Child(RUNNER, self.workspace, self._writable, gpu=self.device.kind == "gpu", family=family)

    def _open_in(self, runner: Child, *first: m.Fork) -> None:
        try:
            for request in (*first, self._open):
                runner.ask(request, m.Done, OPEN_TIMEOUT_S)
        except ChildFailed as error:
            raise DeviceError(f"the device could not be opened: {error}") from None
