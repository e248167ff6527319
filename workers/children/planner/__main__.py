"""Loads a `bench.py` and answers questions about it."""

import ast
import hashlib
import importlib
import inspect
import operator
import os
import shutil
import sys
import textwrap
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from kernwatch.kernels import Kernel, Parameters
from kernwatch.kernels._suite import Suite, suite_from
from kernwatch.reports.backends import Backend
from kernwatch.reports.terms import clip, label
from kernwatch.workers.children.planner import layout, power
from kernwatch.workers.children.planner.calls import plan_calls
from kernwatch.workers.children.planner.floats import storable
from kernwatch.workers.children.planner.imports import Project
from kernwatch.workers.children.planner.launches import describe_launch
from kernwatch.workers.children.planner.loading import is_ours, load_benchmark, missing_package
from kernwatch.workers.children.planner.on_host import OnHost
from kernwatch.workers.children.planner.problem import Problem, make_inputs, module_state
from kernwatch.workers.children.planner.space import Space
from kernwatch.workers.children.planner.suites import plan_suite
from kernwatch.workers.wire import plans as m
from kernwatch.workers.wire.channel import Failed, serve
from kernwatch.workers.wire.records import Values

_KEPT_BYTES = 256 << 20  # of problems on disk, which the next device would otherwise have to compute again


