"""Answers the pipeline's requests about one side's calls."""

import ctypes
import gc
import os
import random
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from kernwatch.kernels import Benchmark, Call, Parameters
from kernwatch.reports.terms import MAX_MESSAGE, clip
from kernwatch.workers.children.caller.autotuners import Autotuners, keep_caches_in
from kernwatch.workers.children.caller.clocks import Clock, GpuClock
from kernwatch.workers.children.caller.faults import Seal, explained, status_of
from kernwatch.workers.children.caller.problems import Problems
from kernwatch.workers.children.caller.tracing import Tracer
from kernwatch.workers.children.caller.trial import Trial
from kernwatch.workers.children.planner import libraries
from kernwatch.workers.children.planner.imports import Project
from kernwatch.workers.children.planner.loading import load_benchmark
from kernwatch.workers.children.planner.problem import seed_global_generators
from kernwatch.workers.wire import calls as m
from kernwatch.workers.wire.channel import Failed, Pulse, serve
from kernwatch.workers.wire.records import Values

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_scattered: list[object] = []


def _settle_the_heap() -> None:
    """Forks begin alike, so a side would put its arrays at the same addresses every time, and keep that luck.

    glibc's limits are set where a long-running program ends up. Until then, whether a temporary array is paged in
    again at each call depends on what the process happened to free before.
    """
    with suppress(AttributeError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 1 << 30)
    chance = random.SystemRandom()
    holes = [bytearray(chance.randrange(1 << size)) for size in range(4, 18) for _ in range(chance.randrange(1, 12))]
    _scattered.extend(chance.sample(holes, len(holes) // 2))


class Caller:
    _trial: Trial

    def __init__(self, pulse: Pulse) -> None:
        self._pulse = pulse
        self._root = Path()
        self._clock: Clock | None = None
        self._fullest = 0.0
        self._seal = Seal()

    def start(self, request: m.Start) -> m.Done:
        _settle_the_heap()
        self._request, self._root = request, Path(request.root)
        keep_caches_in(Path(request.caches), Path(request.own))
        self._variables = dict(os.environ)
        folder = self._root / request.folder
        self._project = Project(self._root, folder, request.path, request.working_tree, Path(request.own, "bytecode"))
        bench = load_benchmark(folder / "bench.py", self._root)
        assert isinstance(bench, Benchmark)
        self._problems = Problems(bench, Path(request.own, "problems"), self._release)
        for subject in request.foresee:
            self._open(subject)
        for subject in request.rehearse:
            self.arrange(m.Arrange(subject=subject))
            self.conclude(m.Conclude())
        return m.Done()

    def meet(self, request: m.Meet) -> m.Met:
        return m.Met(meetings=[self._meeting(subject) for subject in request.subjects])

    def pose(self, request: m.Pose) -> m.Posed:
        with self._classifying():
            return self._problems.of_case(request.case).pose()

    def compare_problem(self, request: m.CompareProblem) -> m.Objection:
        return m.Objection(message=self._problems.of_case(request.case).difference(Path(request.other, "problems")))

    def judge(self, request: m.Judge) -> m.Objection:
        problems = self._problems.of_case(request.case)
        with np.load(request.path, allow_pickle=False) as file:
            unjudged = problems.sampled and problems.bench._check
            message = None if unjudged else problems.problem.objection(dict(file))
        return m.Objection(message=message and clip(message))

    def arrange(self, request: m.Arrange) -> m.Arranged:
        call, clock = self._open(request.subject)
        self._fullest = 0
        with self._classifying():
            problems = self._problems.of_case(request.subject.case)
            self._trial = Trial(call, problems, clock, self._pulse, self._request.harmless_feedback)
            return self._trial.warm_up()

    def verify(self, request: m.Verify) -> m.Verified:
        with self._classifying():
            self._trial.verify(Path(request.keep) if request.keep else None)
            remembers = self._trial.speed_up_on_seen_inputs()
        self._let_go()
        return m.Verified(remembers=remembers, gpu_share=self._fullest)

    def turn(self, request: m.Turn) -> m.Turned:
        with self._classifying():
            return self._trial.turn(request)

    def conclude(self, request: m.Conclude) -> m.Concluded:
        with self._classifying():
            autotuners = Autotuners()
            self._trial.verify_again()
            concluded = m.Concluded(activities=self._trial.activities(), autotuned=autotuners.choices())
        self._let_go()
        return concluded

    def trace(self, request: m.TraceLines) -> m.Lines:
        with self._classifying():
            lines = Tracer(self._root, self._trial).trace(request.seconds)
        self._let_go()
        return lines

    def list_imports(self, request: m.ListImports) -> m.Imports:
        project, changed = self._project, sorted(os.environ.items() - self._variables.items())
        return m.Imports(
            libraries=project.libraries(),
            project=sorted(project.names),
            files=project.files(),
            variables={name: value for name, value in changed if name.isidentifier() and len(value) < MAX_MESSAGE},
            stray=project.stray(),
        )

    def explain(self, error: BaseException) -> str:
        return explained(error, self._root)

    def _call(self, case: Values, variant: Values) -> Call | None:
        seed_global_generators()
        given = self._problems.bench._kernels["python"](Parameters(case), Parameters(variant))
        if not isinstance(given, Call | None):
            raise TypeError(f"a kernel function for python returns a Call, or None; not {given!r}")
        return given

    def _open(self, subject: m.Subject) -> tuple[Call, Clock]:
        start = self._request
        with self._classifying():
            if not (call := self._call(subject.case, subject.variant)):
                raise ValueError("the kernel function gave a Call at first, and now gives None")
            if self._clock is None:  # only now, so that CUPTI is the one that the call's library has loaded
                self._clock = (GpuClock if start.gpu else Clock)(start.cache == "cold", start.host_cache_bytes)
            return call, self._clock

    def _meeting(self, subject: m.Subject) -> m.Meeting:
        self._pulse.beat(0)
        try:
            call = self._call(subject.case, subject.variant)
        except (Exception, SystemExit) as error:
            return m.Meeting(status=status_of(error), message=clip(self.explain(error)))
        return m.Meeting(device=call.device, whole_call=call.timing == "call") if call else m.Meeting()

    @contextmanager
    def _classifying(self) -> Iterator[None]:
        try:
            yield
        except Failed:
            raise
        except (Exception, SystemExit) as error:
            raise Failed(status_of(error), self.explain(error)) from None

    def _let_go(self) -> None:
        self._seal.require_unbroken()
        del self._trial
        gc.collect()
        self._release()

    def _release(self) -> None:
        """The libraries keep what they have freed until now, so this is the most that they needed."""
        self._fullest = max(self._fullest, self._clock.gpu_share if self._clock else 0)
        for library in libraries.imported():
            library.release()


def serve_calls(pulse: Pulse) -> None:
    caller = Caller(pulse)
    once = caller.start, caller.meet, caller.pose, caller.compare_problem, caller.judge, caller.list_imports
    serve(*once, caller.arrange, caller.verify, caller.turn, caller.conclude, caller.trace, explain=caller.explain)
