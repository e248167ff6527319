"""A PostgreSQL server of the tests' own, on loopback."""

import atexit
import os
import shutil
import socket
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from uuid import uuid4

import psycopg


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def program(name):
    """Debian keeps the server's programs off the PATH."""
    found = max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=None) or shutil.which(name)
    assert found, f"PostgreSQL's {name} is missing: run scripts/setup"
    return str(found)


class Postgres:
    def __init__(self, *, fsync=False):
        # Not under pytest's folders, which only their owner can enter: PostgreSQL refuses to run as root.
        self.folder = Path(tempfile.mkdtemp(prefix="kernwatch-postgres-"))
        self.user = "nobody" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.folder, self.user)
        self.port = free_port()
        self.fsync = fsync
        self._run("initdb", "--username=kernwatch", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
        atexit.register(self.remove)
        self.start()

    def _run(self, name, *arguments, check=True):
        command = [program(name), "-D", str(self.folder / "data"), *arguments]
        done = subprocess.run(command, user=self.user, cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0 or not check, done.stderr

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder} -c fsync={self.fsync}"
        self._run("pg_ctl", "start", "--wait", "--log", str(self.folder / "log"), "-o", options)

    def stop(self):
        """As a crash does: with no checkpoint, and no goodbye to clients."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate", check=False)

    def remove(self):
        if self.folder.exists():
            self.stop()
            shutil.rmtree(self.folder)

    def url(self, database):
        return f"postgresql://kernwatch@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """The URL of an empty database."""
        name = f"test_{uuid4().hex}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)


@cache
def shared_postgres():
    """One for the process. A test that stops the server must start it again, or make its own."""
    return Postgres()
