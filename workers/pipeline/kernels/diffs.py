"""The difference between two kernels' generated code, as text."""

from concurrent.futures import Future
from contextlib import suppress

from kernwatch.workers.host.child import RUNNER, Child, ChildFailed
from kernwatch.workers.host.locks import Locks
from kernwatch.workers.pipeline.kernels.background import Background
from kernwatch.workers.pipeline.kernels.builders import BUILD_TIMEOUT_S
from kernwatch.workers.pipeline.kernels.candidate import KernelCandidate
from kernwatch.workers.pipeline.kernels.runners import Runners
from kernwatch.workers.wire import messages as m


class Diffs:
    """NVIDIA's disassembler takes most of a second, so for a GPU it runs while the kernels are verified and timed."""

    def __init__(self, runners: Runners, locks: Locks) -> None:
        self._runners, self._locks = runners, locks
        self._background = Background(runners.workspace, threads=1)
        self._child: Child | None = None
        self._texts: dict[str, Future[str] | str] = {}  # cases often share their code

    def begin(self, base: KernelCandidate, head: KernelCandidate) -> None:
        if self._runners.device.kind != "gpu":  # it would disturb the timing
            return
        if (request := self._request(base, head)) and (key := request.model_dump_json()) not in self._texts:
            self._texts[key] = self._background.threads.submit(self._aside, request)

    def take(self, base: KernelCandidate, head: KernelCandidate) -> str | None:
        if not (request := self._request(base, head)):
            return None
        if (key := request.model_dump_json()) not in self._texts:
            self._texts[key] = _text(request, self._runners.main(), self._locks)
        text = self._texts[key]
        return (text if isinstance(text, str) else self._background.result(text)) or None

    def close(self) -> None:
        self._background.close()
        if self._child:
            self._child.close()

    def _request(self, base: KernelCandidate, head: KernelCandidate) -> m.Diff | None:
        if not (base.artifacts and head.artifacts) or base.same_code(head):
            return None
        old, new = (list(dict.fromkeys(artifact.folder for artifact in one.artifacts)) for one in (base, head))
        return m.Diff(backend=self._runners.device.backend, base=old, head=new)

    def _aside(self, request: m.Diff) -> str:
        if not (self._child and self._child.alive):
            self._child = Child(RUNNER, self._background.workspace, family="first")
        return _text(request, self._child, self._background.locks)


def _text(request: m.Diff, runner: Child, locks: Locks) -> str:
    with suppress(ChildFailed), locks.working():
        return runner.ask(request, m.Text, BUILD_TIMEOUT_S).text
    return ""
