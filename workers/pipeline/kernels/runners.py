"""The processes that have a task's device open: one that stays, and a new one for each flag to be confirmed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from kernwatch.reports.models import Device
from kernwatch.workers.host.child import RUNNER, Child, ChildFailed, Workspace
from kernwatch.workers.host.forking import Family
from kernwatch.workers.wire import messages as m

OPEN_TIMEOUT_S = 120


class DeviceError(Exception):
    """The device cannot be opened, which is no kernel's fault."""


class Runners:
    def __init__(self, device: Device, workspace: Workspace, cache: Path, checkouts: Sequence[Path]) -> None:
        self.device, self.workspace = device, workspace
        self._writable = [*checkouts, cache]
        self._open = m.Open(device=device.model_copy(update={"ceilings": None}), cache_dir=str(cache))
        self._opening: set[Child] = set()
        self._main = self._begin_opening(self._start())  # while the first case is prepared
        self._forker: Child | None = None
        self._spare = False
        """Whether the forker has a fork that has run no kernel."""
        self._flagged = False

    def main(self) -> Child:
        if not self._main.alive:
            self._main = self._begin_opening(self._start())
        return self._opened(self._main)

    def expect_another_flag(self) -> None:
        """Flags come in runs, so after one the next one's process opens the device while kernels are verified."""
        flagged, self._flagged = self._flagged, False
        if flagged and self._main.alive:  # or the device may take only one process at a time
            with suppress(DeviceError):
                self._begin_fork()

    def settle(self) -> None:
        """Waits for that process, whose start would disturb a timing."""
        if self._forker and self._forker.alive:
            with suppress(DeviceError):
                self._opened(self._forker)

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
        self._spare, self._flagged = False, True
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
        return self._opened(self._begin_fork())

    def _begin_fork(self) -> Child:
        if self._forker is None or not self._forker.alive:
            self._forker, self._spare = self._start("confirming"), False
        if not self._spare:
            _ask(self._forker, m.Fork(backend=self.device.backend))
            self._begin_opening(self._forker)
            self._spare = True
        return self._forker

    def _start(self, family: Family = "first") -> Child:
        return Child(RUNNER, self.workspace, self._writable, gpu=self.device.kind == "gpu", family=family)

    def _begin_opening(self, runner: Child) -> Child:
        runner.tell(self._open)
        self._opening.add(runner)
        return runner

    def _opened(self, runner: Child) -> Child:
        if runner in self._opening:
            self._opening.remove(runner)
            _ask(runner, None)
        return runner


def _ask(runner: Child, request: m.Fork | None) -> None:
    try:
        runner.ask(request, m.Done, OPEN_TIMEOUT_S)
    except ChildFailed as error:
        runner.close()
        raise DeviceError(f"the device could not be opened: {error}") from None
