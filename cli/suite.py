"""The options that name a benchmark program, for a repository with no `bench.py`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from typer import Option

from kernwatch.cli.errors import refuse, validated

if TYPE_CHECKING:
    from kernwatch.workers.task import SuiteOptions


@dataclass(frozen=True)
class SuiteChoice:
    suite: Annotated[
        str | None, Option(metavar="COMMAND", help="Measure this benchmark program, in place of any bench.py.")
    ] = None
    format: Annotated[
        str | None,
        Option("--format", metavar="NAME", help="The suite's: google-benchmark, nvbench, pytest-benchmark or wall."),
    ] = None
    pattern: Annotated[
        str | None, Option(metavar="REGEX", help="In place of --format, with the groups name, value and unit.")
    ] = None
    build: Annotated[str | None, Option(metavar="COMMAND", help="Builds the suite in each commit.")] = None
    check: Annotated[str | None, Option(metavar="COMMAND", help="Exits with 0 where the suite's code is right.")] = None

    def suite_options(self) -> "SuiteOptions | None":
        from kernwatch.workers.task import SuiteOptions

        given = {name: getattr(self, name) for name in ("format", "pattern", "build", "check")}
        if self.suite is not None:
            return validated(SuiteOptions, command=self.suite, **given)
        if stray := [name for name, value in given.items() if value is not None]:
            refuse(f"--{stray[0]} describes a benchmark program: name that with --suite")
        return None