class Planner:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._root = self._file = Path()
        self._line: int | None = None
        self._problems: dict[str, Problem] = {}
        self._doubts: dict[str, list[str]] = {}

    def describe(self, request: m.Describe) -> m.Plan:
        self._root = Path(request.root)
        self._file = self._root / request.folder / "bench.py"
        Project(self._root, self._file.parent, request.python_path, request.working_tree, self._scratch / "bytecode")
        bench = suite_from(request.suite) if request.suite else load_benchmark(self._file, self._root)
        if isinstance(bench, Suite):
            return plan_suite(bench, self._root, self._file.parent)
        self._bench = bench
        cases = bench._all_cases if request.full else bench._cases
        self._space = Space(bench, request.full, request.variants)
        with self._blaming(bench._where):
            variants = self._space.listed(cases, request.searching)
        planned = {
            backend: [self._describe_case(backend, *pair) for pair in zip(cases, variants, strict=True)]
            for backend in request.backends
            if backend in bench._kernels
        }
        mistakes = [variant.mistake for each in planned.values() for case in each for variant in case.variants]
        if mistakes and all(mistakes):
            raise Failed("crashed", str(mistakes[0]))
        return m.Plan(
            name=bench._name,
            threshold=bench._threshold,
            cache=bench._cache,
            harmless_feedback=bench._harmless_feedback,
            check=self._check_fingerprint(),
            first_values=self._space.first,
            cases=planned,
            calls=plan_calls(bench, self._root, self._file),
        )

    def survey(self, request: m.Survey) -> m.LegalVariants:
        return self._space.survey(request.case)

    def describe_case(self, request: m.DescribeCase) -> m.PlannedCase:
        return self._describe_case(request.backend, request.case, request.variants)

    def prepare(self, request: m.Prepare) -> m.Prepared:
        case = request.subject.case
        problem, kernels = self._problem(case), self._kernels(request.subject)
        try:
            with self._blaming(self._bench._kernels[request.subject.backend]):
                prepared = layout.prepare(problem, kernels, self._folder(case))
        except Exception as error:
            raise Failed("build_failed", self.explain(error)) from None
        return prepared.model_copy(update={"doubts": list(map(clip, self._doubts[label(case)] + prepared.doubts))})

    def check(self, request: m.Check) -> m.Objection:
        outputs, kept = request.outputs, self._scratch / "outputs.npz"
        problem = self._problem(request.subject.case).drawn(outputs.draw)
        assert problem is not None
        actual = layout.unpacked(problem, self._kernels(request.subject), outputs)
        for file in outputs.files.values():
            Path(file).unlink()
        if request.keep:  # first, as a check may change them
            np.savez(kept, *(storable(actual[name]) for name in sorted(actual)))
        message = problem.objection(actual, outputs.poison)
        return m.Objection(message=message and clip(message), kept=str(kept) if request.keep and not message else None)

    def judge(self, request: m.Judge) -> m.Objection:
        problem = self._problem(request.case)
        with np.load(request.path, allow_pickle=False) as file:
            actual = dict(zip(sorted(problem.expected), file.values(), strict=True))
        for name, (dtype, _) in problem.expected.layouts.items():
            if actual[name].dtype.kind == "V":  # NumPy's files forget a type that it does not know
                actual[name] = actual[name].view(dtype)
        message = problem.objection(actual)
        return m.Objection(message=message and clip(message))

    def export(self, request: m.ExportProblem) -> m.ProblemFile:
        path = self._scratch / "problem.npz"
        self._problem(request.case).export(path)
        return m.ProblemFile(case=request.case, path=str(path))

    def compare(self, request: m.ProblemFile) -> m.Objection:
        return m.Objection(message=self._problem(request.case).differs_from(request.path))

    def explain(self, error: BaseException) -> str:
        """Names the innermost line of the repository's own code."""
        file, line, text = str(self._file), self._line, f"{type(error).__name__}: {error}"
        for frame in traceback.extract_tb(error.__traceback__):
            library = "site-packages" in frame.filename or is_ours(frame.filename)
            if frame.filename == str(self._file) or (Path(frame.filename).is_relative_to(self._root) and not library):
                file, line = frame.filename, frame.lineno
        if isinstance(error, SyntaxError) and error.filename:
            file, line, text = error.filename, error.lineno, f"{type(error).__name__}: {error.msg}"
        if advice := missing_package(error):
            text = f"{text}. {advice}"
        self._line = None
        return f"{os.path.relpath(file, self._root)}:{line or 1}: {text}"

    @contextmanager
    def _blaming(self, function: Callable[..., Any] | None) -> Iterator[None]:
        """A fault in what a function returned has no frame of the user's, so it is put at that function's line."""
        code = getattr(function, "__code__", None)
        self._line = code.co_firstlineno if code else None
        yield
        self._line = None

    def _kernels(self, subject: m.Subject) -> list[Kernel]:
        function = self._bench._kernels[subject.backend]
        with self._blaming(function):
            given = function(Parameters(subject.case), Parameters(subject.variant))
            kernels = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
            if given == [] or not all(isinstance(kernel, Kernel) for kernel in kernels):
                raise TypeError(f"a kernel function returns a Kernel, a list of them, or None; not {given!r}")
        return [kernel for kernel in kernels if isinstance(kernel, Kernel)]

    def _describe_case(self, backend: Backend, case: Values, variants: list[Values]) -> m.PlannedCase:
        bench, planned = self._bench, []
        for variant in variants:
            if backend == "python":  # whose kernel function imports the project, which is left to its own processes
                planned.append(m.PlannedVariant(values=variant, launches=[]))
                continue
            try:
                if kernels := self._kernels(m.Subject(backend=backend, case=case, variant=variant)):
                    with self._blaming(bench._kernels[backend]):
                        launches = [describe_launch(one, backend, self._root, self._file.parent) for one in kernels]
                    planned.append(m.PlannedVariant(values=variant, launches=launches))
            except MemoryError:
                raise
            except Exception as error:
                planned.append(m.PlannedVariant(values=variant, launches=[], mistake=clip(self.explain(error))))
        moved, operations = (float(f(Parameters(case))) if f else None for f in (bench._bytes, bench._operations))
        return m.PlannedCase(values=case, variants=planned, bytes=moved, operations=operations)

    def _problem(self, case: Values) -> Problem:
        key = label(case)
        if key not in self._problems:
            if sum(problem.nbytes for problem in self._problems.values()) > _KEPT_BYTES:
                self._problems.clear()
                for old in self._scratch.glob("case-*"):
                    shutil.rmtree(old)
            folder, state = self._folder(case), module_state(self._bench)
            folder.mkdir(exist_ok=True)
            bench = OnHost(self._bench, for_kernels=True).bench if "python" in self._bench._kernels else self._bench
            with self._blaming(self._bench._inputs):
                inputs = make_inputs(bench, Parameters(case))
            with self._blaming(self._bench._reference):
                problem = Problem(bench, Parameters(case), inputs, folder)
                del inputs
                after = module_state(self._bench)
                problem.repeatable = len(state) == len(after) and all(map(operator.is_, state, after))
                self._doubts[key] = power.judge(problem)
            self._problems[key] = problem
        return self._problems[key]

    def _folder(self, case: Values) -> Path:
        return self._scratch / f"case-{hashlib.sha256(label(case).encode()).hexdigest()[:16]}"

    def _check_fingerprint(self) -> str:
        bench, source = self._bench, ""
        if inspect.isfunction(bench._check) and bench._check.__name__ != "<lambda>":
            source = ast.dump(ast.parse(textwrap.dedent(inspect.getsource(bench._check))))
        return hashlib.sha256(f"{bench._rtol} {bench._atol} {bool(bench._check)} {source}".encode()).hexdigest()


def load_ahead() -> None:
    """What each fork of this process would otherwise load on first use."""
    importlib.import_module("numpy.ma")


if __name__ == "__main__":
    planner = Planner(Path(sys.argv[1]))
    serve(
        planner.describe,
        planner.survey,
        planner.describe_case,
        planner.prepare,
        planner.check,
        planner.judge,
        planner.export,
        planner.compare,
        explain=planner.explain,
    )
