"""The pipeline's handle on one commit's planner."""

from typing import TypeVar

from kernwatch.workers.checkouts.checkout import Checkout
from kernwatch.workers.host.child import PLANNER, Child, ChildFailed, Interpreter, Workspace
from kernwatch.workers.wire import plans as m
from kernwatch.workers.wire.channel import Failed, Said

Answer = TypeVar("Answer", bound=Said)

PLAN_TIMEOUT_S = 600
STRICTER_BASE = "Head's tolerance or check allows this, but base's stricter one applies"


class BenchmarkError(Exception):
    """A mistake in a `bench.py`, with its file and line."""

    def __init__(self, message: str, foreign: bool = False, of_variant: bool = False) -> None:
        """foreign: the file is an unrelated program called `bench.py`. of_variant: only one variant is affected."""
        super().__init__(message)
        self.foreign, self.of_variant = foreign, of_variant


class Planner:
    def __init__(self, checkout: Checkout, request: m.Describe, workspace: Workspace, interpreter: Interpreter) -> None:
        """Starts the child on its plan without waiting for it, so that several import side by side."""
        self.checkout, self.request, self.interpreter, self._workspace = checkout, request, interpreter, workspace
        self.folder = request.folder
        self._child = self._start()
        self._plan: m.Plan | None = None
        self._told = True
        self._child.tell(request)

    @property
    def has_calls(self) -> bool:
        return bool(self._plan and self._plan.calls)

    def plan(self) -> m.Plan:
        if not self._child.alive:
            self._child, self._plan, self._told = self._start(), None, False
        if self._plan is None:
            request, self._told = None if self._told else self.request, False
            self._plan = self._ask(request, m.Plan)
        return self._plan

    def ask(self, request: Said, answer: type[Answer]) -> Answer:
        self.plan()
        return self._ask(request, answer)

    def check(self, subject: m.Subject, outputs: m.Outputs, base: "Planner | None" = None) -> None:
        """Raises `Failed` if the outputs are wrong. So does an error in the check, as poison can break any `unpack`.

        base: its check must accept the outputs too, or a commit could excuse its own error.
        """
        try:
            answer = self.ask(
                m.Check(subject=subject, outputs=outputs, keep=bool(base and not outputs.draw)), m.Objection
            )
            message = answer.message
            if base and answer.kept:
                message = base.ask(m.Judge(case=subject.case, path=answer.kept), m.Objection).message
                message = message and f"{message}. {STRICTER_BASE}"
        except BenchmarkError as error:
            message = f"its output could not be checked: {error}"
        if message:
            raise Failed("wrong", message)

    def close(self) -> None:
        self._child.close()

    def _start(self) -> Child:
        return Child(PLANNER, self._workspace, [self.checkout.root], python=self.interpreter, family="first")

    def _ask(self, request: Said | None, answer: type[Answer]) -> Answer:
        try:
            return self._child.ask(request, answer, PLAN_TIMEOUT_S)
        except ChildFailed as error:
            where = "" if self._child.alive else f"{self.request.folder}/bench.py: "
            raise BenchmarkError(
                f"{where}{error}", error.status == "unsupported", error.status == "build_failed"
            ) from None
