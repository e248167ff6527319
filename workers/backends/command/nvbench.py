"""NVBench: each wanted state by its axis values, with a short limit on its time."""

import itertools
import json
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property

from pydantic import BaseModel, ValidationError

from kernwatch.formats.documents import load
from kernwatch.formats.entries import BadFile, Entry
from kernwatch.formats.namesakes import Namesakes
from kernwatch.reports.models import Value, label
from kernwatch.workers.backends.command.harness import Harness, Ran, entry_name, readings
from kernwatch.workers.wire.channel import Failed
from kernwatch.workers.wire.programs import MAX_ENTRIES, Effort, Reading

State = tuple[str, Mapping[str, Value]]
"""A benchmark, and a value on each of its axes."""

_SHORTEST_S = 0.03  # its first samples find the GPU's clock still low
_SELECTING = ("-b", "--benchmark", "-a", "--axis")
_PLAIN_VALUE = re.compile(r"[^\s,:\[\]]+")


class _AxisValue(BaseModel):
    input_string: str
    value: Value | None = None


class _Axis(BaseModel):
    name: str
    values: list[_AxisValue]


class _Benchmark(BaseModel):
    name: str
    axes: list[_Axis]


class _Listing(BaseModel):
    benchmarks: list[_Benchmark]


class NVBench(Harness):
    """A flag applies to the benchmark named before it, so ours must go in front of the user's selection."""

    @cached_property
    def _words(self) -> tuple[str | list[str], list[str]]:
        """The command up to its first `-b` or `-a`, and the rest."""
        if isinstance(self.command, list):
            at = next((at for at, word in enumerate(self.command) if word in _SELECTING), len(self.command))
            return self.command[:at], self.command[at:]
        found = re.search(rf"\s({'|'.join(_SELECTING)})\s", self.command)
        at = found.start() if found else len(self.command)
        try:
            return self.command[:at], shlex.split(self.command[at:])
        except ValueError as error:
            raise Failed("unsupported", f"the command's -b and -a arguments cannot be read: {error}") from None

    def _program(self, *arguments: str) -> str | list[str]:
        return self.with_arguments(*arguments, command=self._words[0])

    @cached_property
    def _flags(self) -> list[str]:
        """Only the cold time is compared. Throttled samples are kept, or a short run could end with none."""
        known = self.launch(self._program("--help")).stdout
        optional = [["--no-batch"], ["--throttle-threshold", "0"]]
        return [word for flag in optional if flag[0] in known for word in flag]

    @cached_property
    def _benchmarks(self) -> dict[str, list[_Axis]]:
        ran = self.launch(self._program("--jsonlist-benches"))
        try:
            listing = _Listing.model_validate_json(ran.stdout[ran.stdout.find("{") :])
        except ValidationError:
            raise ran.failure("it did not list its benchmarks as an NVBench program does") from None
        namesakes = Namesakes()
        return {namesakes.name(one.name, index): one.axes for index, one in enumerate(listing.benchmarks)}

    def entries(self) -> dict[str, Reading]:
        return self._listing[0]

    @cached_property
    def _listing(self) -> tuple[dict[str, Reading], dict[str, State]]:
        """Lists the states. If the command has `-b` or `-a`, only running it shows which those select."""
        if selection := self._words[1]:
            found = self.parse("nvbench", self._run(selection, _SHORTEST_S, MAX_ENTRIES))
            return readings(found), _by_name((one.benchmark, one.case) for one in found if isinstance(one, Entry))
        states = _by_name(
            (name, dict(zip((axis.name for axis in axes), values, strict=True)))
            for name, axes in self._benchmarks.items()
            for values in itertools.product(*map(_values, axes))
        )
        return dict.fromkeys(states, Reading()), states

    def run(self, names: list[str], effort: Effort) -> dict[str, Reading]:
        rest = iter(self._words[1])
        arguments = [word for word in rest if not (word in _SELECTING and next(rest, ""))]
        states = [self._listing[1][name] for name in names]
        for benchmark, case in states:
            arguments += ["-b", str(list(self._benchmarks).index(benchmark))]  # by index, since two may share a name
            for axis, value in case.items():
                arguments += ["-a", f"{axis}={value}"] if _PLAIN_VALUE.fullmatch(str(value)) else []
        ran = self._run(arguments, max(effort.seconds, _SHORTEST_S), len(names))
        self._regroup([benchmark for benchmark, _ in states])
        return readings(self.parse("nvbench", ran))

    def _run(self, arguments: list[str], seconds: float, entries: int) -> Ran:
        flags = ["--json", str(self.results), "--devices", "0", "--timeout", f"{seconds:f}", *self._flags]
        return self.launch(self._program(*flags, *arguments), entries=entries)

    def _regroup(self, benchmarks: list[str]) -> None:
        """Merges the results by benchmark.

        Each state was selected separately, which the parser would read as duplicates.
        """
        with suppress(OSError, BadFile, LookupError, TypeError, ValueError):  # the parser says what is wrong
            document = load(self.results)
            states: dict[str, list[object]] = defaultdict(list)
            for name, one in zip(benchmarks, document["benchmarks"], strict=True):
                states[name] += one["states"] or []
            document["benchmarks"] = [{"name": name, "states": found} for name, found in states.items()]
            self.results.write_text(json.dumps(document))


def _by_name(states: Iterable[State]) -> dict[str, State]:
    return {entry_name(name, label(case)): (name, case) for name, case in itertools.islice(states, MAX_ENTRIES + 1)}


def _values(axis: _Axis) -> list[Value]:
    return [one.input_string if one.value is None else one.value for one in axis.values]
