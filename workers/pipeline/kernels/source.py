"""Blocks of kernels on shared buffers, from a runner process."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from kernwatch.workers.host.child import ChildFailed
from kernwatch.workers.pipeline.kernels.candidate import KernelCandidate
from kernwatch.workers.pipeline.kernels.runners import OPEN_TIMEOUT_S, Runners
from kernwatch.workers.pipeline.source import BlockSource, Sides
from kernwatch.workers.pipeline.timing import Method
from kernwatch.workers.wire import messages as m
from kernwatch.workers.wire.channel import EITHER_SIDE, Failed

Kernels = Sides[KernelCandidate]


class KernelSource(BlockSource[KernelCandidate]):
    """A runner holds one comparison's buffers at a time, so ask for one until it is decided."""

    def __init__(self, runners: Runners, method: Method) -> None:
        self.device = runners.device
        self._runners, self._method = runners, method
        self._runner = runners.main()
        self._arranged: Kernels = ()
        self.failures: list[ChildFailed] = []

    def blocks(self, wanted: Mapping[Kernels, float]) -> Mapping[Kernels, m.Samples | ChildFailed]:
        ((sides, least_s),) = wanted.items()
        try:
            return {sides: self._block(sides, least_s)}
        except ChildFailed as error:
            return {sides: error}

    @contextmanager
    def afresh(self) -> Iterator[None]:
        self._arrange(())  # there may be no room for both processes' buffers
        with self._runners.fresh() as self._runner:
            yield
            self.verify_again()

    def verify_again(self) -> None:
        """After the last block: gives the sides inputs that they have not seen, and puts a failure on its candidate."""
        sides, self._arranged = self._arranged, ()
        if not sides or not all(one.ok for one in sides):
            return
        request = m.VerifyAgain(unseen=[one.prepared.unseen[-1] if one.prepared.unseen else None for one in sides])
        try:
            _check(sides, self._runner.ask(request, m.VerifiedAgain, self._method.timeout_s).outputs)
        except ChildFailed as error:
            self.failures.append(error)
            candidate = sides[min(error.side, len(sides) - 1)]
            candidate.status, candidate.message = error.status, f"after it was timed, {error}"

    def _block(self, sides: Kernels, least_s: float) -> m.Samples:
        timeout = self._method.timeout_s
        if sides != self._arranged:
            self._arrange(sides)
            timeout = self._method.first_timeout_s(self.device)
        block = self._runner.ask(m.TimeBlock(least_s=least_s), m.Block, timeout)
        sizes = set(map(len, block.samples))
        if len(block.samples) != len(sides) or len(sizes) != 1 or min(sizes) < 2:
            raise _unusable()
        _check(sides, block.outputs)
        return block

    def _arrange(self, sides: Kernels) -> None:
        cache, harmless = self._method.cache, self._method.harmless_feedback
        request = m.Arrange(sides=[one.side() for one in sides], cache=cache, harmless_feedback=harmless)
        self._runner.ask(request, m.Done, OPEN_TIMEOUT_S)
        self._arranged = sides


def _unusable() -> ChildFailed:
    return ChildFailed("crashed", "its process gave an unusable answer", EITHER_SIDE)


def _check(sides: Kernels, each_sides: list[list[m.Outputs]]) -> None:
    if len(each_sides) != len(sides):
        raise _unusable()
    for side, (candidate, given) in enumerate(zip(sides, each_sides, strict=True)):
        try:
            for outputs in given:
                candidate.check_outputs(outputs)
        except Failed as error:
            raise ChildFailed(error.status, str(error), side) from None
