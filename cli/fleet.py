"""`kernwatch fleet`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from kernwatch.cli.connection import Connection, call, items
from kernwatch.cli.errors import Yes, confirm, refuse
from kernwatch.cli.groups import with_groups

if TYPE_CHECKING:
    import httpx

fleet = typer.Typer(help="Manage a service's workers and their pools.", no_args_is_help=True)

Named = Annotated[str, typer.Argument(metavar="WORKER", help="Its name or id, from `kernwatch fleet list`.")]


def _state(worker: dict[str, Any]) -> str:
    if "state" in worker:  # a pool
        return str(worker["state"])
    if not worker["online"]:
        return "offline"
    if worker["draining"]:
        return "draining" if worker["busy"] else "drained"
    return "busy" if worker["busy"] else "online"


def _find(client: "httpx.Client", name: str, kind: str = "worker") -> dict[str, Any]:
    workers = list(items(client, f"/{kind}s"))
    found = [one for one in workers if name in (str(one["id"]), one["name"])]
    if not found:
        refuse(f"there is no {kind} {name!r}; there are: {', '.join(repr(one['name']) for one in workers) or 'none'}")
    if len(found) > 1:
        choices = ", ".join(f"{one['id']} ({_state(one)})" for one in found)
        refuse(f"several {kind}s are named {name!r}; give the id of one: {choices}")
    return found[0]


@fleet.command("list")
@with_groups
def list_workers(connection: Connection) -> None:
    """Show the workers and their devices."""
    from kernwatch.cli.printing import print_table

    with connection.open() as client:
        rows = [
            (
                *(one["name"], _state(one), " ".join(one["labels"]), one["id"]),
                "; ".join(f"{device['backend']} on {device['name']}" for device in one["devices"]),
            )
            for one in items(client, "/workers")
        ]
    print_table(("name", "state", "labels", "id", "devices"), rows)


@fleet.command("pools")
@with_groups
def list_pools(connection: Connection) -> None:
    """Show the pools whose workers start on demand, and why their tasks wait."""
    from kernwatch.cli.printing import print_table

    columns = "id", "name", "state", "waiting", "pending", "running", "message"
    with connection.open() as client:
        rows = [tuple(str(pool[column]) for column in columns) for pool in items(client, "/pools")]
    print_table(("id", "name", "state", "tasks waiting", "workers pending", "running", "message"), rows)


@fleet.command("forget")
@with_groups
def forget_pool(
    pool: Annotated[str, typer.Argument(help="Its name or id, from `kernwatch fleet pools`.")],
    *,
    yes: Yes = False,
    connection: Connection,
) -> None:
    """Forget a pool, so that reports no longer miss its devices. One whose autoscaler still runs comes back."""
    with connection.open() as client:
        found = _find(client, pool, "pool")
        confirm(f"Forget the pool {found['name']}, which is {_state(found)}?", yes)
        call(client, "DELETE", f"/pools/{found['id']}")
    typer.echo(f"Forgot {found['name']}")


@fleet.command("add")
@with_groups
def add(
    name: Annotated[str, typer.Argument(help="Default: the name of the host that it runs on.")] = "",
    *,
    label: Annotated[
        list[str] | None, typer.Option(metavar="WORD", help="A word that jobs can ask for. Repeatable.")
    ] = None,
    project: Annotated[str | None, typer.Option(help="Limit it to this project.")] = None,
    connection: Connection,
) -> None:
    """Make a worker's token, and print the command that starts a worker with it."""
    from kernwatch.reports.commands import worker_command

    with connection.open() as client:
        token = call(client, "POST", "/tokens", json={"role": "worker", "project": project, "name": name}).json()
        server = str(client.base_url).removesuffix("/api/v1/")
    typer.echo(worker_command(server, token["token"], name, label or ()))


def _set_draining(connection: Connection, name: str, draining: bool) -> None:
    with connection.open() as client:
        worker = call(client, "PATCH", f"/workers/{_find(client, name)['id']}", json={"draining": draining}).json()
    typer.echo(f"{name} is {_state(worker)}")


@fleet.command("drain")
@with_groups
def drain(worker: Named, connection: Connection) -> None:
    """Let a worker finish its tasks, and give it no new ones."""
    _set_draining(connection, worker, True)


@fleet.command("resume")
@with_groups
def resume(worker: Named, connection: Connection) -> None:
    """Give a drained worker tasks again."""
    _set_draining(connection, worker, False)


@fleet.command("remove")
@with_groups
def remove(worker: Named, *, yes: Yes = False, connection: Connection) -> None:
    """Forget a worker, so that reports no longer miss its devices. One that is still running comes back."""
    with connection.open() as client:
        found = _find(client, worker)
        confirm(f"Remove {worker}, which is {_state(found)}?", yes)
        call(client, "DELETE", f"/workers/{found['id']}")
    typer.echo(f"Removed {worker}")
