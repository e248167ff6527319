"""Builds, verifies and times variants on one device, and pins each failure on the variant that caused it."""

import itertools
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from kernwatch.reports.models import Cache, Conditions, Device, Status
from kernwatch.reports.statistics import LOOKS, Estimate, SequentialTest, block_estimate
from kernwatch.workers import messages as m
from kernwatch.workers.channel import Failed
from kernwatch.workers.child import Child, ChildFailed, Workspace
from kernwatch.workers.conditions import Monitor
from kernwatch.workers.locks import Locks
from kernwatch.workers.planning import Planner
from kernwatch.workers.task import Options

BUILD_TIMEOUT_S = 600
OPEN_TIMEOUT_S = 120
_FIRST_LAUNCH_GRACE_S = 20  # a driver may compile then, which is not the kernel's time
_BLOCK_S = {"cpu": 0.006, "gpu": 0.001}
_BLOCKS_ALONE = 3

_ids = itertools.count()


class DeviceError(Exception):
    """The device cannot be opened, which is no kernel's fault."""


@dataclass
class Candidate:
    """One variant of one commit, on its way to a time."""

    planner: Planner
    subject: m.Subject
    launches: list[m.Launch]
    prepared: m.Prepared
    artifacts: list[m.Artifact] = field(default_factory=list)
    status: Status = "ok"
    message: str | None = None
    verified: bool = False
    id: int = field(default_factory=lambda: next(_ids))

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    def held_alike(self, other: "Candidate") -> bool:
        """The same bytes would be right for both, or wrong for both."""
        ours, theirs = ((one.prepared.expected, one.planner.plan().check) for one in (self, other))
        return ours == theirs and not (self.prepared.own_check or other.prepared.own_check)

    def check(self, outputs: m.Outputs) -> None:
        self.planner.check(self.subject, outputs)

    def side(self) -> m.Side:
        buffers, folder = self.prepared.buffers, self.prepared.folder
        return m.Side(id=self.id, launches=self.launches, artifacts=self.artifacts, buffers=buffers, folder=folder)

    def same_code(self, other: "Candidate") -> bool:
        pairs = zip(self.artifacts, other.artifacts, strict=True)
        return 0 < len(self.artifacts) == len(other.artifacts) and all({*a.digests} & {*b.digests} for a, b in pairs)

    def identical_to(self, other: "Candidate") -> bool:
        def launches(candidate: Candidate) -> list[object]:
            return [
                (launch.args, launch.groups, launch.recipe.entry, launch.recipe.group_size, launch.recipe.constants)
                for launch in candidate.launches
            ]

        same_data = self.prepared.buffers == other.prepared.buffers
        return self.same_code(other) and same_data and launches(self) == launches(other)


@dataclass
class Timing:
    blocks: list[m.Block]
    estimate: Estimate | None
    seconds: float
    conditions: Conditions

    def of_base(self) -> "Timing":
        blocks = [block.model_copy(update={"samples": block.samples[:1]}) for block in self.blocks]
        return Timing(blocks, None, 0, self.conditions)


def _well_formed(block: m.Block, sides: int) -> bool:
    sizes = set(map(len, block.samples))
    return len(block.outputs) == len(block.samples) == sides and len(sizes) == 1 and 0 not in sizes


