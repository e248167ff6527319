"""Answers the pipeline's requests for one device."""

import difflib
import gc
import importlib
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kernwatch.reports.models import MAX_DIFF, Model, clip
from kernwatch.workers.backends import driver_class
from kernwatch.workers.backends.interface import Unavailable
from kernwatch.workers.children.runner.blocks import Blocks
from kernwatch.workers.children.runner.buffers import POISONS, Buffers, Memo, steps
from kernwatch.workers.children.runner.builds import Builds
from kernwatch.workers.wire import messages as m
from kernwatch.workers.wire.channel import EITHER_SIDE, Failed, Pulse, hand_back, hand_over, serve
from kernwatch.workers.wire.evidence import Evidence, ExplainKernels

_MAX_LISTING_LINES = 3000  # difflib's time grows with the square


class Runner:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._pulse = Pulse(scratch)
        self._memo = Memo()
        self._blocks: Blocks | None = None

    def list_devices(self, request: m.ListDevices) -> m.Devices:
        try:
            return m.Devices(devices=driver_class(request.backend).devices())
        except ModuleNotFoundError as error:
            return m.Devices(reason=f"{error.name} is not installed" if error.name else str(error), needs_package=True)
        except (Unavailable, ImportError, OSError) as error:
            return m.Devices(reason=clip(str(error)))

    def fork(self, request: m.Fork) -> m.Done:
        """The new process answers this request. This one answers `Leave`, once the other has let go of the device."""
        driver_class(request.backend)  # imported here, once for all
        hand_over()
        return m.Done()

    def leave(self, request: m.Leave) -> m.Done:
        hand_back()

    def open(self, request: m.Open) -> m.Done:
        kind = driver_class(request.device.backend)
        try:
            self._driver = kind(request.device, self._scratch, Path(request.cache_dir))
        except KeyError:
            # A device node that the sandbox hides must not turn into a silent run on another device.
            raise Failed("unsupported", f"{request.device.name} is gone, or its driver has changed") from None
        self._builds = Builds(self._driver)
        gc.freeze()  # or a collection of all that was imported lands in a block
        return m.Done()

    def build(self, request: m.Compile) -> m.Artifact:
        return self._builds.build(request)

    def verify(self, request: m.Verify) -> m.Verified:
        self._drop_blocks()
        side = request.side
        buffers = Buffers(self._driver, [side], self._memo)
        buffers.allocate()
        buffers.reset(0)
        self._pulse.beat(0)
        # First, because a GPU traps a write beyond all of a group's local memory, and does not say whose it was.
        self._driver.check_local_memory(steps(side), buffers.regions(0)[0])
        self._pulse.beat(0)
        start = time.perf_counter_ns()
        program = self._driver.load(steps(side), buffers.regions(0))
        walls, outputs = [time.perf_counter_ns() - start], []
        for poison in sorted(POISONS * 2):
            self._pulse.beat(0)
            buffers.reset(0, poison)
            start = time.perf_counter_ns()
            program.run(1)
            walls.append(time.perf_counter_ns() - start)
            buffers.require_shared_intact()
            outputs.append(buffers.inspect(0, poison))

        fresh = {one.folder: (one, step) for one, step in zip(side.artifacts, steps(side), strict=True) if one.fresh}
        waited = max(0, walls[0] + walls[1] - min(walls[2:])) if self._driver.compiles_at_launch else 0
        finished = {folder: self._builds.finish(*pair, waited / len(fresh)) for folder, pair in fresh.items()}
        if request.unseen:
            self._pulse.beat(0)
            outputs.append(buffers.try_unseen(0, request.unseen, program))
        program.close()
        artifacts = [finished.get(artifact.folder, artifact) for artifact in side.artifacts]
        return m.Verified(artifacts=artifacts, outputs=list(filter(None, outputs)))

    def arrange(self, request: m.Arrange) -> m.Done:
        self._pulse.beat(EITHER_SIDE)
        self._drop_blocks()
        if request.sides:
            self._blocks = Blocks(self._driver, request, self._memo, self._pulse)
        else:
            self._memo.images = {}
        return m.Done()

    def time_block(self, request: m.TimeBlock) -> m.Block:
        assert self._blocks is not None
        return self._blocks.time(request.least_s)

    def verify_again(self, request: m.VerifyAgain) -> m.VerifiedAgain:
        assert self._blocks is not None
        outputs = [unseen and self._blocks.try_unseen(index, unseen) for index, unseen in enumerate(request.unseen)]
        self._drop_blocks()
        return m.VerifiedAgain(outputs=[[one] if one else [] for one in outputs])

    def _drop_blocks(self) -> None:
        blocks, self._blocks = self._blocks, None
        if blocks:
            blocks.unload()

    def explain(self, request: ExplainKernels) -> Evidence:
        from kernwatch.workers.children.runner.explaining import Inquiry  # most runners never need it

        self._drop_blocks()
        return Inquiry(self._driver, request, self._memo, self._pulse).evidence()

    def diff(self, request: m.Diff) -> m.Text:
        listing = driver_class(request.backend).listing
        with ThreadPoolExecutor() as threads:
            sides = [threads.map(listing, map(Path, side)) for side in (request.base, request.head)]
        base, head = ("\n".join(side).splitlines() for side in sides)
        lines = difflib.unified_diff(base[:_MAX_LISTING_LINES], head[:_MAX_LISTING_LINES], "base", "head", lineterm="")
        return m.Text(text=clip("\n".join(lines), MAX_DIFF))


def load_ahead() -> None:
    """What each fork of this process would otherwise load on first use."""
    for name in ("numpy.random", "elftools.elf.elffile", "kernwatch.workers.children.runner.explaining"):
        importlib.import_module(name)
    for model in vars(m).values():
        if isinstance(model, type) and issubclass(model, Model) and model.__module__ == m.__name__:
            model.model_rebuild()


if __name__ == "__main__":
    runner = Runner(Path(sys.argv[1]))
    lifecycle = runner.list_devices, runner.fork, runner.leave, runner.open
    steps_of_a_task = runner.build, runner.verify, runner.arrange, runner.time_block, runner.verify_again, runner.diff
    serve(*lifecycle, *steps_of_a_task, runner.explain, explain=lambda error: f"{type(error).__name__}: {error}")
