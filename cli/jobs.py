"""`kernwatch submit` and `kernwatch job`."""

import json
from datetime import datetime
from itertools import islice
from typing import Annotated, Any, Literal

import typer

from kernwatch.cli.connection import Connection, call, items, project_path
from kernwatch.cli.errors import refuse
from kernwatch.cli.groups import with_groups
from kernwatch.cli.output import Output
from kernwatch.cli.selection import Labels, Selection
from kernwatch.cli.tuning import Searching

JobId = Annotated[int, typer.Argument(metavar="JOB", help="The job's number.")]

job = typer.Typer(help="List, follow, cancel and retry a service's jobs.", no_args_is_help=True)


@with_groups
def submit(
    project: str,
    head: Annotated[str, typer.Argument(help="A hash, branch or tag in the project's repository.")],
    *,
    base: Annotated[str | None, typer.Option(metavar="REF", help="The commit to compare with.")] = None,
    selection: Selection,
    label: Labels = None,
    time_limit: Annotated[float | None, typer.Option(metavar="SECONDS", help="For the whole job.")] = None,
    priority: Annotated[int | None, typer.Option(help="From -100 to 100; higher goes first.")] = None,
    untrusted: Annotated[bool, typer.Option("--untrusted", help="Only in a sandbox, with no shared cache.")] = False,
    idempotency_key: Annotated[str | None, typer.Option(help="A repeat with this key gives the first job.")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Print the report, and exit as `compare` does.")] = False,
    tune: Annotated[bool, typer.Option("--tune", help="Search for the best variant, as `tune` does.")] = False,
    searching: Searching,
    output: Output,
    connection: Connection,
) -> None:
    """Ask the service to measure a commit. Prints the job's number or, with --wait, its report."""
    from kernwatch.cli.waiting import job_page, wait_and_deliver

    if not wait and output != Output(json=output.json):
        refuse("--strict, --markdown, --html and --diff act on the report: add --wait")
    if searching != Searching() and not tune:
        refuse("--evaluations, --seconds, --seed, --start-from and --winners are for a search: add --tune")
    if searching.winners and not wait:
        refuse("--winners acts on the report: add --wait")
    body = {
        "head": head,
        "base": base,
        **selection.scope(label, searching.tuning() if tune else None),
        "priority": priority,
        "trusted": not untrusted,
        "time_limit_s": time_limit,
        "idempotency_key": idempotency_key,
    }
    with connection.open() as client:
        # Not `json=`, which raises on a NaN that the service would refuse by name.
        content, headers = json.dumps(body), {"Content-Type": "application/json"}
        created = call(client, "POST", f"{project_path(project)}/jobs", content=content, headers=headers).json()
        typer.echo(f"Job {created['id']} is at {job_page(client, created['id'])}", err=True)
        if wait:
            raise typer.Exit(wait_and_deliver(client, created["id"], output, searching.write))
    if created["message"]:
        typer.echo(created["message"], err=True)
    typer.echo(json.dumps(created) if output.json else created["id"])


@job.command("list")
@with_groups
def list_jobs(
    project: Annotated[str | None, typer.Argument(help="By default, all that you may read.")] = None,
    *,
    state: Annotated[
        Literal["queued", "running", "done", "failed", "cancelled"] | None, typer.Option(help="Only these jobs.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, max=1000, metavar="N", help="How many to show.")] = 20,
    connection: Connection,
) -> None:
    """Show the latest jobs, newest first."""
    from kernwatch.cli.printing import print_table

    params: dict[str, str | int] = {"limit": limit, "state": state} if state else {"limit": limit}
    jobs: list[dict[str, Any]] = []
    with connection.open() as client:
        for name in [project] if project else [one["name"] for one in items(client, "/projects")]:
            jobs += islice(items(client, f"{project_path(name)}/jobs", **params), limit)
    jobs.sort(key=lambda one: one["id"], reverse=True)
    print_table(("job", "project", "state", "submitted", "base", "head"), map(_row, jobs[:limit]))


def _row(one: dict[str, Any]) -> tuple[object, ...]:
    base, head = (one["base"] or "")[:7], f"{one['head'][:7]} {one['head_subject']}"
    return one["id"], one["project"], one["state"], f"{_local_time(one['created_at']):%Y-%m-%d %H:%M}", base, head


def _local_time(text: str) -> datetime:
    return datetime.fromisoformat(text).astimezone()


@job.command("wait")
@with_groups
def wait_for_job(id: JobId, output: Output, connection: Connection) -> None:
    """Print a job's report once it ends. Exits as `compare` does."""
    from kernwatch.cli.waiting import wait_and_deliver

    with connection.open() as client:
        raise typer.Exit(wait_and_deliver(client, id, output))


@job.command("log")
@with_groups
def print_log(id: JobId, connection: Connection) -> None:
    """Print what has happened in a job so far."""
    from kernwatch.reports.terminal import plain

    with connection.open() as client:
        for line in items(client, f"/jobs/{id}/logs"):
            typer.echo(f"{_local_time(line['at']):%Y-%m-%d %H:%M:%S} {plain(line['text'])}")


@job.command("cancel")
@with_groups
def cancel_job(id: JobId, connection: Connection) -> None:
    """Stop a job. Its results so far are kept."""
    _change(id, "cancel", connection)


@job.command("retry")
@with_groups
def retry_job(id: JobId, connection: Connection) -> None:
    """Run the unfinished tasks of a failed or cancelled job again."""
    _change(id, "retry", connection)


def _change(id: int, action: str, connection: Connection) -> None:
    with connection.open() as client:
        typer.echo(f"Job {id} is {call(client, 'POST', f'/jobs/{id}/{action}').json()['state']}")
