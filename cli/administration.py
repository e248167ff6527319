"""`kernwatch project` and `kernwatch token`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from kernwatch.cli.connection import DEFAULT_DATA, Data, Server, call, connect, items

project = typer.Typer(help="Add and list a service's projects.", no_args_is_help=True)
token = typer.Typer(help="Make, list and revoke a service's tokens.", no_args_is_help=True)


def _print_table(rows: Iterable[dict[str, Any]], *columns: str) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def cell(value: Any) -> Text:
        return Text(" ".join(value) if isinstance(value, list) else "" if value is None else str(value))

    table = Table(*columns, box=None, pad_edge=False)
    for column in table.columns:
        column.overflow = "fold"
    for row in rows:
        table.add_row(*(cell(row[name]) for name in columns))
    Console().print(table)


@project.command("add")
def add_project(
    name: str,
    repository: Annotated[str | None, typer.Argument(help="A URL or a path; none if it only imports.")] = None,
    path: Annotated[
        list[str] | None,
        typer.Option("--path", metavar="PATH", help="Send workers only this file or folder. Repeatable."),
    ] = None,
    private: Annotated[bool, typer.Option("--private", help="Reading it needs a token.")] = False,
    server: Server = None,
    data: Data = DEFAULT_DATA,
) -> None:
    """Have the service watch a git repository."""
    if repository and Path(repository).exists():
        repository = str(Path(repository).resolve())
    body = {"name": name, "repository": repository, "paths": path or [], "public": not private}
    with connect(server, data) as client:
        call(client, "POST", "/projects", json=body)
    typer.echo(f"Added the project {name}")


@project.command("list")
def list_projects(server: Server = None, data: Data = DEFAULT_DATA) -> None:
    """Show the projects that you may read."""
    with connect(server, data) as client:
        _print_table(items(client, "/projects"), "name", "repository", "public", "paths")


@token.command("create")
def create_token(
    role: Annotated[str, typer.Option(help="admin, submit, read or worker.")],
    project: Annotated[str | None, typer.Option(help="Limit it to this project.")] = None,
    name: Annotated[str, typer.Option(help="What it is for.")] = "",
    server: Server = None,
    data: Data = DEFAULT_DATA,
) -> None:
    """Print a new token. It cannot be shown again."""
    with connect(server, data) as client:
        created = call(client, "POST", "/tokens", json={"role": role, "project": project, "name": name}).json()
    typer.echo(created["token"])


@token.command("list")
def list_tokens(server: Server = None, data: Data = DEFAULT_DATA) -> None:
    """Show the tokens, without their secrets."""
    with connect(server, data) as client:
        rows = (row | {"revoked": row["revoked_at"] and row["revoked_at"][:10]} for row in items(client, "/tokens"))
        _print_table(rows, "id", "role", "project", "name", "revoked")


@token.command("revoke")
def revoke_token(
    id: Annotated[int, typer.Argument(help="From `kernwatch token list`.")],
    server: Server = None,
    data: Data = DEFAULT_DATA,
) -> None:
    """End a token at once. Workers that hold it stop."""
    with connect(server, data) as client:
        call(client, "DELETE", f"/tokens/{id}")
    typer.echo(f"Revoked token {id}")
