"""`kernwatch run`, `kernwatch compare` and `kernwatch tune`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kernwatch.cli.errors import refuse, validated
from kernwatch.cli.groups import with_groups
from kernwatch.cli.interrupts import ending_on_signals
from kernwatch.cli.output import Output
from kernwatch.cli.selection import SearchSelection, Selection, backend_names
from kernwatch.cli.tuning import Searching

if TYPE_CHECKING:
    from kernwatch.workers.local import Request


@ending_on_signals()
@with_groups
def run(
    path: Annotated[Path, typer.Argument(help="Each bench.py under it is run.")] = Path(),
    *,
    selection: Selection,
    output: Output,
) -> None:
    """Time every variant against the baseline variant."""
    with _measuring(selection) as request:
        from kernwatch.workers import local

        report = local.run(path, request)
    raise typer.Exit(output.deliver(report))


@ending_on_signals()
@with_groups
def compare(
    base: Annotated[
        str, typer.Argument(help="The commit to compare with: HEAD for your edits, main...topic for a merge base.")
    ],
    head: Annotated[str | None, typer.Argument(help="The working tree by default.")] = None,
    *,
    path: Annotated[Path | None, typer.Option("--path", metavar="FOLDER", help="Only the benchmarks under it.")] = None,
    bench_from: Annotated[
        str | None, typer.Option(metavar="REF", help="Use this commit's benchmarks on both sides.")
    ] = None,
    selection: Selection,
    output: Output,
) -> None:
    """Compare two commits of the current repository."""
    with _measuring(selection) as request:
        from kernwatch.workers import local

        report = local.compare(base, head, path, bench_from, request)
    raise typer.Exit(output.deliver(report))


@ending_on_signals()
@with_groups
def tune(
    path: Annotated[Path, typer.Argument(help="Each bench.py under it is tuned.")] = Path(),
    *,
    searching: Searching,
    selection: SearchSelection,
    output: Output,
) -> None:
    """Search a large space for the best variant."""
    tuning = searching.tuning()
    with _measuring(selection) as request:
        from kernwatch.workers import local

        report = local.run(path, replace(request, options=request.options.model_copy(update={"tune": tuning})))
    status = output.deliver(report)
    searching.write(report)
    if report.partial:
        typer.echo("kernwatch: the same command goes on from where the search stopped.", err=True)
    raise typer.Exit(status)


@contextmanager
def _measuring(selection: Selection) -> Iterator["Request"]:
    from kernwatch.workers.host.child import PLANNER, RUNNER, import_ahead
    from kernwatch.workers.settings import HostSettings

    validated(HostSettings)
    options = selection.options()
    import_ahead(RUNNER)
    if not options.python:
        import_ahead(PLANNER)

    from kernwatch.cli.progress import showing_progress
    from kernwatch.workers.local import BadCall, Request

    try:
        with showing_progress() as on_event:
            yield Request(options, backend_names(selection.backend), selection.device or (), on_event)
    except BadCall as error:
        refuse(str(error))
