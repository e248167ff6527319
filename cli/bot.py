"""`kernwatch bot`."""

from typing import Annotated

import typer

from kernwatch.cli.comment import ForgeOption
from kernwatch.cli.connection import Connection, call, project_path
from kernwatch.cli.errors import Yes, confirm
from kernwatch.cli.groups import with_groups
from kernwatch.cli.selection import Labels, Selection

bot = typer.Typer(help="Have a project's pull requests measured and commented on.", no_args_is_help=True)

# A link's fields that say when each last worked, when it last failed, and why.
_EXCHANGES = {
    "webhook delivery": ("delivered_at", "refused_at", "refusal"),
    "comment or status": ("published_at", "publish_failed_at", "publish_problem"),
    "contact": ("polled_at", "problem_at", "problem"),
}


@bot.command("link")
@with_groups
def link(
    project: str,
    repository: Annotated[str, typer.Argument(help="OWNER/NAME, with any subgroups on GitLab.")],
    *,
    forge: ForgeOption = "github",
    selection: Selection,
    label: Labels = None,
    strict: Annotated[bool, typer.Option("--strict", help="Also fail on what is undecided or not measured.")] = False,
    drafts: Annotated[bool, typer.Option("--drafts", help="Measure drafts without being asked.")] = False,
    connection: Connection,
) -> None:
    """Link a project to a repository's pull requests, or replace the link's settings."""
    body = selection.scope(label) | {"forge": forge, "repository": repository, "strict": strict, "drafts": drafts}
    with connection.open() as client:
        call(client, "PUT", f"{project_path(project)}/link", json=body)
    typer.echo(f"Linked {project} to {repository}")


@bot.command("status")
@with_groups
def status(project: str, connection: Connection) -> None:
    """Show whether the last delivery, comment and poll worked."""
    from kernwatch.cli.printing import print_table

    with connection.open() as client:
        link = call(client, "GET", f"{project_path(project)}/link").json()
    rows = []
    for name, fields in _EXCHANGES.items():
        worked_at, failed_at, problem = (link[field] or "" for field in fields)
        failed = failed_at > worked_at
        outcome = "failed" if failed else "worked" if worked_at else "none yet"
        rows.append((name, outcome, max(worked_at, failed_at)[:19].replace("T", " "), problem if failed else ""))
    typer.echo(f"Linked to {link['repository']}")
    print_table(("last", "outcome", "at (UTC)", "problem"), rows)


@bot.command("unlink")
@with_groups
def unlink(project: str, *, yes: Yes = False, connection: Connection) -> None:
    """Stop measuring the project's pull requests. Jobs and comments stay."""
    confirm(f"Stop measuring the pull requests of {project}?", yes)
    with connection.open() as client:
        call(client, "DELETE", f"{project_path(project)}/link")
    typer.echo(f"Unlinked {project}")
