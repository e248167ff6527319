"""`kernwatch run` and `kernwatch compare`."""

import os
import signal
import sys
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kernwatch.cli.errors import refuse, refuse_without

if TYPE_CHECKING:
    from kernwatch.reports.models import Report
    from kernwatch.workers.local import Request


class BackendName(StrEnum):
    c = "c"
    opencl = "opencl"
    vulkan = "vulkan"
    cuda = "cuda"


class CacheName(StrEnum):
    warm = "warm"
    cold = "cold"


def _option(help: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, show_default=False)


Backends = Annotated[list[BackendName] | None, _option("Only this backend. Repeatable.")]
Devices = Annotated[list[str] | None, _option("Only devices whose name contains this. Repeatable.", metavar="TEXT")]
Benchmarks = Annotated[
    list[str] | None, _option("Only this benchmark; * matches anything. Repeatable.", metavar="NAME")
]
Cases = Annotated[list[str] | None, _option("Only cases like n=64 or m=4,k=256. Repeatable.", metavar="VALUES")]
Variants = Annotated[list[str] | None, _option("Only variants like unroll=4. Repeatable.", metavar="VALUES")]
Full = Annotated[bool, _option("Also the cases and variants kept for full runs.", "--full")]
CacheState = Annotated[CacheName | None, _option("Time with warm caches, or flush them before each launch.")]
Threshold = Annotated[float | None, _option("The smallest change that counts. [default: 1]", metavar="PERCENT")]
Timeout = Annotated[float, typer.Option(help="For one launch of one kernel.", metavar="SECONDS")]
Budget = Annotated[float, typer.Option(help="Timing for one comparison.", metavar="SECONDS")]
MeasureIdentical = Annotated[bool, _option("Time identical code against itself too.", "--measure-identical")]
Strict = Annotated[bool, _option("Also exit 1 on an undecided row.", "--strict")]
Json = Annotated[bool, _option("Print the report as JSON, and nothing else.", "--json")]
Markdown = Annotated[bool, _option("Print the pull-request comment.", "--markdown")]
Html = Annotated[Path | None, _option("Also write a self-contained page.", metavar="FILE")]
Diff = Annotated[bool, _option("Show how the generated code differs.", "--diff")]


def run(
    context: typer.Context,
    path: Annotated[Path, typer.Argument(help="Each bench.py under it is run.")] = Path(),
    backend: Backends = None,
    device: Devices = None,
    benchmark: Benchmarks = None,
    case: Cases = None,
    variant: Variants = None,
    full: Full = False,
    cache: CacheState = None,
    threshold: Threshold = None,
    timeout: Timeout = 30,
    budget: Budget = 3,
    measure_identical: MeasureIdentical = False,
    strict: Strict = False,
    json: Json = False,
    markdown: Markdown = False,
    html: Html = None,
    diff: Diff = False,
) -> None:
    """Time every variant against the baseline variant."""
    from kernwatch.workers import local

    _report(lambda request: local.run(path, request), context.params)


def compare(
    context: typer.Context,
    base: Annotated[str, typer.Argument(help="The commit to compare with.")],
    head: Annotated[str | None, typer.Argument(help="The working tree by default.", show_default=False)] = None,
    path: Annotated[Path | None, _option("Only the benchmarks under this folder.")] = None,
    bench_from: Annotated[str | None, _option("Use this commit's benchmarks on both sides.", metavar="REF")] = None,
    backend: Backends = None,
    device: Devices = None,
    benchmark: Benchmarks = None,
    case: Cases = None,
    variant: Variants = None,
    full: Full = False,
    cache: CacheState = None,
    threshold: Threshold = None,
    timeout: Timeout = 30,
    budget: Budget = 3,
    measure_identical: MeasureIdentical = False,
    strict: Strict = False,
    json: Json = False,
    markdown: Markdown = False,
    html: Html = None,
    diff: Diff = False,
) -> None:
    """Compare two commits of the current repository."""
    from kernwatch.workers import local

    _report(lambda request: local.compare(base, head, path, bench_from, request), context.params)


def _report(measure: Callable[["Request"], "Report"], flags: dict[str, Any]) -> None:
    from kernwatch.cli.printing import print_report
    from kernwatch.reports import outcome

    if flags["json"] and flags["markdown"]:
        refuse("--json and --markdown both want standard output: choose one")
    write_html = _html_writer(Path(flags["html"])) if flags["html"] else None
    report = _measure(measure, flags)
    if flags["json"]:
        print(report.model_dump_json())
    elif flags["markdown"]:
        from kernwatch.reports.markdown import render_comment

        print(render_comment(report))
    else:
        print_report(report, flags["diff"])
    if write_html:
        write_html(report)
    if flags["json"] or flags["markdown"]:
        for gap in report.gaps:
            if gap.error or not report.results:
                typer.echo(f"kernwatch: {gap.reason}", err=True)
    raise typer.Exit(outcome.exit_code(report, flags["strict"]))


def _html_writer(path: Path) -> Callable[["Report"], object]:
    """Refuses before the measuring rather than after it."""
    try:
        from kernwatch.dashboard.standalone import render_html
    except ModuleNotFoundError:
        refuse_without("html", "--html")
    if path.is_dir() or not path.parent.is_dir():
        refuse(f"--html cannot write {path}: give a file in a folder that exists")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        refuse(f"--html cannot write {path}: you have no permission")
    return lambda report: path.write_text(render_html(report), encoding="utf-8")


def _measure(measure: Callable[["Request"], "Report"], flags: dict[str, Any]) -> "Report":
    from pydantic import ValidationError

    from kernwatch.cli.progress import showing_progress
    from kernwatch.workers.local import BadCall, Request
    from kernwatch.workers.task import Options

    settings = {name: flags[name] for name in Options.model_fields if name in flags}
    try:
        options = Options(**settings, **{f"{name}s": flags[name] or [] for name in ("benchmark", "case", "variant")})
    except ValidationError as error:
        problem = error.errors()[0]
        refuse(f"--{str(problem['loc'][0]).removesuffix('s')}: {problem['msg'].removeprefix('Value error, ')}")

    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))  # so that children are ended
    backends = [getattr(name, "value", name) for name in flags["backend"] or ()]
    try:
        with showing_progress() as on_event:
            return measure(Request(options, backends, flags["device"] or (), on_event))
    except BadCall as error:
        refuse(str(error))
    except OSError as error:
        refuse(f"{error.filename or 'this host'}: {error.strerror}")
