"""The interface between the three ways to measure and the stopping rule that they share."""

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
    """Supplies blocks: samples of both sides from one set-up, such as one load of the code or one pair of processes.

    Everything about a block must be randomised alike for both sides. The statistics assume nothing else.
    """

    device: Device

    @abstractmethod
    def blocks(self, wanted: Mapping[Sides[C], float]) -> Mapping[Sides[C], Samples | ChildFailed]:
        """One new block for each key, sampled for at least that many seconds, with its outputs verified.

        A failure says which side failed, and affects only its own key.
        """

    def afresh(self) -> AbstractContextManager[None]:
        """Within this context, blocks come from a new process, because a flag must be confirmed in one.

        A source that starts new processes for every block needs nothing here.
        """
        return nullcontext()
