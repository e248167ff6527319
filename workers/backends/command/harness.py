"""What is done alike for every kind of program: reading its results, and finding which entry ended it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Protocol

from kernwatch.formats.entries import BadFile, Entry, ImportOptions, Skipped
from kernwatch.formats.reading import fit_name, read_entries
from kernwatch.reports.models import clip, label
from kernwatch.reports.terms import without_colours
from kernwatch.workers.wire.channel import Failed
from kernwatch.workers.wire.programs import MAX_SAMPLES_OF_A_RUN, Effort, Reading

SAMPLE_S = 0.0005
"""Short enough that most samples fit between two interruptions, and still a thousand times the cost of the timer."""
FIRST_EFFORT = Effort(samples=1, seconds=SAMPLE_S)

_SHORTEST_NS, _LONGEST_NS = 1e-6, 1e15
_TAIL_CHARACTERS = 1500


@dataclass(frozen=True)
class Ran:
    """A command that has ended by itself."""

    code: int
    stdout: str
    stderr: str
    seconds: float
    waits: int
    """How often it gave up the processor by itself, to sleep or to wait for a thread, a device or a file."""

    @property
    def tail(self) -> str:
        ends = (text.strip()[-_TAIL_CHARACTERS:] for text in (self.stdout, self.stderr))
        return without_colours("\n".join(filter(None, ends)))

    def failure(self, what: str) -> Failed:
        printed = f"It last printed:\n{self.tail}" if self.tail else "It printed nothing"
        return Failed("crashed", f"{what}. {printed}")


class Launch(Protocol):
    def __call__(self, command: str | list[str], *, entries: int = 1, codes: Sequence[int] = (0,)) -> Ran:
        """Raises `Failed` unless it exits in time, with one of `codes`. Each of its entries may take the time limit."""


def timed(times_ns: Sequence[float], tick_ns: float = 0, unit: str = "ns") -> Reading:
    if not all(_SHORTEST_NS <= time <= _LONGEST_NS for time in times_ns):
        return Reading(status="unsupported", message=f"a time of {min(times_ns):g} ns is no measurement")
    return Reading(times_ns=list(times_ns[-MAX_SAMPLES_OF_A_RUN:]), tick_ns=min(tick_ns, 1e9), unit=fit_name(unit))


def entry_name(benchmark: str, case: str = "") -> str:
    return fit_name(f"{benchmark} {case}".strip())


class Harness(ABC):
    """Drives one commit's program."""

    selectable: ClassVar[bool] = True
    counts_samples: ClassVar[bool] = False

    def __init__(self, command: str | list[str], launch: Launch, scratch: Path) -> None:
        self.command, self.launch = command, launch
        self.results = scratch / "results.json"

    @abstractmethod
    def entries(self) -> dict[str, Reading]:
        """All that the command would run, with times only where it had to be run to find out."""

    @abstractmethod
    def run(self, names: list[str], effort: Effort) -> dict[str, Reading]:
        """One process. It may give more than was asked for. Raises `Failed` where it gives nothing."""

    def run_apart(self, names: list[str], effort: Effort) -> dict[str, Reading]:
        """As `run`, but an entry that ends the process costs no other its result."""
        try:
            return self.run(names, effort)
        except Failed as error:
            failure = Reading(status=error.status, message=clip(str(error)))
        if len(names) == 1 or not self.selectable:
            return dict.fromkeys(names, failure)
        # Halving finds a crash soonest, but would wait for a hang again at each step.
        size = 1 if failure.status == "timed_out" else (len(names) + 1) // 2
        found: dict[str, Reading] = {}
        for part in (names[start : start + size] for start in range(0, len(names), size)):
            found |= {name: reading for name, reading in self.run_apart(part, effort).items() if name in part}
        if any(reading.status == failure.status for reading in found.values()):
            return found
        note = clip(f"this did not recur in a run with fewer entries: {failure.message}")
        return {name: reading.model_copy(update={"note": note}) for name, reading in found.items()}

    def with_arguments(self, *arguments: str, command: str | list[str] | None = None) -> list[str]:
        """The command with more at its end, where later flags override the user's own."""
        self.results.unlink(missing_ok=True)
        command = command or self.command
        if isinstance(command, str):
            return ["sh", "-c", f'{command} "$@"', "sh", *arguments]
        return [*command, *arguments]

    def parse(self, format_name: str, ran: Ran) -> list[Entry | Skipped]:
        """The results file, through the parser that imports use."""
        if not self.results.is_file():
            raise ran.failure(f"it wrote no results; check that it is a {format_name} program, and gets its arguments")
        try:
            return list(read_entries(self.results, format_name, ImportOptions(commit="unknown")))
        except BadFile as error:
            raise ran.failure(f"its results cannot be read: {error}") from None


def readings(entries: Sequence[Entry | Skipped]) -> dict[str, Reading]:
    times = {
        entry_name(entry.benchmark, label(entry.case)): timed(entry.samples or [entry.value])
        for entry in entries
        if isinstance(entry, Entry)
    }
    # One repetition in error is enough.
    return times | {entry.benchmark: _untimed(entry) for entry in entries if isinstance(entry, Skipped)}


def _untimed(entry: Skipped) -> Reading:
    return Reading(status="crashed" if entry.in_error else "unsupported", message=entry.reason)
