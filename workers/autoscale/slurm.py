"""Slurm's commands: submitting a worker, finding the submitted ones again, and reading what they left."""

import fcntl
import hashlib
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from kernwatch.reports.models import clip
from kernwatch.workers.autoscale.pools import Pool
from kernwatch.workers.host.slurm import GPU_MASKS

COMMANDS = ("sbatch", "squeue", "scancel")
KEPT_LOGS = 200
_TIMEOUT_S = 60
_ENDED = "BOOT_FAIL CANCELLED COMPLETED DEADLINE FAILED NODE_FAIL OUT_OF_MEMORY PREEMPTED REVOKED TIMEOUT"
# These would filter the list of jobs, or describe the autoscaler's own allocation, where it runs inside one.
_NOT_PASSED_ON = re.compile(rf"(SQUEUE|SCANCEL|SLURMD)_\w+|SLURM_(?!CONF)\w+|{'|'.join(GPU_MASKS)}")


class SlurmError(Exception):
    """With Slurm's own message."""


@dataclass(frozen=True)
class SlurmJob:
    id: int
    pool: str
    digest: str
    """Of the pool, when it was submitted."""
    state: str = "PENDING"
    reason: str = "None"

    @property
    def ended(self) -> bool:
        return self.state in _ENDED.split()

    def runs(self, worker_name: str) -> bool:
        return worker_name.startswith(f"{self.pool}-{self.id}@")


class Cluster:
    """One autoscaler's jobs. Their names say whose they are, so Slurm's queue is all the state that there is."""

    def __init__(self, cache_dir: Path, server: str, token: str, idle_s: float) -> None:
        key = hashlib.sha256(f"{server} {token}".encode()).hexdigest()[:8]
        self._server, self._token, self._idle_s = server, token, idle_s
        self._prefix, self._cache_dir = f"kernwatch.{key}.", cache_dir.resolve()
        self.folder = self._cache_dir / "slurm" / key
        self._environment = {
            name: value
            for name, value in os.environ.items()
            if token not in value and not _NOT_PASSED_ON.fullmatch(name)
        }

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Slurm stores a job's script and environment, so the token goes in a file that only its owner can read."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (self.folder / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise SlurmError("another autoscaler is running with this token") from None
            new = self.folder / "token.new"
            new.touch(mode=0o600)
            new.write_text(f"{self._token}\n")
            new.replace(self.folder / "token")
            yield

    def jobs(self) -> dict[int, SlurmJob]:
        """Also those that ended in the last few minutes."""
        listing = self._run("squeue", "--me", "--all", "--states=all", "--noheader", "--format=%i|%T|%j|%r")
        rows = re.findall(rf"(?m)^(\d+)\|(\w+)\|{re.escape(self._prefix)}([\w-]+)\.(\w+)\|(.*)$", listing)
        return {int(id): SlurmJob(int(id), pool, digest, state, why) for id, state, pool, digest, why in rows}

    def submit(self, name: str, pool: Pool) -> SlurmJob:
        options = [f"--partition={pool.partition}"] * bool(pool.partition)
        options += [f"--gpus-per-node={pool.gpus}"] * bool(pool.gpus)
        options += [f"--chdir={self.folder}", *pool.sbatch, f"--job-name={self._prefix}{name}.{pool.digest}"]
        options += [f"--output={str(self.folder).replace('%', '%%')}/%j.log", "--nodes=1", "--no-requeue"]
        answer = self._run("sbatch", "--parsable", *options, script=self._script(name, pool))
        if not (found := re.search(r"(?m)^(\d+)(;.*)?$", answer)):
            raise SlurmError(f"sbatch gave no job id: {self._quoted(answer)}")
        with suppress(OSError):
            for old in sorted(self.folder.glob("*.log"), key=lambda log: log.stat().st_mtime)[:-KEPT_LOGS]:
                old.unlink()
        return SlurmJob(int(found[1]), name, pool.digest)

    def withdraw(self, job: SlurmJob) -> None:
        """Unless it has started meanwhile."""
        self._run("scancel", "--state=PENDING", str(job.id))

    def last_words(self, job: SlurmJob) -> str:
        log = self.folder / f"{job.id}.log"
        try:
            with log.open("rb") as file:
                file.seek(max(0, log.stat().st_size - 4096))
                lines = file.read().decode(errors="replace").strip().splitlines()
        except OSError:
            return f"It left no log. The nodes must be able to write to {self.folder}."
        return f"Its log ends: {self._quoted(' '.join(line[-300:] for line in lines[-3:]))}" if lines else ""

    def _script(self, name: str, pool: Pool) -> str:
        worker = [sys.executable, "-m", "kernwatch.cli", "worker", "--slurm", "--log-format=text"]
        worker += [f"--server={self._server}", f"--pool={name}", f"--idle={self._idle_s}"]
        worker += [f"--backend={backend}" for backend in pool.backends]
        worker += [f"--device={device}" for device in pool.devices]
        worker += [f"--label={label}" for label in pool.labels]
        worker += ["--no-cpu"] * bool(pool.gpus)
        hidden = shlex.quote(str(self._cache_dir / "slurm"))
        lines = [
            "#!/bin/bash",
            "set -e",
            # A cache for each node, since locks on folders do not hold across a network file system.
            f'export KERNWATCH_CACHE_DIR={shlex.quote(str(self._cache_dir / "nodes"))}/"$SLURMD_NODENAME"',
            pool.setup,
            f'export KERNWATCH_SANDBOX_HIDDEN="${{KERNWATCH_SANDBOX_HIDDEN:-}}":{hidden}',
            "unset KERNWATCH_WORKER_LABELS",
            f"read -r KERNWATCH_TOKEN < {shlex.quote(str(self.folder / 'token'))}",  # which `set -x` does not show
            "export KERNWATCH_TOKEN",
            f'exec {shlex.join(worker)} --name="{name}-$SLURM_JOB_ID@$SLURMD_NODENAME"',
        ]
        return "\n".join(lines) + "\n"

    def _run(self, *command: str, script: str = "") -> str:
        try:
            done = subprocess.run(
                command,
                input=script,
                env=self._environment,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_TIMEOUT_S,
            )
        except subprocess.TimeoutExpired:
            raise SlurmError(f"{command[0]} did not answer within {_TIMEOUT_S} s.") from None
        except OSError as error:
            raise SlurmError(f"{command[0]} did not start: {error}") from None
        if done.returncode:
            raise SlurmError(self._quoted(done.stderr) or f"{command[0]} exited with status {done.returncode}.")
        return done.stdout

    def _quoted(self, text: str) -> str:
        return clip(" ".join(text.replace(self._token, "…").replace("\0", "").split()), 1000)
