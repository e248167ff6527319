"""Loads a `bench.py` and answers questions about it."""

import ast
import codecs
import hashlib
import inspect
import os
import re
import sys
import textwrap
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from kernwatch.kernels import Benchmark, Kernel, Parameters
from kernwatch.kernels._suite import Suite, suite_from
from kernwatch.reports.backends import Backend
from kernwatch.reports.terms import clip, label
from kernwatch.workers.children.planner.launches import describe_launch
from kernwatch.workers.children.planner.problem import Problem, make_inputs, seed_global_generators
from kernwatch.workers.children.planner.suites import plan_suite
from kernwatch.workers.wire import plans as m
from kernwatch.workers.wire.channel import Failed, serve
from kernwatch.workers.wire.records import Values

MAX_COMBINATIONS = 10_000
_KEPT_BYTES = 1 << 30  # of problems, which the next device would otherwise have to compute again


class Planner:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._root = self._file = Path()
        self._line: int | None = None
        self._problems: dict[str, Problem] = {}

    def describe(self, request: m.Describe) -> m.Plan:
        self._root = Path(request.root)
        self._file = self._root / request.folder / "bench.py"
        sys.path[:0] = [str(self._file.parent), *request.python_path, str(self._root)]
        bench = suite_from(request.suite) if request.suite else self._load()
        if isinstance(bench, Suite):
            return plan_suite(bench, self._root, self._file.parent)
        self._bench = bench
        cases, variants = (bench._all_cases if request.full else bench._cases), bench._variants(request.full)
        if len(cases) * len(variants) > MAX_COMBINATIONS:
            raise ValueError(f"{len(cases)} cases of {len(variants)} variants are over the limit of {MAX_COMBINATIONS}")
        return m.Plan(
            name=bench._name,
            threshold=bench._threshold,
            cache=bench._cache,
            harmless_feedback=bench._harmless_feedback,
            check=self._check_fingerprint(),
            first_values=variants[0],
            cases={
                backend: [self._describe_case(backend, case, variants) for case in cases]
                for backend in request.backends
                if backend in bench._kernels
            },
        )

    def prepare(self, request: m.Prepare) -> m.Prepared:
        problem, kernels = self._problem(request.subject.case), self._kernels(request.subject)
        with self._blaming(self._bench._kernels[request.subject.backend]):
            return problem.prepare(kernels, self._scratch)

    def check(self, request: m.Check) -> m.Objection:
        message = self._problem(request.subject.case).check(self._kernels(request.subject), request.outputs)
        for file in request.outputs.files.values():
            Path(file).unlink()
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
            library = "site-packages" in frame.filename or frame.filename.startswith(_OWN_CODE)
            if frame.filename == str(self._file) or (Path(frame.filename).is_relative_to(self._root) and not library):
                file, line = frame.filename, frame.lineno
        if isinstance(error, SyntaxError) and error.filename:
            file, line, text = error.filename, error.lineno, f"{type(error).__name__}: {error.msg}"
        self._line = None
        return f"{os.path.relpath(file, self._root)}:{line or 1}: {text}"

    def _load(self) -> Benchmark | Suite:
        source = self._file.read_bytes()
        if source.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise ValueError("it is saved as UTF-16, which Python cannot read: save it as UTF-8")
        if not re.search(rb"kernwatch|\bbench\s*=|import bench\b", source):
            raise Failed("unsupported", f"{self._file.relative_to(self._root)} does not use kernwatch, and was not run")
        os.chdir(self._file.parent)
        module = sys.modules["bench"] = ModuleType("bench")
        module.__file__ = str(self._file)
        seed_global_generators()
        exec(compile(source, self._file, "exec", dont_inherit=True), vars(module))
        found = {value for value in vars(module).values() if isinstance(value, Benchmark | Suite)}
        if len(found) != 1:
            raise ValueError(f"a bench.py makes one Benchmark or Suite at its top level, and this makes {len(found)}")
        bench = found.pop()
        if isinstance(bench, Suite):
            return bench
        if bench._reference is None:
            raise ValueError("there is no @bench.reference function, so no kernel could be verified")
        if not bench._kernels:
            raise ValueError('there is no kernel function, such as @bench.kernel("c")')
        return bench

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
            if kernels := self._kernels(m.Subject(backend=backend, case=case, variant=variant)):
                with self._blaming(bench._kernels[backend]):
                    launches = [describe_launch(kernel, backend, self._root, self._file.parent) for kernel in kernels]
                planned.append(m.PlannedVariant(values=variant, launches=launches))
        moved, operations = (float(f(Parameters(case))) if f else None for f in (bench._bytes, bench._operations))
        return m.PlannedCase(values=case, variants=planned, bytes=moved, operations=operations)

    def _problem(self, case: Values) -> Problem:
        key = label(case)
        if key not in self._problems:
            if sum(problem.nbytes for problem in self._problems.values()) > _KEPT_BYTES:
                self._problems.clear()
            with self._blaming(self._bench._inputs):
                inputs = make_inputs(self._bench, Parameters(case))
            with self._blaming(self._bench._reference):
                self._problems[key] = Problem(self._bench, Parameters(case), inputs)
        return self._problems[key]

    def _check_fingerprint(self) -> str:
        bench, source = self._bench, ""
        if inspect.isfunction(bench._check) and bench._check.__name__ != "<lambda>":
            source = ast.dump(ast.parse(textwrap.dedent(inspect.getsource(bench._check))))
        return hashlib.sha256(f"{bench._rtol} {bench._atol} {bool(bench._check)} {source}".encode()).hexdigest()


_OWN_CODE = (str(Path(__file__).parents[2]), str(Path(inspect.getfile(Benchmark)).with_name("_")))

if __name__ == "__main__":
    planner = Planner(Path(sys.argv[1]))
    serve(planner.describe, planner.prepare, planner.check, planner.export, planner.compare, explain=planner.explain)
