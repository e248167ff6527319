"""The list of commands. Each module imports its heavy parts inside its function, which keeps `--help` quick."""

import gc
import sys
import traceback
from typing import Annotated

import typer

from kernwatch.cli.autoscale import autoscale
from kernwatch.cli.backup import backup, restore
from kernwatch.cli.bot import bot
from kernwatch.cli.branches import branch
from kernwatch.cli.comment import comment
from kernwatch.cli.demo import demo
from kernwatch.cli.diff import diff
from kernwatch.cli.doctor import doctor
from kernwatch.cli.fleet import fleet
from kernwatch.cli.init import init
from kernwatch.cli.jobs import job, submit
from kernwatch.cli.measure import compare, run, tune
from kernwatch.cli.projects import project
from kernwatch.cli.series import series
from kernwatch.cli.serve import serve
from kernwatch.cli.tokens import token
from kernwatch.cli.transfer import export, import_
from kernwatch.cli.worker import worker

_GC_THRESHOLD = 50_000  # at Python's 700, collecting garbage takes a quarter of a command's start-up

app = typer.Typer(
    help="Build, verify and time compute kernels, and say which commit changed them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command(short_help="Watch a service judge a few commits to the bundled kernels.")(demo)
app.command()(init)
app.command()(run)
app.command()(compare)
app.command()(tune)
app.command()(diff)
app.command()(doctor)
app.command()(comment)
app.command()(serve)
app.command()(worker)
app.add_typer(autoscale, name="autoscale")
app.command()(submit)
app.add_typer(job, name="job")
app.add_typer(project, name="project")
app.add_typer(branch, name="branch")
app.add_typer(bot, name="bot")
app.add_typer(token, name="token")
app.add_typer(fleet, name="fleet")
app.add_typer(series, name="series")
app.command("import")(import_)
app.command()(export)
app.command()(backup)
app.command()(restore)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"kernwatch {version('kernwatch')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    """Python's own status for an exception would be 1, which CI takes for a regression."""
    gc.set_threshold(_GC_THRESHOLD)
    try:
        app()
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        typer.echo(f"kernwatch: {where}{error.strerror or error}", err=True)
        sys.exit(2)
    except Exception:
        traceback.print_exc()
        sys.exit(2)
