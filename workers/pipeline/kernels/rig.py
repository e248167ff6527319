"""Builds, verifies and times variants on one device, and blames each failure on the variant that caused it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from kernwatch.workers.checkouts.checkout import Checkout
from kernwatch.workers.host.child import ChildFailed
from kernwatch.workers.pipeline.kernels.builders import BUILD_TIMEOUT_S, Builders
from kernwatch.workers.pipeline.kernels.candidate import KernelCandidate
from kernwatch.workers.pipeline.kernels.diffs import Diffs
from kernwatch.workers.pipeline.kernels.instructions import excused
from kernwatch.workers.pipeline.kernels.runners import Runners
from kernwatch.workers.pipeline.kernels.sanitizing import sanitize
from kernwatch.workers.pipeline.kernels.source import KernelSource
from kernwatch.workers.pipeline.timing import Sampler, Timing
from kernwatch.workers.pipeline.work import Work
from kernwatch.workers.wire import messages as m
from kernwatch.workers.wire.channel import Failed
from kernwatch.workers.wire.evidence import Evidence, ExplainKernels

_PROFILER_S = 90

Key = tuple[Path, str]
"""Identifies a build: the checkout's root, and the recipe."""


def _recipes(checkout: Checkout, launches: Sequence[m.Launch]) -> Iterator[tuple[Key, m.Recipe]]:
    """Each launch's recipe and key. The key includes an earlier launch's command, which may generate its source."""
    command = None
    for recipe in (launch.recipe for launch in launches):
        command = recipe.command or command
        yield (checkout.root, f"{recipe.model_dump_json()} {command!r}"), recipe


class Rig:
    def __init__(self, work: Work) -> None:
        """Its processes end with `work.kept`."""
        self.device, self.method, self.locks = work.device, work.method, work.locks
        self.sanitizes = work.options.sanitize
        roots = list(dict.fromkeys(planner.checkout.root for planner in (work.head, work.base) if planner))
        start = partial(Runners, work.device, cache=work.cache, checkouts=roots)
        self._runners = work.kept.enter_context(closing(start(work.workspace)))
        self._builders = work.kept.enter_context(closing(Builders[Key](start, work.workspace)))
        self.diffs = work.kept.enter_context(closing(Diffs(self._runners, work.locks)))
        self._artifacts: dict[Key, m.Artifact | Failed] = {}

    def restart(self) -> None:
        self._runners.close()

    def build_ahead(self, wanted: Iterable[tuple[Checkout, Sequence[m.Launch]]]) -> None:
        """Starts builds in parallel, unless one has a `Build` command, which writes to the shared checkout."""
        recipes = {key: (one, recipe) for one, launches in wanted for key, recipe in _recipes(one, launches)}
        if not any(recipe.command for _, recipe in recipes.values()):
            self._builders.expect({key: self._request(*recipes[key]) for key in recipes if key not in self._artifacts})

    def _request(self, checkout: Checkout, recipe: m.Recipe) -> m.Compile:
        return m.Compile(
            root=str(checkout.root),
            python_path=list(checkout.python_path),
            commit=checkout.commit,
            recipe=recipe,
            scratch=str(self._runners.workspace.scratch),
        )

    def build(self, candidate: KernelCandidate) -> None:
        if misuse := candidate.misuse_of_setup():
            candidate.status, candidate.message = "build_failed", misuse
            return
        # The command of a cached launch: another variant may have overwritten its files, so it runs again.
        passed_over = None
        for key, recipe in _recipes(candidate.planner.checkout, candidate.launches):
            if key in self._artifacts:
                passed_over = recipe.command or passed_over
            else:
                recipe, passed_over = recipe.model_copy(update={"command": recipe.command or passed_over}), None
                self._artifacts[key] = self._compile(candidate, recipe, key)
            artifact = self._artifacts[key]
            if isinstance(artifact, Failed):
                candidate.status, candidate.message, candidate.artifacts = artifact.status, str(artifact), []
                return
            candidate.artifacts.append(artifact)

    def _compile(self, candidate: KernelCandidate, recipe: m.Recipe, key: Key | None = None) -> m.Artifact | Failed:
        request = self._request(candidate.planner.checkout, recipe)
        timeout = BUILD_TIMEOUT_S + (recipe.command.timeout if recipe.command else 0)
        try:
            if key and (built_ahead := self._builders.take(key)):
                return built_ahead
            with self.locks.working():
                artifact = self._runners.main().ask(request, m.Artifact, timeout)
            if artifact.fresh:
                self._builders.begin()
            return artifact
        except ChildFailed as error:
            if error.status in ("build_failed", "unsupported"):
                return excused(error, recipe)
            self._runners.close()  # and with it what a command left running
            return Failed("build_failed", f"while building, {error}")

    def verify(self, candidate: KernelCandidate) -> None:
        if candidate.verified or not candidate.ok:
            return
        keys = [key for key, _ in _recipes(candidate.planner.checkout, candidate.launches)]
        candidate.artifacts = [found for key in keys if isinstance(found := self._artifacts[key], m.Artifact)]
        timeout = self.method.first_timeout_s(self.device)
        try:
            with self.locks.verifying(self.device.hardware):
                request = m.Verify(side=candidate.side(), unseen=next(iter(candidate.prepared.unseen), None))
                verified = self._runners.main().ask(request, m.Verified, timeout)
                candidate.artifacts = verified.artifacts
                self._artifacts.update(zip(keys, verified.artifacts, strict=False))
                for outputs in verified.outputs:
                    candidate.check_outputs(outputs)
            candidate.verified = True
        except Failed as error:
            candidate.status, candidate.message = error.status, str(error)
            self._clear_up_after(error)
        if self.sanitizes and candidate.status in ("ok", "wrong", "crashed"):
            self._sanitize(candidate)

    def _sanitize(self, candidate: KernelCandidate) -> None:
        for launch in candidate.launches:
            if launch.recipe.command:  # another variant's command may have overwritten its files
                self._compile(candidate, launch.recipe)
        with self.locks.verifying(self.device.hardware):
            sanitize(candidate, self.device, self._runners.workspace, self.method.timeout_s)

    def time(self, *candidates: KernelCandidate) -> Timing | None:
        """One candidate alone, or base and head. None if one of them failed."""
        self._runners.settle()
        with self.locks.timing(self.device.hardware):
            source = KernelSource(self._runners, self.method)
            sampler = Sampler(source, self.method, [candidates])
            timings = sampler.run()
            source.verify_again()
        for error in (*sampler.failures, *source.failures):
            self._clear_up_after(error)
        self._runners.expect_another_flag()
        return None if source.failures else timings.get(candidates)

    def evidence(self, request: ExplainKernels) -> Evidence:
        """Raises `ChildFailed`, which must not be blamed on either side."""
        try:
            with self.locks.verifying(self.device.hardware):
                return self._runners.main().ask(request, Evidence, self.method.timeout_s + _PROFILER_S)
        except ChildFailed:
            self._runners.close()
            raise

    def _clear_up_after(self, error: Failed) -> None:
        if error.status not in ("unsupported", "build_failed"):
            self._runners.close()  # the failed kernel may have corrupted its process
