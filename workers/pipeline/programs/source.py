"""Blocks of a program's entries. Four runs, as ABBA or BAAB, are one block for each entry in them."""

import math
import random
from collections import defaultdict
from collections.abc import Iterator, Mapping
from operator import attrgetter

from kernwatch.reports.models import Device
from kernwatch.workers.backends.command.harness import SAMPLE_S
from kernwatch.workers.host.child import ChildFailed
from kernwatch.workers.pipeline.programs.candidate import ProgramCandidate
from kernwatch.workers.pipeline.programs.program import MOST_IN_A_RUN, Program
from kernwatch.workers.pipeline.source import BlockSource, Sides
from kernwatch.workers.wire.messages import Samples
from kernwatch.workers.wire.programs import MAX_SAMPLES_OF_A_RUN, Effort, Reading

Entries = Sides[ProgramCandidate]

_FEWEST_SAMPLES = 4  # so that a run is likely to have one that nothing disturbed
_FEWEST_SAMPLES_S = 0.04  # but a slow entry is better served by more runs
_LONGEST_FOR_A_SLOW_START_S = 0.1
_ABSENT = Reading(status="crashed", message="its program gave no result for it")


class ProgramSource(BlockSource[ProgramCandidate]):
    def __init__(self, device: Device) -> None:
        self.device = device

    def blocks(self, wanted: Mapping[Entries, float]) -> Mapping[Entries, Samples | ChildFailed]:
        found: dict[Entries, Samples | ChildFailed] = {}
        for batch, effort in _batches(wanted):
            found |= _block(batch, effort)
        return found


def _effort(sides: Entries, least_s: float, company: int) -> Effort:
    """How long one run samples an entry. company: the number of entries that share the cost of starting it.

    A program that is slow to start samples for longer. Counts are powers of two, so that entries can share runs.
    """
    sample_s = max(SAMPLE_S, *(entry.time_ns / 1e9 for entry in sides))
    start_s = max(entry.program.start_s for entry in sides)
    seconds = max(
        least_s / 4,
        min(_FEWEST_SAMPLES * sample_s, _FEWEST_SAMPLES_S),
        min(start_s / company / 2, _LONGEST_FOR_A_SLOW_START_S),
    )
    samples = min(2 ** round(math.log2(max(seconds / sample_s, 1))), MAX_SAMPLES_OF_A_RUN)
    return Effort(samples=samples, seconds=seconds)


def _batches(wanted: Mapping[Entries, float]) -> Iterator[tuple[list[Entries], Effort]]:
    groups: dict[tuple[tuple[Program, ...], int], dict[Entries, Effort]] = defaultdict(dict)
    for sides, least_s in wanted.items():
        programs, effort = tuple(entry.program for entry in sides), _effort(sides, least_s, len(wanted))
        groups[programs, effort.samples if programs[-1].counts_samples else 0][sides] = effort
    for (programs, _), efforts in groups.items():
        listed = list(efforts)
        size = MOST_IN_A_RUN if all(program.selectable for program in programs) else len(listed)
        for start in range(0, len(listed), size):
            batch = listed[start : start + size]
            yield batch, max((efforts[sides] for sides in batch), key=lambda effort: effort.seconds)


def _block(batch: list[Entries], effort: Effort) -> dict[Entries, Samples | ChildFailed]:
    order = random.sample(range(len(batch[0])), len(batch[0]))
    failed: dict[Entries, Samples | ChildFailed] = {}
    readings: dict[Entries, list[list[Reading]]] = {sides: [[] for _ in sides] for sides in batch}
    for side in order + order[::-1]:
        names = [sides[side].name for sides in readings]
        found = batch[0][side].program.run(names, effort) if names else {}
        for sides in list(readings):
            entry = sides[side]
            reading = found.get(entry.name, _ABSENT)
            if reading.status == "ok" and (reading.unit != entry.unit or not reading.times_ns):
                reading = _ABSENT
            if reading.status != "ok":
                failed[sides] = ChildFailed(reading.status, reading.message or "it failed", side)
                del readings[sides]
                continue
            readings[sides][side].append(reading)
            if reading.note and not entry.remarks:
                entry.remarks.append(reading.note)
    return failed | {sides: _samples(runs) for sides, runs in readings.items()}


def _samples(sides: list[list[Reading]]) -> Samples:
    """Uses the same clock for all of a block's runs, and equally many samples from each, even if the entry set its own
    count.
    """
    runs = [run for side in sides for run in side]
    times = attrgetter("processor_ns" if all(run.processor_ns for run in runs) else "times_ns")
    count = min(len(times(run)) for run in runs)
    samples = [[time for run in side for time in times(run)[-count:]] for side in sides]
    return Samples(samples=samples, tick_ns=max(run.tick_ns for run in runs))
