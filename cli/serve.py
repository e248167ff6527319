"""`kernwatch serve`."""

import fcntl
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from kernwatch.cli.connection import ADDRESS_FILE, DEFAULT_DATA, DEFAULT_PORT, Data
from kernwatch.cli.errors import refuse, refuse_without
from kernwatch.cli.logs import Format, Level, LogFormat, LogLevel, start_logging
from kernwatch.cli.validation import validated


def serve(
    data: Data = DEFAULT_DATA,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = DEFAULT_PORT,
    host: Annotated[str, typer.Option(help="The address to listen on; 0.0.0.0 for all.")] = "127.0.0.1",
    worker: Annotated[bool, typer.Option(help="Also run a worker on this host's devices.")] = True,
    log_format: LogFormat = Format.auto,
    log_level: LogLevel = Level.info,
) -> None:
    """Run the API, the dashboard and a local worker."""
    start_logging(log_format, log_level)
    with service_errors(), _listen(host, port) as listener, _own(data):
        from kernwatch import dashboard
        from kernwatch.cli.server import LocalWorker, run_server
        from kernwatch.service.app import create_app
        from kernwatch.service.settings import Settings

        settings = validated(Settings, data_dir=data)
        app = create_app(settings)
        dashboard.mount(app)
        address = _address(listener)
        (data / ADDRESS_FILE).write_text(f"{address}\n")
        token = "KERNWATCH_ADMIN_TOKEN" if settings.admin_token else settings.admin_token_file
        typer.echo(f"kernwatch is at {address}, and the admin token is in {token}")
        logging_options = ["--log-format", log_format, "--log-level", log_level]
        try:
            run_server(app, listener, LocalWorker(app.state.service, address, logging_options) if worker else None)
        finally:
            (data / ADDRESS_FILE).unlink(missing_ok=True)


@contextmanager
def service_errors() -> Iterator[None]:
    """For commands that open the service's database themselves."""
    try:
        from sqlalchemy.exc import DBAPIError

        from kernwatch.service.errors import ServiceError
    except ModuleNotFoundError:
        refuse_without("service", "this command")
    try:
        yield
    except DBAPIError as error:
        refuse(f"cannot use the database: {error.orig}")
    except (ServiceError, OSError) as error:
        refuse(str(error))


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        refuse(f"cannot listen on {host}, port {port}: {error.strerror}; choose another with --host or --port")
    # asyncio sets this only on sockets of its own making, and without it each answer waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _address(listener: socket.socket) -> str:
    """Where this host reaches the listener."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextmanager
def _own(data: Path) -> Iterator[None]:
    if not data.exists():
        data.mkdir(mode=0o700, parents=True)
        (data / ".gitignore").write_text("*\n")
    descriptor = os.open(data, os.O_RDONLY | os.O_DIRECTORY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            refuse(f"another service is using {data}; stop it, or give this one its own folder with --data")
        yield
    finally:
        os.close(descriptor)
