"""`kernwatch series`."""

from collections.abc import Iterable
from typing import Annotated, Any

import typer

from kernwatch.cli.connection import Connection, call, items, project_path
from kernwatch.cli.groups import with_groups

series = typer.Typer(help="List a project's series, and join those that are one.", no_args_is_help=True)


def print_series(found: Iterable[dict[str, Any]], first: str) -> None:
    """`first` is the field to show before the name."""
    from kernwatch.cli.printing import print_table
    from kernwatch.reports.models import label

    rows = [
        (
            each[first],
            " ".join(filter(None, [each["benchmark"], label(each["case"]), label(each["variant"])])),
            " ".join(filter(None, [each["backend"], each["device"]])),
            each["metric"],
            f"{each['latest']:.4g} {each['unit']}",
            "higher" if each["higher_is_better"] else "lower",
        )
        for each in found
    ]
    print_table((first, "benchmark", "device", "metric", "latest", "better"), rows)


@series.command("list")
@with_groups
def list_series(
    project: str,
    search: Annotated[str, typer.Argument(help="Words of a series' name, or values such as n=64.")] = "",
    *,
    connection: Connection,
) -> None:
    """Show the default branch's series, with their ids."""
    with connection.open() as client:
        print_series(items(client, f"{project_path(project)}/series", search=search), "id")


@series.command("join")
@with_groups
def join_series(
    project: str,
    into: Annotated[int, typer.Argument(help="The id of the series that keeps its name and unit.")],
    others: Annotated[list[int], typer.Argument(help="The ids of the series to move into it.")],
    *,
    connection: Connection,
) -> None:
    """Make one series of several. This cannot be undone."""
    with connection.open() as client:
        answer = call(client, "POST", f"{project_path(project)}/series/{into}/join", json={"series": others})
    typer.echo(f"Joined {answer.json()['count']:,} series into series {into}")


@series.command("rename")
@with_groups
def rename(
    project: str,
    old: str,
    new: str,
    *,
    device: Annotated[bool, typer.Option("--device", help="The names are a device's, not a benchmark's.")] = False,
    connection: Connection,
) -> None:
    """Join every series of a benchmark or device with those of its new name."""
    body = {"old": old, "new": new, "of": "device" if device else "benchmark"}
    with connection.open() as client:
        answer = call(client, "POST", f"{project_path(project)}/renames", json=body)
    typer.echo(f"Renamed {answer.json()['count']:,} series")
