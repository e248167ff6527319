"""Programs that can be neither filtered nor shortened: one timed by its whole run, and one read by a pattern."""

import itertools
import shlex
from pathlib import Path

from kernwatch.formats.entries import BadFile
from kernwatch.formats.pattern import Figure, find_figures
from kernwatch.formats.units import TIME
from kernwatch.workers.backends.command.harness import FIRST_EFFORT, Harness, Launch, entry_name, timed
from kernwatch.workers.wire.programs import MAX_ENTRIES, Effort, Reading


class Wall(Harness):
    selectable = False

    def __init__(self, command: str | list[str], launch: Launch, scratch: Path, written: str | list[str]) -> None:
        """written: the command as the user gave it, which names the one entry."""
        super().__init__(command, launch, scratch)
        self._name = entry_name(written if isinstance(written, str) else shlex.join(written))

    def entries(self) -> dict[str, Reading]:
        return {self._name: Reading()}

    def run(self, names: list[str], effort: Effort) -> dict[str, Reading]:
        return {self._name: timed([self.launch(self.command).seconds * 1e9 for _ in range(effort.samples)])}


class Printed(Harness):
    selectable = False

    def __init__(self, command: str | list[str], launch: Launch, scratch: Path, pattern: str) -> None:
        super().__init__(command, launch, scratch)
        self._pattern = pattern

    def entries(self) -> dict[str, Reading]:
        return self.run([], FIRST_EFFORT)

    def run(self, names: list[str], effort: Effort) -> dict[str, Reading]:
        ran = self.launch(self.command)
        printed = "\n".join(filter(None, [ran.stdout.removesuffix("\n"), ran.stderr]))
        try:
            figures = list(itertools.islice(find_figures(printed, self._pattern), MAX_ENTRIES + 1))
        except BadFile as error:
            raise ran.failure(f"its output cannot be read: {error}") from None
        if not figures:
            raise ran.failure("the pattern matches nothing")
        return {entry_name(figure.name): _reading(figure) for figure in figures}


def _reading(figure: Figure) -> Reading:
    value, unit = figure.value, figure.unit
    if not (unit.rate or unit.name.partition("/")[0] == TIME):
        return Reading(status="unsupported", message=f"its unit, {entry_name(unit.name)}, is neither a time nor a rate")
    if not value > 0:
        return Reading(status="unsupported", message=f"a value of {value:g} is no measurement")
    time_ns = 1e9 / value if unit.rate else value
    return timed([time_ns], time_ns * figure.step / value, unit.name)
