"""A side's first process: it finds out which variants exist, makes the problems, compiles and verifies."""

import time
from collections.abc import Iterable, Sequence

from kernwatch.reports.models import Values, label
from kernwatch.workers.host.child import Answer, ChildFailed
from kernwatch.workers.pipeline.calls.callers import Caller, Parents
from kernwatch.workers.pipeline.calls.candidate import CallCandidate
from kernwatch.workers.pipeline.calls.side import Side
from kernwatch.workers.pipeline.planning import PLAN_TIMEOUT_S, STRICTER_BASE, BenchmarkError
from kernwatch.workers.pipeline.work import Work
from kernwatch.workers.wire import calls as m
from kernwatch.workers.wire.channel import Said

_FIRST_CALL_TIMEOUTS = 20  # it compiles and autotunes


def first_call_timeout_s(work: Work) -> float:
    return _FIRST_CALL_TIMEOUTS * work.method.timeout_s


class StrayModule(BenchmarkError):
    """A project module came from outside the checkout. Both sides could be running it, so they cannot be compared."""


class Verifier:
    def __init__(self, side: Side, parents: Parents, work: Work) -> None:
        self.side, self._parents, self._work = side, parents, work
        self._caller: Caller | None = None
        self._built = self._starting = False
        self._build_ns = 0.0
        self._broken: ChildFailed | None = None
        self._posed: dict[str, m.Posed | ChildFailed] = {}

    def build(self) -> None:
        if self._built:
            return
        self._built, start = True, time.perf_counter_ns()
        try:
            self.side.build()
        except ChildFailed as error:
            self._broken = ChildFailed("build_failed", str(error), 0)
        if (calls := self.side.planner.plan().calls) and calls.build:
            self._build_ns = time.perf_counter_ns() - start

    def start(self) -> None:
        """Without waiting, so that both sides import at once."""
        if not (self._broken or (self._caller and self._caller.alive)):
            self._caller, self._starting = Caller(self._parents.of(self.side), self.side), True

    def wait_for_the_start(self) -> None:
        if self._caller and self._caller.alive and self._starting:
            try:
                self._caller.hear(m.Done)
            except ChildFailed as error:
                self._broken = error
            self._starting = False

    def meet(self, subjects: Sequence[m.Subject]) -> list[m.Meeting]:
        try:
            meetings = self._ask(m.Meet(subjects=list(subjects)), m.Met).meetings
            if len(meetings) != len(subjects):
                raise ChildFailed("crashed", "its process gave an unusable answer", 0)
        except ChildFailed as error:
            if len(subjects) > 1 and not self._broken:
                return [meeting for subject in subjects for meeting in self.meet([subject])]
            return [m.Meeting(status=error.status, message=str(error))] * len(subjects)
        return meetings

    def verify(self, candidate: CallCandidate, keep: bool = False) -> None:
        """Raises `BenchmarkError` where the case's inputs or reference are at fault. keep: its outputs, for `judge`."""
        if candidate.verified or not candidate.ok:
            return
        timeout = first_call_timeout_s(self._work)
        try:
            candidate.problem = self._pose(candidate.subject.case)
            candidate.workload = candidate.problem.inputs
            arranged = self._ask(m.Arrange(subject=candidate.subject), m.Arranged, timeout)
            verified = self._ask(m.Verify(keep=str(self.side.outputs) if keep else None), m.Verified, timeout)
        except ChildFailed as error:
            candidate.status, candidate.message = error.status, str(error)
            self.note_imports()
            if error.status != "build_failed":
                self.close()  # whatever it did to its process, or holds of the GPU, must not reach the next
            return
        candidate.verified, candidate.remembers, candidate.gpu_share = True, verified.remembers, verified.gpu_share
        candidate.build_ns = self._build_ns + max(0, arranged.first_ns - arranged.call_ns)

    def difference(self, case: Values, other: Side) -> str | None:
        try:
            return self._ask(m.CompareProblem(case=case, other=str(other.folder)), m.Objection).message
        except ChildFailed as error:
            raise BenchmarkError(str(error)) from None

    def judge(self, candidate: CallCandidate) -> None:
        """Holds the other commit's outputs to this one's tolerances too, or a commit could excuse its own error."""
        request = m.Judge(case=candidate.subject.case, path=str(candidate.side.outputs))
        try:
            message = self._ask(request, m.Objection).message
        except ChildFailed as error:
            message = f"its output could not be checked: {error}"
        if message:
            candidate.status, candidate.message = "wrong", f"{message}. {STRICTER_BASE}"

    def note_imports(self) -> None:
        if not (self._caller and self._caller.alive) or self._starting:
            return
        try:
            imports = self._ask(m.ListImports(), m.Imports)
        except ChildFailed:
            return
        if imports.stray and self._work.across_commits:
            raise StrayModule(imports.stray)
        earlier = self.side.imports or imports
        both = {name: _merged(getattr(earlier, name), getattr(imports, name)) for name in ("libraries", "files")}
        self.side.imports = imports.model_copy(update=both)
        self.side.variables |= {
            name: value for name, value in imports.variables.items() if name not in self.side.variables
        }

    def close(self) -> None:
        if self._caller:
            self._caller.end()

    def _pose(self, case: Values) -> m.Posed:
        if label(case) not in self._posed:
            try:
                self._posed[label(case)] = self._ask(m.Pose(case=case), m.Posed)
            except ChildFailed as error:
                self._posed[label(case)] = error
        posed = self._posed[label(case)]
        if isinstance(posed, m.Posed):
            return posed
        raise posed if posed.status == "unsupported" else BenchmarkError(f"{label(case)}: {posed}")

    def _ask(self, request: Said, answer: type[Answer], timeout: float = PLAN_TIMEOUT_S) -> Answer:
        self.start()
        self.wait_for_the_start()
        if self._broken:
            raise self._broken
        assert self._caller is not None
        return self._caller.ask(request, answer, timeout)


def _merged(first: Iterable[str], second: Iterable[str]) -> list[str]:
    return list(dict.fromkeys([*first, *second]))
