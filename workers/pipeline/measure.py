"""One benchmark, from its folder to its results: plan, build, verify, time."""

import dataclasses
import tempfile
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from kernwatch.reports.backends import Backend
from kernwatch.reports.models import MAX_NAME, Device, Gap, Result, clip
from kernwatch.reports.unmatched import Stage, Unmatched
from kernwatch.workers.backends import traits
from kernwatch.workers.checkouts.checkout import Checkout
from kernwatch.workers.checkouts.configuration import Configuration
from kernwatch.workers.checkouts.overlay import lay_over
from kernwatch.workers.host.child import Interpreter, Stopped, Workspace
from kernwatch.workers.host.locks import Locks
from kernwatch.workers.host.trouble import HostTrouble
from kernwatch.workers.pipeline import matching
from kernwatch.workers.pipeline.calls.cases import NO_GPU, has_calls_for, lacks_gpu, measure_calls
from kernwatch.workers.pipeline.interpreters import Environments, choose_interpreter, configuration_of
from kernwatch.workers.pipeline.kernels.cases import measure_kernels
from kernwatch.workers.pipeline.planning import BenchmarkError, Planner
from kernwatch.workers.pipeline.programs.cases import measure_programs
from kernwatch.workers.pipeline.results import to_result
from kernwatch.workers.pipeline.timing import Method
from kernwatch.workers.pipeline.tuning.tune import tune
from kernwatch.workers.pipeline.work import Finding, Progress, Way, Work
from kernwatch.workers.settings import HostSettings
from kernwatch.workers.task import Folders, Options
from kernwatch.workers.wire.messages import Describe, Plan, PlannedCase

if TYPE_CHECKING:
    from kernwatch.workers.host.sandbox import Sandbox

__all__ = ["Progress", "Stopped", "measure"]

DEFAULT_THRESHOLD_PERCENT = 1.0


_WAYS: dict[str, Way] = {"kernels": measure_kernels, "calls": measure_calls, "programs": measure_programs}


def measure(
    folders: Folders,
    head: Checkout,
    base: Checkout | None,
    devices: Sequence[Device],
    options: Options,
    *,
    share: float = 1,
    cache_dir: Path | None = None,
    sandbox: "Sandbox | None" = None,
    stop: threading.Event | None = None,
    ceilings: Callable[[Device], Device] = lambda device: device,
    environments: Environments | None = None,
) -> Generator[Result | Gap | Progress, None, None]:
    """Compares head with base, or where there is no base, every variant with the baseline variant.

    share: this call's part of the report's allowance for false flags.
    cache_dir: for builds. The measured code can write to it.
    stop: raises `Stopped` once it is set.
    ceilings: adds a device's ceilings, for a benchmark that declares its bytes or operations.
    environments: where the Python environments that commits ask for are kept.
    """
    settings = HostSettings()
    cache = (cache_dir or settings.cache_dir / "builds").absolute()
    cache.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="kernwatch-", ignore_cleanup_errors=True))
        workspace = Workspace(Path(scratch), sandbox, stop)
        locks = Locks(settings.lock_dir, workspace.raise_if_stopped)
        task = _Task(folders, head, base, devices, options, workspace, locks, stack)
        try:
            yield from task.start(environments or Environments(settings.cache_dir.absolute() / "environments"))
            yield from task.run(share, cache, ceilings)
        except BenchmarkError as error:
            if options.wants_benchmark(task.name):
                fault = folders.head is not None and not error.foreign
                yield Gap(benchmark=None if error.foreign else task.name, reason=clip(str(error)), error=fault)
        except HostTrouble as error:
            yield Gap(benchmark=task.name, reason=clip(str(error)), host=True)


