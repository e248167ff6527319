"""The `Suite` object, with which a `bench.py` names a benchmark program that exists already."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from kernwatch.kernels._kernel import Build, StrPath
from kernwatch.reports.backends import SUITE_FORMATS as FORMATS

_GROUPS = ("name", "value", "unit")


def _require_command(what: str, command: object) -> None:
    if not isinstance(command, str | list | tuple):
        raise TypeError(f"{what} must be a string or a list, not {command!r}")
    if not "".join(map(str, command)).strip() or "\0" in "".join(map(str, command)):
        raise ValueError(f"{what} is empty, or holds a NUL character")


def _require_pattern(pattern: str) -> None:
    try:
        groups = re.compile(pattern).groupindex
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"the pattern is no regular expression: {error}") from None
    if missing := [name for name in _GROUPS if name not in groups]:
        raise ValueError(f"the pattern needs the groups name, value and unit, and lacks (?P<{missing[0]}>...)")


@dataclass(frozen=True, eq=False)
class Suite:
    """A program that times its own benchmarks. Each one that it reports is an entry.

    Commands run in the benchmark's folder of each commit. A string goes to `sh -c`; a list is run as it is.
    """

    command: str | Sequence[StrPath]
    _: KW_ONLY
    format: str | None = None
    """`google-benchmark`, `nvbench`, `pytest-benchmark`, or `wall` for the command's own time."""
    pattern: str | None = None
    """In place of a format: finds each entry in what is printed, with the groups `name`, `value` and `unit`."""
    build: Build | None = None
    check: str | Sequence[StrPath] | None = None
    """Exits with 0 where the code is right. Without it, results are unverified."""
    device: Literal["cpu", "gpu"] | None = None
    """By default a GPU for NVBench, and for any program that is seen to open one."""
    name: str | None = None
    """The folder's name by default."""
    threshold: float | None = None
    """The smallest change that counts, in percent."""

    def __post_init__(self) -> None:
        _require_command("the suite's command", self.command)
        if self.check is not None:
            _require_command("the suite's check", self.check)
        if (self.format is None) == (self.pattern is None):
            raise ValueError(f"a suite needs either a format ({', '.join(FORMATS)}) or a pattern")
        if self.pattern is not None:
            _require_pattern(self.pattern)
        elif self.format not in FORMATS:
            raise ValueError(f"a suite's format is one of {', '.join(FORMATS)}; not {self.format!r}")
        if not isinstance(self.build, Build | None):
            raise TypeError(f"a Suite's build must be a Build, such as Build({self.build!r})")
        if self.device not in (None, "cpu", "gpu"):
            raise ValueError(f"a suite's device is 'cpu' or 'gpu', not {self.device!r}")
        if self.name is not None and not (isinstance(self.name, str) and self.name.strip()):
            raise ValueError(f"name must be a string that is not blank, not {self.name!r}")
        if self.threshold is not None and not 0 < self.threshold <= 1000:
            raise ValueError(f"threshold is a percentage above 0, not {self.threshold!r}")


def suite_from(options: Mapping[str, Any]) -> Suite:
    """As a command line or a job gives it, where the build is a string."""
    given = dict(options)
    if "build" in given:
        _require_command("the suite's build", given["build"])
        given["build"] = Build(given["build"])
    return Suite(**given)
