"""The list of commands. Each module imports its heavy parts inside its function, which keeps `--help` quick."""

import typer

from kernwatch.cli.comment import comment

app = typer.Typer(
    help="Build, verify and time compute kernels, and say which commit changed them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(comment)


def main() -> None:
    app()