class _Task:
    def __init__(
        self,
        folders: Folders,
        head: Checkout,
        base: Checkout | None,
        devices: Sequence[Device],
        options: Options,
        workspace: Workspace,
        locks: Locks,
        stack: ExitStack,
    ) -> None:
        self._devices, self._options = devices, options
        self._workspace, self._locks, self._stack = workspace, locks, stack
        head = dataclasses.replace(head, root=head.root.resolve())
        base = base and dataclasses.replace(base, root=base.root.resolve())
        self.name = clip(Path(folders.path).name or head.name, MAX_NAME)
        self._laid: set[str] = set()
        if base and folders.head and not folders.base:
            self._laid = lay_over(head, base.root, folders.head, replace=False)
        self._folders, self._checkouts = folders, (head, base)
        self._head: Planner | None = None
        self._base: Planner | None = None
        self._broken_base: BenchmarkError | None = None

    def start(self, environments: Environments) -> Iterator[Progress]:
        """Starts each commit's planner. A base without `[tool.kernwatch]` uses head's."""
        (head, base), folders = self._checkouts, self._folders
        configuration = configuration_of(head) or Configuration()
        with self._locks.working():
            if folders.head:
                interpreter = yield from self._interpreter(head, configuration, environments)
                self._head = self._base = self._planner(head, folders.head, configuration, interpreter)
            if not base:
                return
            try:
                if own := configuration_of(base):
                    configuration = own
                interpreter = yield from self._interpreter(base if own else head, configuration, environments)
                self._base = self._planner(base, folders.base or folders.path, configuration, interpreter)
            except BenchmarkError as error:
                self._base, self._broken_base = None, error

    def run(self, share: float, cache: Path, ceilings: Callable[[Device], Device]) -> Iterator[Result | Gap | Progress]:
        with self._locks.working():
            head, base, broken_base = self._plans()
        plan = head or base
        assert plan is not None
        self.name = plan.name or self.name
        if not self._options.wants_benchmark(self.name):
            yield self._left_out("benchmark", [self.name])
            return
        unknown_base = bool(broken_base and not self._laid)
        if unknown_base:
            yield Gap(benchmark=self.name, reason=clip(f"nothing to compare with, as base is broken: {broken_base}"))

        plans = [one for one in (base, head) if one]
        devices = [one for one in self._devices if one.backend != "python" or has_calls_for(one, plans)]
        planned = [(device, cases) for device in devices if (cases := self._cases(device.backend, base, head))]
        if lacks_gpu(self._devices, plans):
            yield Gap(benchmark=self.name, backend="python", reason=NO_GPU)
        elif not planned:
            yield self._left_out(
                *matching.last_stage(plan, [device.backend for device in self._devices], self._options)
            )
        comparisons = sum(all(match) for _, cases in planned for _, matches in cases for match in matches)
        threshold, notes = self._threshold(base, head)
        method = Method(
            cache=plan.cache if plan.suite else self._options.cache or plan.cache,
            harmless_feedback=all(one.harmless_feedback for one in (head, base) if one),
            threshold=threshold / 100,
            share=share / max(comparisons, 1),
            measure_identical=self._options.measure_identical,
            budget_s=self._options.budget,
            timeout_s=self._options.timeout,
        )
        done, total = 0, sum(len(cases) for _, cases in planned)
        for device, cases in planned:
            if any(case.bytes or case.operations for case, _ in cases):
                device = ceilings(device)
            work = Work(
                self.name,
                device,
                cases,
                self._base,
                self._head,
                self._laid,
                method,
                self._workspace,
                self._locks,
                cache,
                self._options,
            )
            for event in self._stack.enter_context(closing(self._events(work))):
                if isinstance(event, Finding):
                    event.verdict = None if unknown_base else event.verdict
                    event.notes += notes
                    yield to_result(event, work)
                elif isinstance(event, Progress):
                    yield dataclasses.replace(event, done=done + event.done, total=total - len(cases) + event.total)
                else:
                    yield event
            done += len(cases)

    def _events(self, work: Work) -> Generator[Finding | Gap | Progress, None, None]:
        way = _WAYS[traits(work.device.backend).way]
        with work.kept:
            yield from tune(work, way, self._options.tune) if self._options.tune else way(work)

    def _threshold(self, base: Plan | None, head: Plan | None) -> tuple[float, list[str]]:
        """The stricter threshold, so that a commit cannot excuse its own regression, and a note if they differ."""
        if self._options.threshold:
            return self._options.threshold, []
        own = [plan.threshold or DEFAULT_THRESHOLD_PERCENT for plan in (base, head) if plan]
        note = f"the threshold changed from {own[0]:g}% to {own[-1]:g}%, and the stricter applies"
        return min(own), [note] * (own[0] != own[-1])

    def _left_out(self, stage: Stage, names: Sequence[str]) -> Progress:
        return Progress(f"{self.name}: no {stage} to measure", 0, 0, Unmatched.of(stage, names))

    def _interpreter(
        self, checkout: Checkout, configuration: Configuration, environments: Environments
    ) -> Generator[Progress, None, Interpreter]:
        if self._options.suite:  # which has no bench.py to run
            return Interpreter()
        python, workspace = self._options.python, self._workspace
        return (yield from choose_interpreter(checkout, configuration, python, environments, workspace))

    def _planner(
        self, checkout: Checkout, folder: str, configuration: Configuration, interpreter: Interpreter
    ) -> Planner:
        backends = list(dict.fromkeys(device.backend for device in self._devices))
        request = Describe(
            root=str(checkout.root),
            python_path=[*(str(checkout.root / path) for path in configuration.path), *checkout.python_path],
            working_tree=str(checkout.working_tree) if checkout.working_tree else None,
            folder=folder,
            backends=backends,
            full=self._options.full,
            variants=self._options.variants,
            searching=self._options.tune is not None,
            suite=self._options.suite.model_dump(exclude_none=True) if self._options.suite else None,
        )
        return self._stack.enter_context(closing(Planner(checkout, request, self._workspace, interpreter)))

    def _plans(self) -> tuple[Plan | None, Plan | None, BenchmarkError | None]:
        head = self._head.plan() if self._head else None
        try:
            if self._broken_base:
                raise self._broken_base
            return head, self._base.plan() if self._base else None, None
        except BenchmarkError as error:
            if head is None:
                raise
            return head, None, error

    def _cases(
        self, backend: Backend, base: Plan | None, head: Plan | None
    ) -> list[tuple[PlannedCase, list[matching.Match]]]:
        old, new = (
            {matching.key(case.values): case for case in (plan.cases.get(backend, []) if plan else [])}
            for plan in (base, head)
        )
        wants, found = self._options.wants_variant, []
        for key, case in (new | {key: case for key, case in old.items() if key not in new}).items():
            if self._base is self._head:
                matches = matching.against_baseline([variant for variant in case.variants if wants(variant.values)])
            else:
                before, after = (side[key].variants if key in side else [] for side in (old, new))
                firsts = (plan.first_values if plan else {} for plan in (base, head))
                matches = matching.across_commits(before, after, *firsts)
                matches = [match for match in matches if (one := match[1] or match[0]) and wants(one.values)]
            # A program's cases are its entries, which are filtered once it has been built.
            if (matches or self._options.tune) and (
                traits(backend).way == "programs" or self._options.wants_case(case.values)
            ):
                found.append((case, matches))
        return found
