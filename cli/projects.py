"""`kernwatch project`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from kernwatch.cli.connection import Connection, call, items
from kernwatch.cli.errors import refuse
from kernwatch.cli.groups import with_groups

project = typer.Typer(help="Add and list a service's projects.", no_args_is_help=True)


@project.command("add")
@with_groups
def add_project(
    name: str,
    repository: Annotated[str | None, typer.Argument(help="A URL or a path; none if it only imports.")] = None,
    *,
    path: Annotated[
        list[str] | None,
        typer.Option("--path", metavar="PATH", help="Send workers only this file or folder. Repeatable."),
    ] = None,
    submodules_from: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="Fetch submodules at or below this address. Repeatable."),
    ] = None,
    private: Annotated[bool, typer.Option("--private", help="Reading it needs a token.")] = False,
    connection: Connection,
) -> None:
    """Have the service watch a git repository."""
    repository = repository and _address(repository)
    body = {"name": name, "repository": repository, "paths": path or [], "public": not private}
    with connection.open() as client:
        call(client, "POST", "/projects", json=body | {"submodules_from": submodules_from or []})
    typer.echo(f"Added the project {name}")


def _address(repository: str) -> str:
    """A path here becomes its repository's root. A URL, or a path on the service's host, stays as it is."""
    from kernwatch.workers.checkouts import git

    path = Path(repository)
    if not path.exists():
        if not path.is_absolute() and ":" not in repository:
            refuse(f"there is no {repository} here; give a git repository's folder or URL")
        return repository
    with suppress(git.GitError):  # a bare repository has no top level
        return str(git.top_level(path))
    return str(path.resolve())


@project.command("list")
@with_groups
def list_projects(connection: Connection) -> None:
    """Show the projects that you may read."""
    from kernwatch.cli.printing import print_table

    with connection.open() as client:
        rows = [
            (one["name"], one["repository"], "public" if one["public"] else "private", " ".join(one["paths"]))
            for one in items(client, "/projects")
        ]
    print_table(("name", "repository", "access", "paths"), rows)
