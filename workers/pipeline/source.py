"""The seam between the ways to measure and the one stopping rule."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Generic, TypeVar

from kernwatch.reports.models import Device
from kernwatch.workers.host.child import ChildFailed
from kernwatch.workers.pipeline.candidate import Candidate
from kernwatch.workers.wire.messages import Samples

C = TypeVar("C", bound=Candidate)

Sides = tuple[C, ...]
"""One candidate that is timed alone, or base and head."""


class BlockSource(ABC, Generic[C]):
    """Gives blocks: samples of both sides that share one draw of luck, such as one load or one pair of processes.

    Everything about a block must be drawn at random and alike for both sides. The statistics assume nothing else.
    """

    device: Device

    @abstractmethod
    def blocks(self, wanted: Mapping[Sides[C], float]) -> Mapping[Sides[C], Samples | ChildFailed]:
        """One new block for each entry, sampled for at least that many seconds, with its outputs verified.

        A failure names its side, and ends that entry alone.
        """

    def afresh(self) -> AbstractContextManager[None]:
        """Inside it, blocks come from a process that has given none yet, as a flag must be confirmed there.

        A source that starts new processes for every block has nothing to do.
        """
        return nullcontext()
