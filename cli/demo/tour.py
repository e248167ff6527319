"""What the demo does: start `kernwatch serve`, use it over REST as any client would, and tell what comes back."""

import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import httpx
import typer

from kernwatch.cli.connection import call, items
from kernwatch.cli.data_folder import ADDRESS_FILE, TOKEN_FILE
from kernwatch.cli.demo.repository import FIRST, WRONG, commit_changes
from kernwatch.cli.errors import refuse
from kernwatch.cli.local_worker import KERNWATCH, without_service_settings
from kernwatch.reports.backends import BACKENDS
from kernwatch.reports.markdown import render_comment
from kernwatch.reports.models import Report, Result, label, result_key
from kernwatch.reports.outcome import headline, summary_word
from kernwatch.reports.units import format_change, format_interval, format_time
from kernwatch.workers.backends import traits

PROJECT = "demo"
POLL_S = 0.5
WORKER_WAIT_S = 120
BUDGET_S = 1  # For each comparison. The changes are large, and an undecided row should not hold the demo up.
_COLORS = {"slower": "red", "wrong": "red", "faster": "green", "fixed": "green"}


def tour(data: Path, port: int, backends: Sequence[str], serve: bool) -> None:
    started = time.monotonic()
    with _service(data, port) as (process, address):
        token = (data / TOKEN_FILE).read_text().strip()
        headers = {"Authorization": f"Bearer {token}"}
        with httpx.Client(base_url=f"{address}/api/v1", headers=headers, timeout=120, trust_env=False) as client:
            typer.echo(f"The dashboard is at {address}, and fills as the jobs run.")
            commits = list(commit_changes(data / "repository"))
            call(client, "POST", "/projects", json={"name": PROJECT, "repository": str(data / "repository")})
            backends = _await_worker(client, backends)

            _heading(f"{FIRST.subject}: each variant against the baseline variant")
            _run_job(client, {"head": commits[0][1], "backends": backends})
            for (_, base), (change, head) in pairwise(commits):
                _heading(f"{change.subject}: {head[:7]} against {base[:7]}")
                _run_job(client, {"head": head, "base": base, "backends": backends})

            # The first commit's kernels are built already, so this costs little more than its timing.
            _heading("The first three changes as one pull request, and the comment that it would get")
            head = next(sha for change, sha in commits if change is WRONG)
            job, report = _run_job(client, {"head": head, "base": commits[0][1], "backends": backends}, quiet=True)
            typer.echo(render_comment(report, url=f"{address}/jobs/{job}"))

        _heading(f"Done in {time.monotonic() - started:.0f} s")
        if serve:
            for page, path in {"Overview": "", "Alerts": "/alerts", "Variants": "/variants"}.items():
                typer.echo(f"{page:9} {address}/projects/{PROJECT}{path}")
            typer.echo(f"Reading needs no token. To start jobs and triage alerts, sign in with {token}")
            typer.echo("Ctrl-C stops the service.")
            with suppress(KeyboardInterrupt):
                process.wait()


@contextmanager
def _service(data: Path, port: int) -> Iterator[tuple["subprocess.Popen[bytes]", str]]:
    environment = without_service_settings()
    command = [*KERNWATCH, "serve", "--data", str(data), "--port", str(port)]
    command += ["--log-level", "warning", "--log-format", "text"]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout is not None
            if not process.stdout.readline():
                raise typer.Exit(2)  # It has said why.
            yield process, (data / ADDRESS_FILE).read_text().strip()
        finally:
            process.terminate()
            process.wait()


def _heading(text: str) -> None:
    typer.secho(f"\n{text}", bold=True)


def _await_worker(client: httpx.Client, backends: Sequence[str]) -> list[str]:
    """Gives the backends to use: those that the worker has, of the ones wanted."""
    backends = backends or [backend for backend in BACKENDS if traits(backend).way == "kernels"]
    deadline = time.monotonic() + WORKER_WAIT_S
    while not (workers := list(items(client, "/workers"))):
        if time.monotonic() > deadline:
            refuse("the local worker found no device; `kernwatch doctor` says why")
        time.sleep(POLL_S)
    devices = [device for device in workers[0]["devices"] if device["backend"] in backends]
    if not devices:
        refuse(f"this host has no {' or '.join(backends)} device; `kernwatch doctor` says why")
    for device in devices:
        typer.echo(f"  {device['backend']:7} {device['name']}")
    return list(dict.fromkeys(device["backend"] for device in devices))


def _run_job(client: httpx.Client, request: dict[str, Any], quiet: bool = False) -> tuple[int, Report]:
    """Prints each result as it arrives, but for those whose code did not change."""
    job = call(client, "POST", f"/projects/{PROJECT}/jobs", json=request | {"options": {"budget": BUDGET_S}}).json()
    seen: set[tuple[object, ...]] = set()
    while True:
        job = call(client, "GET", f"/jobs/{job['id']}").json()
        report = Report.model_validate_json(call(client, "GET", f"/jobs/{job['id']}/report").content)
        for result in report.results:
            key = result_key(result)
            if key not in seen and not quiet and not (result.identical and report.base):
                typer.echo(_line(result, summary_word(report, result)))
            seen.add(key)
        if job["state"] not in ("queued", "running"):
            break
        time.sleep(POLL_S)
    if job["state"] != "done":
        refuse(f"job {job['id']} ended as {job['state']}: {job['message']}")
    if not quiet:
        identical = sum(result.identical for result in report.results)
        typer.echo(f"  Job {job['id']}: {headline(report)}" + f" ({identical} with identical code)" * bool(identical))
    return job["id"], report


def _line(result: Result, word: str) -> str:
    figures = result.message or f"{format_time(result.time_ns):>8}"
    if result.identical:
        figures += "  identical code"
    elif result.change is not None:
        figures += f" {format_change(result.change):>8}  ({format_interval(result.interval)})"
    verdict = typer.style(f"{word:12}", fg=_COLORS.get(word))
    return f"  {result.benchmark:17}{result.backend!s:7} {label(result.variant):25} {verdict} {figures}"
