"""The worker that `kernwatch serve` keeps running beside the service."""

import logging
import os
import socket
import subprocess
import sys
import threading

from sqlalchemy import delete

from kernwatch.service.access.tokens import create_token
from kernwatch.service.context import Service
from kernwatch.service.settings import Settings
from kernwatch.service.store.tables import Token

log = logging.getLogger(__name__)

GRACE_S = 15
RESTART_PAUSE_S = 2
KERNWATCH = (sys.executable, "-P", "-m", "kernwatch.cli")


def without_service_settings() -> dict[str, str]:
    """The environment, less a service's database, tokens and other settings."""
    settings = {f"KERNWATCH_{name.upper()}" for name in Settings.model_fields}
    return {name: value for name, value in os.environ.items() if name.upper() not in settings}


class LocalWorker:
    """An ordinary worker. It stops when its input closes, which happens however this process ends."""

    def __init__(self, service: Service, address: str, options: list[str]) -> None:
        self._options = ["--stop-with-input", *options]
        data = service.settings.data_dir.resolve()
        self._environment = without_service_settings() | {
            "KERNWATCH_SERVER": address,
            "KERNWATCH_TOKEN": _replace_token(service, f"local worker of {socket.gethostname()}:{data}"),
            "KERNWATCH_SANDBOX_HIDDEN": os.pathsep.join([str(data), os.environ.get("KERNWATCH_SANDBOX_HIDDEN", "")]),
            "no_proxy": "*",
        }
        self._input, self._lifeline = os.pipe()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._keep_running, daemon=True)
        self._thread.start()

    def _keep_running(self) -> None:
        command = [*KERNWATCH, "worker", *self._options]
        while not self._stopping.is_set():
            # A session of its own keeps Ctrl-C from it, so that it can hand its tasks back before the service goes.
            status = subprocess.call(command, stdin=self._input, env=self._environment, start_new_session=True)
            if status in (0, 2):
                break
            log.error("the local worker died, and is started again", extra={"status": status})
            self._stopping.wait(RESTART_PAUSE_S)
        if not self._stopping.is_set():
            log.warning("going on without a local worker")

    def stop(self) -> None:
        self._stopping.set()
        os.close(self._lifeline)
        self._thread.join(GRACE_S)


def _replace_token(service: Service, name: str) -> str:
    with service.database.write() as session:
        session.execute(delete(Token).where(Token.role == "worker", Token.name == name))
        return create_token(session, "worker", name=name)[1]
