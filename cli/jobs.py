"""`kernwatch submit` and `kernwatch job`."""

import json
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn
from urllib.parse import quote

import typer

from kernwatch.cli import measure
from kernwatch.cli.connection import DEFAULT_DATA, Data, Server, accepted, call, connect, items

if TYPE_CHECKING:
    import httpx

POLL_S = 0.5
OUTAGE_S = 120  # long enough for the service to be restarted under a waiting command

JobId = Annotated[int, typer.Argument(metavar="JOB", help="The job's number.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON alone on standard output.")]

job = typer.Typer(help="Follow, cancel and retry a service's jobs.", no_args_is_help=True)


def submit(
    project: str,
    head: Annotated[str, typer.Argument(help="A hash, branch or tag in the project's repository.")],
    base: Annotated[str | None, typer.Option(metavar="REF", help="The commit to compare with.")] = None,
    backend: measure.Backends = None,
    device: measure.Devices = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="WORD", help="Only workers with this label. Repeatable.")
    ] = None,
    benchmark: measure.Benchmarks = None,
    case: measure.Cases = None,
    variant: measure.Variants = None,
    full: measure.Full = False,
    threshold: measure.Threshold = None,
    timeout: measure.Timeout = 30,
    budget: measure.Budget = 3,
    cache: measure.CacheState = None,
    measure_identical: measure.MeasureIdentical = False,
    time_limit: Annotated[float | None, typer.Option(metavar="SECONDS", help="For the whole job.")] = None,
    priority: Annotated[int | None, typer.Option(help="From -100 to 100; higher goes first.")] = None,
    untrusted: Annotated[bool, typer.Option("--untrusted", help="Only in a sandbox, with no shared cache.")] = False,
    idempotency_key: Annotated[str | None, typer.Option(help="A repeat with this key gives the first job.")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Print the report, and exit as `compare` does.")] = False,
    as_json: AsJson = False,
    strict: measure.Strict = False,
    server: Server = None,
    data: Data = DEFAULT_DATA,
) -> None:
    """Ask the service to measure a commit. Prints the job's number or, with --wait, its report."""
    filters = {"benchmarks": benchmark, "cases": case, "variants": variant, "full": full}
    options = filters | {
        "threshold": threshold,
        "timeout": timeout,
        "budget": budget,
        "cache": cache,
        "measure_identical": measure_identical,
    }
    body = {
        "head": head,
        "base": base,
        "backends": backend,
        "devices": device,
        "labels": label,
        "options": {name: value for name, value in options.items() if value is not None},
        "priority": priority,
        "trusted": not untrusted,
        "time_limit_s": time_limit,
        "idempotency_key": idempotency_key,
    }
    with connect(server, data) as client:
        # Not `json=`, which raises on a NaN that the service would refuse by name.
        content, headers = json.dumps(body), {"Content-Type": "application/json"}
        created = call(
            client, "POST", f"/projects/{quote(project, safe='')}/jobs", content=content, headers=headers
        ).json()
        page = client.base_url.join(f"../../jobs/{created['id']}")
        typer.echo(f"Job {created['id']} is at {page}", err=True)
        if wait:
            _conclude(client, created["id"], as_json, strict)
        elif created["message"]:
            typer.echo(created["message"], err=True)
    typer.echo(json.dumps(created) if as_json else created["id"])


@job.command("wait")
def wait_for_job(
    id: JobId, as_json: AsJson = False, strict: measure.Strict = False, server: Server = None, data: Data = DEFAULT_DATA
) -> None:
    """Wait for a job to end, print its report, and exit as `compare` does."""
    with connect(server, data) as client:
        _conclude(client, id, as_json, strict)


@job.command("log")
def print_log(id: JobId, server: Server = None, data: Data = DEFAULT_DATA) -> None:
    """Print what has happened in a job so far."""
    with connect(server, data) as client:
        for line in items(client, f"/jobs/{id}/logs"):
            typer.echo(f"{line['at'][:19]}Z {line['text']}")


@job.command("cancel")
def cancel_job(id: JobId, server: Server = None, data: Data = DEFAULT_DATA) -> None:
    """Stop a job. Its results so far are kept."""
    _change(id, "cancel", server, data)


@job.command("retry")
def retry_job(id: JobId, server: Server = None, data: Data = DEFAULT_DATA) -> None:
    """Run the unfinished tasks of a failed or cancelled job again."""
    _change(id, "retry", server, data)


def _change(id: int, action: str, server: str | None, data: Path) -> None:
    with connect(server, data) as client:
        typer.echo(f"Job {id} is {call(client, 'POST', f'/jobs/{id}/{action}').json()['state']}")


def _conclude(client: "httpx.Client", id: int, as_json: bool, strict: bool) -> NoReturn:
    from kernwatch.cli.printing import print_report
    from kernwatch.reports.models import Report
    from kernwatch.reports.outcome import exit_code

    try:
        ended = _follow(client, id)
    except KeyboardInterrupt:
        typer.echo(f"Job {id} goes on. See `kernwatch job wait {id}` and `kernwatch job cancel {id}`.", err=True)
        raise
    answer = _get(client, f"/jobs/{id}/report?samples={as_json}")
    report = Report.model_validate_json(answer.content)
    if as_json:
        typer.echo(answer.text)
    else:
        print_report(report)
    status = exit_code(report, strict=strict)
    if ended["state"] != "done":
        typer.echo(f"kernwatch: job {id} ended as {ended['state']}: {ended['message']}", err=True)
        # What was measured can show a regression, but not that there is none.
        status = status or 2
    elif not (report.results or report.gaps):
        typer.echo(
            "kernwatch: no kernel matches the job's backends and its --benchmark, --case and --variant", err=True
        )
    raise typer.Exit(status)


def _follow(client: "httpx.Client", id: int) -> dict[str, Any]:
    from rich.console import Console
    from rich.text import Text

    console, shown = Console(stderr=True), None
    with console.status("") as spinner:
        while (view := _get(client, f"/jobs/{id}").json())["state"] in ("queued", "running"):
            progress = view["progress"]
            line = (
                f"Job {id}: {view['message'] or '{done} of {total} tasks done, {running} running'.format(**progress)}"
            )
            spinner.update(Text(line))
            if line != shown and not console.is_terminal:
                typer.echo(shown := line, err=True)
            time.sleep(POLL_S)
    return dict(view)


def _get(client: "httpx.Client", path: str) -> "httpx.Response":
    import httpx

    deadline = time.monotonic() + OUTAGE_S
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            response = client.get(path)
            if not response.is_server_error:
                return accepted(response)
        time.sleep(POLL_S)
    return call(client, "GET", path)
