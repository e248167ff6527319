"""`kernwatch project`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from kernwatch.cli.connection import Connection, call, items, project_path
from kernwatch.cli.errors import Yes, confirm, refuse
from kernwatch.cli.groups import with_groups

project = typer.Typer(help="Add, list, change and remove a service's projects.", no_args_is_help=True)

Paths = Annotated[
    list[str] | None, typer.Option("--path", metavar="PATH", help="Send workers only this file or folder. Repeatable.")
]
Submodules = Annotated[
    list[str] | None, typer.Option(metavar="URL", help="Fetch submodules at or below this address. Repeatable.")
]


@project.command("add")
@with_groups
def add_project(
    name: str,
    repository: Annotated[str | None, typer.Argument(help="A URL or a path; none if it only imports.")] = None,
    *,
    path: Paths = None,
    submodules_from: Submodules = None,
    private: Annotated[bool, typer.Option("--private", help="Reading it needs a token.")] = False,
    connection: Connection,
) -> None:
    """Have the service watch a git repository."""
    repository = repository and _address(repository)
    body = {"name": name, "repository": repository, "paths": path or [], "public": not private}
    with connection.open() as client:
        call(client, "POST", "/projects", json=body | {"submodules_from": submodules_from or []})
    typer.echo(f"Added the project {name}")


@project.command("edit")
@with_groups
def edit_project(
    name: str,
    *,
    repository: Annotated[str | None, typer.Option(help="A URL or a path.")] = None,
    path: Paths = None,
    submodules_from: Submodules = None,
    private: Annotated[bool, typer.Option("--private", help="Reading it needs a token.")] = False,
    public: Annotated[bool, typer.Option("--public", help="Anyone may read it.")] = False,
    connection: Connection,
) -> None:
    """Change what is given, and leave the rest. An empty value, such as --path '', clears a setting."""
    if private and public:
        refuse("choose one of --private and --public")
    body: dict[str, object] = {"public": public} if private or public else {}
    if repository is not None:
        body["repository"] = _address(repository) if repository else None
    lists = {"paths": path, "submodules_from": submodules_from}
    body |= {field: list(filter(None, values)) for field, values in lists.items() if values}
    if not body:
        refuse("say what to change; `kernwatch project edit --help` lists the options")
    with connection.open() as client:
        call(client, "PATCH", project_path(name), json=body)
    typer.echo(f"Changed the project {name}")


@project.command("remove")
@with_groups
def remove_project(name: str, *, yes: Yes = False, connection: Connection) -> None:
    """Delete a project with its jobs, history and tokens. This cannot be undone."""
    with connection.open() as client:
        call(client, "GET", project_path(name))
        confirm(f"Remove {name}, with its jobs, history and tokens?", yes)
        call(client, "DELETE", project_path(name))
    typer.echo(f"Removed the project {name}")


@project.command("benchmarks")
@with_groups
def list_benchmarks(
    name: str, ref: Annotated[str, typer.Argument(help="A hash, branch or tag.")] = "HEAD", *, connection: Connection
) -> None:
    """Show the benchmarks that the service finds in a project's repository."""
    from kernwatch.cli.printing import print_table

    with connection.open() as client:
        found = call(client, "GET", f"{project_path(name)}/benchmarks", params={"ref": ref}).json()
    print_table(("name", "folder"), [(one["name"], one["folder"]) for one in found["benchmarks"]])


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
