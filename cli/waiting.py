"""Follows a service's job to its end, and delivers its report."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import httpx
import typer
from rich.console import Console

from kernwatch.cli.connection import accepted, call
from kernwatch.cli.output import Output
from kernwatch.reports.models import Report
from kernwatch.reports.terminal import plain

POLL_S = 0.5
OUTAGE_S = 120  # long enough for the service to be restarted under a waiting command


def job_page(client: httpx.Client, id: int) -> str:
    return str(client.base_url.join(f"../../jobs/{id}"))


def wait_and_deliver(
    client: httpx.Client, id: int, output: Output, also: Callable[[Report], None] = lambda report: None
) -> int:
    """Gives the exit status."""
    try:
        ended = _follow(client, id)
    except KeyboardInterrupt:
        typer.echo(f"Job {id} goes on. See `kernwatch job wait {id}` and `kernwatch job cancel {id}`.", err=True)
        raise
    whole = bool(output.json or output.html)
    answer = _get(client, f"/jobs/{id}/report?samples={whole}&diffs={whole or output.diff}")
    report = Report.model_validate_json(answer.content)
    status = output.deliver(report, job_page(client, id))
    also(report)
    if ended["state"] != "done":
        typer.echo(f"kernwatch: job {id} ended as {ended['state']}: {ended['message']}", err=True)
        # What was measured can show a regression, but not that there is none.
        return status or 2
    return status


def _follow(client: httpx.Client, id: int) -> dict[str, Any]:
    console, shown = Console(stderr=True), None
    with console.status("") as spinner:
        while (job := _get(client, f"/jobs/{id}").json())["state"] in ("queued", "running"):
            progress = "{done} of {total} tasks done, {running} running".format(**job["progress"])
            line = f"Job {id}: {job['message'] or progress}"
            spinner.update(plain(line))
            if line != shown and not console.is_terminal:
                typer.echo(shown := line, err=True)
            time.sleep(POLL_S)
    return dict(job)


def _get(client: httpx.Client, path: str) -> httpx.Response:
    deadline = time.monotonic() + OUTAGE_S
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            response = client.get(path)
            if not response.is_server_error:
                return accepted(response)
        time.sleep(POLL_S)
    return call(client, "GET", path)
