"""How the pipeline asks a runner or a launcher why two sides differ, once the verdict is in."""

from typing import Annotated

from pydantic import Field

from kernwatch.reports.models import Count, LoopListing, Message, Model, Reason
from kernwatch.workers.wire.messages import Side
from kernwatch.workers.wire.programs import Site


class Question(Model):
    times_ns: tuple[float, float]
    """Base's and head's, as the verdict has them."""
    profile_s: float
    """For how long to sample each side."""
    thorough: bool
    """With counters and source lines."""


class ExplainKernels(Question):
    sides: tuple[Side, Side]


class ExplainEntry(Question):
    sites: tuple[Site, Site]
    name: str


class Clue(Reason):
    weight: float
    """From 0 to about 1: how much of the change lies where it was found, times how well its kind would explain that."""


class Evidence(Model):
    clues: Annotated[list[Clue], Field(max_length=200)] = []
    loops: tuple[LoopListing, LoopListing] | None = None
    profiled: bool = False
    same_code: bool = False
    """Wherever the time goes, both sides have the same operations."""
    launch_ns: tuple[list[float], list[float]] = ([], [])
    """Of each launch by itself, where there are several."""
    group_sizes: tuple[list[list[Count]], list[list[Count]]] | None = None
    """Of each launch, where the code decides them."""
    toolchain: Message | None = None
    """A clause on how the compilers, flags or libraries differ."""
    unavailable: Annotated[list[Message], Field(max_length=8)] = []
