"""`kernwatch branch`."""

from typing import Annotated
from urllib.parse import quote

import typer

from kernwatch.cli.connection import Connection, call, items, project_path
from kernwatch.cli.errors import Yes, confirm
from kernwatch.cli.groups import with_groups
from kernwatch.cli.selection import Labels, Selection

branch = typer.Typer(help="Follow a project's branches, and measure their commits.", no_args_is_help=True)


def _path(project: str, name: str) -> str:
    return f"{project_path(project)}/branches/{quote(name, safe='')}"


@branch.command("follow")
@with_groups
def follow(
    project: str,
    name: Annotated[str, typer.Argument(metavar="BRANCH")],
    *,
    selection: Selection,
    label: Labels = None,
    max_commits: Annotated[
        int | None, typer.Option(help="Of the commits that arrive at once, measure so many.")
    ] = None,
    pin_every: Annotated[int | None, typer.Option(help="Commits between two runs against the pinned commit.")] = None,
    pinned: Annotated[str | None, typer.Option(metavar="REF", help="Keep this commit pinned.")] = None,
    no_poll: Annotated[bool, typer.Option("--no-poll", help="Measure only pushes that a webhook reports.")] = False,
    no_bisect: Annotated[bool, typer.Option("--no-bisect", help="Start no bisection unasked.")] = False,
    connection: Connection,
) -> None:
    """Measure a branch's latest commit and each new one. For a followed branch, replace its settings."""
    given = {"max_commits": max_commits, "pin_every": pin_every, "pinned": pinned}
    body = selection.scope(label) | {field: value for field, value in given.items() if value is not None}
    with connection.open() as client:
        call(client, "PUT", _path(project, name), json=body | {"poll": not no_poll, "bisect": not no_bisect})
    typer.echo(f"Following {name}")


@branch.command("list")
@with_groups
def list_branches(project: str, connection: Connection) -> None:
    """Show the default branch and those that are followed."""
    from kernwatch.cli.printing import print_table

    with connection.open() as client:
        rows = [
            (one["name"], "yes" if one["poll"] else "no", (one["tip"] or "")[:10], one["error"])
            for one in items(client, f"{project_path(project)}/branches")
        ]
    print_table(("branch", "polled", "tip", "problem"), rows)


@branch.command("unfollow")
@with_groups
def unfollow(
    project: str, name: Annotated[str, typer.Argument(metavar="BRANCH")], *, yes: Yes = False, connection: Connection
) -> None:
    """Stop measuring a branch. Its measurements stay, but only the default branch keeps its alerts."""
    confirm(f"Stop following {name}?", yes)
    with connection.open() as client:
        call(client, "DELETE", _path(project, name))
    typer.echo(f"Stopped following {name}")


@branch.command("backfill")
@with_groups
def backfill(
    project: str,
    name: Annotated[str, typer.Argument(metavar="BRANCH")],
    base: Annotated[str, typer.Argument(help="The oldest commit.")],
    *,
    every: Annotated[int, typer.Option(help="Measure one commit in this many.")] = 1,
    connection: Connection,
) -> None:
    """Measure a branch's older commits, after all other jobs."""
    with connection.open() as client:
        body = {"branch": name, "base": base, "every": every}
        count = call(client, "POST", f"{project_path(project)}/backfills", json=body).json()["count"]
    typer.echo(f"Jobs ordered: {count:,}")
