"""`kernwatch worker`."""

import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from kernwatch.cli.connection import check_address, check_token
from kernwatch.cli.errors import refuse, validated
from kernwatch.cli.logs import Format, Level, LogFormat, LogLevel, start_logging
from kernwatch.cli.selection import Backends, backend_names

if TYPE_CHECKING:
    from kernwatch.reports.models import Device
    from kernwatch.workers.agent.settings import WorkerSettings
    from kernwatch.workers.agent.worker import Worker
    from kernwatch.workers.host.sandbox import Sandbox

log = logging.getLogger(__name__)

Server = Annotated[str, typer.Option(envvar="KERNWATCH_SERVER", metavar="URL", help="The service.")]

MAX_IDLE_S = 30 * 86_400


def check_idle(seconds: float | None) -> float | None:
    if seconds is not None and not 0 <= seconds <= MAX_IDLE_S:
        raise typer.BadParameter(f"must be from 0 to {MAX_IDLE_S} seconds")
    return seconds


def take_token() -> str:
    """Out of the environment, so that no child inherits it."""
    token = check_token(os.environ.pop("KERNWATCH_TOKEN", ""))
    if not token:
        refuse("KERNWATCH_TOKEN is not set; make a token with `kernwatch token create --role worker`")
    return token


def worker(
    server: Server,
    name: Annotated[
        str | None, typer.Option(envvar="KERNWATCH_WORKER_NAME", help="Default: the host's name.", metavar="NAME")
    ] = None,
    label: Annotated[
        list[str] | None,
        typer.Option(
            envvar="KERNWATCH_WORKER_LABELS", metavar="WORD", help="A word that jobs can ask for. Repeatable."
        ),
    ] = None,
    backend: Backends = None,
    no_cpu: Annotated[bool, typer.Option("--no-cpu", help="Offer only GPUs.")] = False,
    log_format: LogFormat = Format.auto,
    log_level: LogLevel = Level.info,
    stop_with_input: Annotated[bool, typer.Option(hidden=True)] = False,
    device: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Offer only devices with this in their name. Repeatable.")
    ] = None,
    idle: Annotated[
        float | None, typer.Option(metavar="SECONDS", callback=check_idle, help="Leave after this long with no task.")
    ] = None,
    pool: Annotated[str | None, typer.Option(metavar="NAME", help="The pool that it was started for.")] = None,
    slurm: Annotated[
        bool, typer.Option("--slurm", help="Keep to this Slurm job's cores and GPUs, and hand tasks back on SIGTERM.")
    ] = False,
) -> None:
    """Measure a service's tasks on this host's devices. The worker's token is in KERNWATCH_TOKEN.

    SIGTERM lets running tasks finish first. Ctrl-C, or a second SIGTERM, hands them back at once.
    """
    from importlib.metadata import version

    from kernwatch.workers.agent.connection import Connection, Refused, Unanswered
    from kernwatch.workers.agent.disk import own_temporary_folder
    from kernwatch.workers.agent.settings import WorkerSettings
    from kernwatch.workers.agent.worker import Worker
    from kernwatch.workers.host.trouble import HostTrouble
    from kernwatch.workers.protocol import PROTOCOL_VERSION, Registration

    start_logging(log_format, log_level)
    token = take_token()
    if slurm:
        _enter_slurm_job()
    settings = validated(WorkerSettings)
    connection = Connection(check_address(server), token, settings.health_file)
    try:
        with own_temporary_folder(settings):
            devices, sandbox = (
                _find_devices(backend, device or [], cpu=not no_cpu, slurm=slurm),
                _open_sandbox(settings),
            )
            identity = validated(
                Registration,
                protocol=PROTOCOL_VERSION,
                name=name or socket.gethostname(),
                version=version("kernwatch"),
                labels=[word.strip() for words in label or () for word in words.split(",") if word.strip()],
                sandboxed=sandbox is not None,
                devices=devices,
                pool=pool,
            )
            agent = Worker(connection, identity, settings, sandbox, idle)
            _listen(agent, stop_with_input, drain=not slurm)
            agent.run()
    except Refused as refusal:
        refuse(f"{connection.server} refused this worker: {refusal}")
    except (Unanswered, HostTrouble) as error:
        refuse(str(error))
    except OSError as error:
        refuse(f"{error}; the worker's files go under KERNWATCH_CACHE_DIR")


def _enter_slurm_job() -> None:
    from kernwatch.workers.host.slurm import confine

    if not {"SLURM_JOB_ID", "SLURM_CPUS_ON_NODE", "SLURMD_NODENAME"} <= os.environ.keys():
        refuse("--slurm is for a worker that sbatch started; see `kernwatch autoscale slurm --help`")
    confine()


def _find_devices(backends: Backends, names: list[str], cpu: bool, slurm: bool) -> list["Device"]:
    from kernwatch.workers.devices.discovery import discover
    from kernwatch.workers.host.slurm import MASKED_BACKENDS, gpus_given, own_gpus
    from kernwatch.workers.task import names_device

    found = discover(backend_names(backends))
    for missing in found.unavailable:
        log.info("backend unavailable", extra=vars(missing))
    devices = [device for device in found.devices if cpu or device.kind == "gpu"]
    if slurm:
        witnesses = discover(MASKED_BACKENDS).devices if backends and gpus_given() else []
        own = {"cpu", *own_gpus([*devices, *witnesses], gpus_given())}
        devices = [device for device in devices if device.hardware in own]
    if not devices:
        refuse("this host has no device to offer; `kernwatch doctor` says why")
    named = [device for device in devices if not names or any(names_device(name, device.name) for name in names)]
    if not named:
        present = "; ".join(sorted({device.name for device in devices}))
        refuse(f"no device of this host matches {' or '.join(map(repr, names))}; it has: {present}")
    return named


def _open_sandbox(settings: "WorkerSettings") -> "Sandbox | None":
    from kernwatch.workers.host.sandbox import SandboxUnavailable

    reason = "KERNWATCH_SANDBOX is off"
    if settings.sandbox != "off":
        sandbox = settings.make_sandbox()
        try:
            sandbox.check()
            return sandbox
        except SandboxUnavailable as error:
            reason = str(error)
    if settings.sandbox == "required":
        refuse(f"KERNWATCH_SANDBOX is required, but {reason}")
    log.warning("no sandbox, so this worker takes trusted jobs only", extra={"reason": reason})
    return None


def _listen(agent: "Worker", stop_with_input: bool, drain: bool) -> None:
    def in_thread(action: Callable[[], None]) -> None:
        # A signal's handler runs inside the main thread, which may hold the very lock that the action needs.
        threading.Thread(target=action, daemon=True).start()

    def on_signal(number: int, _frame: object) -> None:
        signal.signal(signal.SIGTERM, lambda *_: in_thread(agent.stop))
        in_thread(agent.drain if drain and number == signal.SIGTERM else agent.stop)

    def await_end_of_input() -> None:
        while os.read(sys.stdin.fileno(), 1024):
            pass
        agent.stop()

    signal.signal(signal.SIGTERM, on_signal)
    signal.signal(signal.SIGINT, on_signal)
    if stop_with_input:
        in_thread(await_end_of_input)
