"""`kernwatch diff`."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal

import typer

from kernwatch.cli.errors import refuse, validated
from kernwatch.cli.groups import with_groups
from kernwatch.cli.output import Output


@with_groups
def diff(
    old: Annotated[Path, typer.Argument(help="Results in any format that `kernwatch import` takes.")],
    new: Annotated[Path, typer.Argument(help="Later results.")],
    *,
    format_name: Annotated[
        str | None, typer.Option("--format", metavar="FORMAT", help="By default, the one that can read the file.")
    ] = None,
    threshold: Annotated[float, typer.Option(metavar="PERCENT", help="The smallest change that counts.")] = 5,
    better: Annotated[
        Literal["lower", "higher"] | None, typer.Option(help="For units other than times. Default: by the unit.")
    ] = None,
    encoding: Annotated[str, typer.Option(help="Of a CSV file.")] = "utf-8-sig",
    decimal: Annotated[Literal["point", "comma"] | None, typer.Option(help="A CSV file's decimal mark.")] = None,
    dates: Annotated[Literal["day-first", "month-first"] | None, typer.Option(help="How to read 01/02/2024.")] = None,
    output: Output,
) -> None:
    """Compare two result files of another tool. Unpaired, and so weaker than `compare`."""
    from kernwatch.formats.difference import compare_runs, read_run
    from kernwatch.formats.entries import BadFile, ImportOptions
    from kernwatch.formats.readers import FORMATS

    if format_name not in (None, *FORMATS):
        refuse(f"--format is one of {', '.join(FORMATS)}; not {format_name!r}")
    if not 0 < threshold <= 1000:
        refuse("--threshold is a percentage above 0")
    options = validated(ImportOptions, better=better, encoding=encoding, decimal=decimal, dates=dates)
    runs = []
    with TemporaryDirectory(prefix="kernwatch-") as scratch:
        for given in old, new:
            path = given
            if not given.is_file():  # a pipe, as from <(git show main:results.json), can be read only once
                with given.open("rb") as source, (path := Path(scratch, "piped")).open("wb") as copy:
                    shutil.copyfileobj(source, copy)
            try:
                runs.append(read_run(path, str(given), format_name, options))
            except BadFile as error:
                refuse(f"{given}: {error}")
    raise typer.Exit(output.deliver(compare_runs(runs[0], runs[1], threshold / 100)))
