"""The list of commands. Each module imports its heavy parts inside its function, which keeps `--help` quick."""

import typer

from kernwatch.cli.administration import project, token
from kernwatch.cli.backup import backup, restore
from kernwatch.cli.comment import comment
from kernwatch.cli.demo import demo
from kernwatch.cli.doctor import doctor
from kernwatch.cli.init import init
from kernwatch.cli.jobs import job, submit
from kernwatch.cli.measure import compare, run
from kernwatch.cli.serve import serve
from kernwatch.cli.transfer import export, import_
from kernwatch.cli.worker import worker

app = typer.Typer(
    help="Build, verify and time compute kernels, and say which commit changed them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(demo)
app.command()(init)
app.command()(run)
app.command()(compare)
app.command()(doctor)
app.command()(comment)
app.command()(serve)
app.command()(worker)
app.command()(submit)
app.add_typer(job, name="job")
app.add_typer(project, name="project")
app.add_typer(token, name="token")
app.command("import")(import_)
app.command()(export)
app.command()(backup)
app.command()(restore)


def main() -> None:
    app()
