"""How a command gives up."""

from typing import NoReturn

import typer


def refuse(message: str) -> NoReturn:
    """A bad call, or nothing could be done: exit 2."""
    typer.echo(f"kernwatch: {message}", err=True)
    raise typer.Exit(2)


def refuse_without(extra: str, subject: str) -> NoReturn:
    from kernwatch.workers.extras import install_command

    refuse(f"{subject} needs the {extra} extra. To add it: {install_command(extra)}")