class Rig:
    """Two runner processes: one does the work, and the other, started when first needed, confirms its flags."""

    def __init__(
        self, device: Device, options: Options, workspace: Workspace, locks: Locks, cache: Path, roots: list[Path]
    ) -> None:
        self.device, self._options, self._workspace, self._locks = device, options, workspace, locks
        self._cache, self._roots = cache, roots
        self._runners: dict[bool, Child] = {False: self._start()}
        self._diffs: dict[str, str] = {}
        self._opened: set[Child] = set()
        self._artifacts: dict[tuple[Path, str], m.Artifact | Failed] = {}

    def close(self) -> None:
        for runner in self._runners.values():
            runner.close()

    def build(self, candidate: Candidate) -> None:
        checkout = candidate.planner.checkout
        for recipe in (launch.recipe for launch in candidate.launches):
            key = checkout.root, recipe.model_dump_json()
            if key not in self._artifacts:
                request = m.Compile(
                    root=str(checkout.root),
                    python_path=list(checkout.python_path),
                    commit=checkout.commit,
                    recipe=recipe,
                    scratch=str(self._workspace.scratch),
                )
                timeout = BUILD_TIMEOUT_S + (recipe.command.timeout if recipe.command else 0)
                try:
                    with self._locks.working():
                        self._artifacts[key] = self._runner().ask(request, m.Artifact, timeout)
                except ChildFailed as error:
                    if not (expected := error.status in ("build_failed", "unsupported")):
                        self.close()  # and with it what a command left running
                    self._artifacts[key] = error if expected else Failed("build_failed", f"while building, {error}")
            artifact = self._artifacts[key]
            if isinstance(artifact, Failed):
                candidate.status, candidate.message, candidate.artifacts = artifact.status, str(artifact), []
                return
            candidate.artifacts.append(artifact)

    def verify(self, candidate: Candidate) -> None:
        if candidate.verified or not candidate.ok:
            return
        keys = [(candidate.planner.checkout.root, launch.recipe.model_dump_json()) for launch in candidate.launches]
        candidate.artifacts = [found for key in keys if isinstance(found := self._artifacts[key], m.Artifact)]
        compiles = self.device.backend != "c" and any(artifact.fresh for artifact in candidate.artifacts)
        timeout = self._options.timeout + compiles * min(_FIRST_LAUNCH_GRACE_S, 2 * self._options.timeout)
        try:
            with self._locks.verifying(self.device.hardware):
                verified = self._runner().ask(m.Verify(side=candidate.side()), m.Verified, timeout)
                candidate.artifacts = verified.artifacts
                self._artifacts.update(zip(keys, verified.artifacts, strict=False))
                for outputs in verified.outputs:
                    candidate.check(outputs)
            candidate.verified = True
        except Failed as error:
            self._blame(candidate, error, "")

    def time(
        self, candidates: Sequence[Candidate], cache: Cache, harmless_feedback: bool, test: SequentialTest | None
    ) -> Timing | None:
        """One candidate alone, or base and head until `test` is done. None if one of them failed."""
        arrange = m.Arrange(sides=[one.side() for one in candidates], cache=cache, harmless_feedback=harmless_feedback)
        budget, hardware = self._options.budget, self.device.hardware
        request = m.TimeBlock(least_s=max(_BLOCK_S[hardware[:3]], budget / LOOKS[-1] / 2 if budget > 3 else 0))
        blocks: list[m.Block] = []
        estimate, runner, culprit = None, None, 0
        with self._locks.timing(hardware):
            monitor, spent = Monitor(hardware), 0.0
            try:
                while estimate is None and (test is not None or len(blocks) < _BLOCKS_ALONE):
                    wanted = self._runner(confirming=test is not None and test.confirming)
                    start = time.perf_counter()
                    if runner is not wanted:
                        if runner is not None and runner.alive:
                            runner.ask(arrange.model_copy(update={"sides": []}), m.Done, OPEN_TIMEOUT_S)
                        runner = wanted
                        runner.ask(arrange, m.Done, OPEN_TIMEOUT_S)
                    blocks.append(block := runner.ask(request, m.Block, self._options.timeout))
                    if not _well_formed(block, len(candidates)):
                        raise Failed("crashed", "its process gave an unusable answer")
                    for culprit, given in enumerate(block.outputs):
                        for outputs in given:
                            candidates[culprit].check(outputs)
                    spent += time.perf_counter() - start
                    if test is not None:
                        base, head = block.samples
                        estimate = test.add(block_estimate(base, head, block.tick_ns), spent >= budget)
                    elif spent >= budget:
                        break
            except Failed as error:
                culprit = error.side if isinstance(error, ChildFailed) else culprit
                for candidate in candidates[culprit : culprit + 1] or candidates:
                    self._blame(candidate, error, "on a later call, ")
                return None
            return Timing(blocks, estimate, spent, monitor.read())

    def diff(self, base: Candidate, head: Candidate) -> str | None:
        if base.same_code(head):
            return None
        request = m.Diff(base=base.artifacts, head=head.artifacts)
        key = request.model_dump_json()  # cases often share their code, and disassembling is slow
        if key not in self._diffs:
            with suppress(ChildFailed), self._locks.working():
                self._diffs[key] = self._runner().ask(request, m.Text, BUILD_TIMEOUT_S).text
        return self._diffs.get(key) or None

    def _blame(self, candidate: Candidate, error: Failed, when: str) -> None:
        candidate.status, candidate.message = error.status, f"{when}{error}"
        if error.status not in ("unsupported", "build_failed"):
            self.close()  # whatever it did to its process must not reach the next kernel

    def _start(self) -> Child:
        writable = [*self._roots, self._cache]
        return Child("kernwatch.workers.runner", self._workspace, writable, gpu=self.device.hardware != "cpu")

    def _runner(self, confirming: bool = False) -> Child:
        if confirming not in self._runners or not self._runners[confirming].alive:
            self._runners[confirming] = self._start()
        runner = self._runners[confirming]
        if runner not in self._opened:
            request = m.Open(device=self.device.model_copy(update={"ceilings": None}), cache_dir=str(self._cache))
            try:
                runner.ask(request, m.Done, OPEN_TIMEOUT_S)
            except ChildFailed as error:
                if not (confirming and self._runners[False].alive):
                    raise DeviceError(f"the device could not be opened: {error}") from None
                self.close()  # a GPU in exclusive mode takes one process at a time
                return self._runner(confirming)
            self._opened.add(runner)
        return runner
