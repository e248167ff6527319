"""`kernwatch autoscale`."""

import logging
import shutil
import signal
import threading
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from kernwatch.cli.connection import check_address
from kernwatch.cli.errors import refuse, validated
from kernwatch.cli.logs import Format, Level, LogFormat, LogLevel, start_logging
from kernwatch.cli.worker import Server, check_idle, take_token

log = logging.getLogger(__name__)

autoscale = typer.Typer(help="Start workers through a scheduler while tasks wait.", no_args_is_help=True)


@autoscale.command()
def slurm(
    server: Server,
    max_workers: Annotated[int, typer.Option(min=1, max=1000, metavar="N", help="Pending and running, in all.")] = 4,
    idle: Annotated[
        float, typer.Option(metavar="SECONDS", callback=check_idle, help="A worker leaves after this with no task.")
    ] = 60,
    pools: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Pools, in TOML. Default: one, with the cluster's defaults.")
    ] = None,
    log_format: LogFormat = Format.auto,
    log_level: LogLevel = Level.info,
) -> None:
    """Submit workers with sbatch while tasks wait. Run it on a login node, with a worker's token in KERNWATCH_TOKEN.

    The nodes must reach the service, and see this installation and KERNWATCH_CACHE_DIR.
    """
    from kernwatch.workers.agent.connection import Connection, Refused, Unanswered
    from kernwatch.workers.autoscale.pools import BadPools, read_pools
    from kernwatch.workers.autoscale.scaler import Scaler
    from kernwatch.workers.autoscale.slurm import COMMANDS, Cluster, SlurmError
    from kernwatch.workers.settings import HostSettings

    start_logging(log_format, log_level)
    token, server = take_token(), check_address(server)
    cluster = Cluster(validated(HostSettings).cache_dir, server, token, idle)
    try:
        chosen = read_pools(pools)
        if missing := [name for name in COMMANDS if not shutil.which(name)]:
            refuse(f"{missing[0]} is not on the PATH; run this on a login node of a Slurm cluster")
        scaler = Scaler(Connection(server, token), cluster, chosen, max_workers)
        for number in (signal.SIGTERM, signal.SIGINT):
            # In a thread, since the handler may interrupt the holder of the event's lock.
            signal.signal(number, lambda *_: threading.Thread(target=scaler.stop.set).start())
        with cluster.opened(), suppress(Unanswered):
            log.info("autoscaling", extra={"server": server, "pools": list(chosen), "logs": str(cluster.folder)})
            scaler.run()
    except (BadPools, SlurmError) as error:
        refuse(str(error))
    except Refused as refusal:
        hint = ". It may be too old for one; upgrade it" * (refusal.status in (404, 405))
        refuse(f"{server} refused this autoscaler: {refusal}{hint}")
