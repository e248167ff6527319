"""The pipeline's end of the pipe to a child process. What a child says is untrusted data."""

import os
import re
import select
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from kernwatch.reports.models import Status
from kernwatch.workers.host.endings import ending, signal_of
from kernwatch.workers.host.forking import Family, Forked, Spawned, fork_server
from kernwatch.workers.host.trouble import rule_out_the_host
from kernwatch.workers.settings import HostSettings
from kernwatch.workers.wire.channel import LACKS_INSTRUCTION, PULSE, Failed, Said, encode
from kernwatch.workers.wire.plans import Failure

if TYPE_CHECKING:
    from kernwatch.workers.host.sandbox import Sandbox

Answer = TypeVar("Answer", bound=Said)

PLANNER, RUNNER = "kernwatch.workers.children.planner", "kernwatch.workers.children.runner"
MAX_ANSWER_BYTES = 64 << 20
_KEPT_OUTPUT_BYTES = 1500
_POLL_S = 0.05
_START = Path(__file__).parents[1] / "children" / "start.py"
_SANDBOX_VARIABLES = re.compile(
    r"PATH|LANG|LC_\w+|CC|LD_LIBRARY_PATH|PYTHONPATH"
    r"|(OCL_ICD|POCL|RUSTICL|VK|LP|MESA|RADV|CUDA|HIP|HSA|ROCR|ZE|OPENBLAS|OMP|__GLX?|__EGL)_\w+"
)
_INSTALLERS_VARIABLES = re.compile(r"(PIP|UV|CONDA|MAMBA|SSL_CERT)_\w+|REQUESTS_CA_BUNDLE|(?i:(https?|no)_proxy)")
_SECRET_VARIABLES = re.compile(r"KERNWATCH_\w+|\w*TOKEN\w*")


class Stopped(Exception):
    """The task's `stop` event was set."""


class ChildFailed(Failed):
    def __init__(self, status: Status, message: str, side: int) -> None:
        super().__init__(status, message)
        self.side = side


@dataclass(frozen=True)
class Workspace:
    """Where and how a task's children run."""

    scratch: Path
    sandbox: "Sandbox | None" = None
    stop: threading.Event | None = None

    def raise_if_stopped(self) -> None:
        if self.stop is not None and self.stop.is_set():
            raise Stopped


@dataclass(frozen=True)
class Interpreter:
    """The Python that runs a child."""

    path: Path | None = None
    """None for kernwatch's own."""
    variables: tuple[tuple[str, str], ...] = ()
    """For its environment. A repository may have chosen them."""
    folders: tuple[Path, ...] = ()
    """What a sandbox must let it read."""


def _environment(sandbox: "Sandbox | None") -> dict[str, str]:
    def passed_on(name: str) -> object:
        return (
            not sandbox
            or _SANDBOX_VARIABLES.fullmatch(name)
            or (sandbox.network and _INSTALLERS_VARIABLES.fullmatch(name))
        )

    environment = {
        name: value for name, value in os.environ.items() if not _SECRET_VARIABLES.fullmatch(name) and passed_on(name)
    }
    return environment | {
        "PYOPENCL_NO_CACHE": "1",
        "OPENBLAS_THREAD_TIMEOUT": "4",  # or NumPy's idle threads spin beside the kernel being timed
        "PYTHONHASHSEED": "0",
        "KERNWATCH_VULKAN_DISPATCH": HostSettings().vulkan_dispatch,
    }


def _own_variables(folder: Path) -> dict[str, str]:
    # Drivers' caches would falsify build times, so they start empty in each process. Its later loads are then quick.
    return {
        "CUDA_CACHE_PATH": str(folder / "cuda"),
        "__GL_SHADER_DISK_CACHE_PATH": str(folder),
        "POCL_CACHE_DIR": str(folder / "pocl"),
        "MESA_SHADER_CACHE_DIR": str(folder / "mesa"),
        "LD_LIBRARY_PATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("LD_LIBRARY_PATH")])),
    }


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def _validated(kind: type[Answer], body: bytes) -> Answer:
    answer: Answer = _adapter(kind).validate_json(body)
    return answer


def import_ahead(module: str) -> None:
    """Starts the fork server of children that will soon be needed, so that several import side by side."""
    fork_server([sys.executable, str(_START)], module, "first", _environment(None))


class Child:
    """Runs a module as `__main__`, with a folder of its own as the argument.

    With a `family`, it is a fork server's fork, unless it needs a sandbox or another interpreter.
    """

    def __init__(
        self,
        module: str,
        workspace: Workspace,
        checkouts: Sequence[Path] = (),
        gpu: bool = False,
        python: Interpreter = Interpreter(),
        family: Family | None = None,
    ) -> None:
        self._workspace = workspace
        folder = Path(tempfile.mkdtemp(dir=workspace.scratch))
        self._pulse = os.open(folder / "pulse", os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        os.truncate(self._pulse, PULSE.size)
        start = [str(python.path or sys.executable), str(_START)]
        argv, environment = [*start, module, str(folder)], _environment(workspace.sandbox)
        if python.variables:  # set only inside a sandbox: LD_PRELOAD, for one, would run code in bubblewrap itself
            argv = ["/usr/bin/env", "--", *(f"{name}={value}" for name, value in python.variables), *argv]
        if workspace.sandbox:
            argv = workspace.sandbox.wrap(
                argv, readable=python.folders, writable=[workspace.scratch, *checkouts], gpu=gpu
            )
        self._process: Forked | Spawned
        if family and not (workspace.sandbox or python.path or python.variables):
            self._process = Forked(fork_server(start, module, family, environment), folder, _own_variables(folder))
        else:
            self._process = Spawned(argv, folder, environment | _own_variables(folder))
        assert self._process.stdin and self._process.stdout and self._process.stderr
        self._pipes = self._process.stdin, self._process.stdout, self._process.stderr
        os.set_blocking(self._process.stdin.fileno(), False)
        self._output = self._unsent = b""
        self.alive = True

    def tell(self, request: Said) -> None:
        """Lets it start on a request while others do. `ask` with None then waits for the answer."""
        self._unsent = encode(request)
        with suppress(OSError):
            self._unsent = self._unsent[os.write(self._pipes[0].fileno(), self._unsent) :]

    def ask(self, request: Said | None, answer: type[Answer], timeout: float) -> Answer:
        """`timeout` counts from the child's last pulse.

        Raises `ChildFailed`, which names the side that was running, or `HostTrouble` where no side is to blame.
        """
        kind, _, body = self._exchange(encode(request) if request else self._unsent, timeout).partition(b" ")
        try:
            if kind == answer.__name__.encode():
                return _validated(answer, body)
            failure = _validated(Failure, body)
        except ValidationError as error:
            problem = error.errors()[0]
            where = ".".join(map(str, problem["loc"]))
            raise self._kill("crashed", f"its process gave an unusable answer ({where}: {problem['msg']})") from None
        if failure.status not in ("wrong", "unsupported"):
            rule_out_the_host(failure.message, self._workspace.scratch)
        raise ChildFailed(failure.status, failure.message, self._read_pulse()[1])

    def close(self) -> None:
        if not self.alive:
            return
        self.alive = False
        self._process.end()
        for pipe in self._pipes:
            pipe.close()
        os.close(self._pulse)

    def _exchange(self, unsent: bytes, timeout: float) -> bytes:
        requests, answers, output = self._pipes
        reading = [output, answers]
        received = bytearray()
        self._output = b""
        pulse, deadline = self._read_pulse(), time.monotonic() + timeout
        while not received.endswith(b"\n"):
            self._workspace.raise_if_stopped()
            readable, writable, _ = select.select(reading, [requests] if unsent else [], [], _POLL_S)
            if writable:
                try:
                    unsent = unsent[os.write(requests.fileno(), unsent) :]
                except BrokenPipeError:
                    unsent = b""
            if output in readable:
                if chunk := output.read(1 << 16):
                    self._output = (self._output + chunk)[-_KEPT_OUTPUT_BYTES:]
                else:
                    reading.remove(output)
            if answers in readable:
                if not (chunk := answers.read(1 << 16)):
                    raise self._death()
                received += chunk
                if len(received) > MAX_ANSWER_BYTES:
                    raise self._kill("crashed", f"its process answered with over {MAX_ANSWER_BYTES >> 20} MiB")
            elif (latest := self._read_pulse()) != pulse:
                pulse, deadline = latest, time.monotonic() + timeout
            elif time.monotonic() > deadline:
                raise self._kill("timed_out", f"it did not finish within {timeout:g} s")
        return bytes(received)

    def _read_pulse(self) -> tuple[int, int]:
        count, side = PULSE.unpack(os.pread(self._pulse, PULSE.size, 0).ljust(PULSE.size, b"\0"))
        return count, side

    def _death(self) -> ChildFailed:
        try:
            code = self._process.wait(5)
        except subprocess.TimeoutExpired:
            return self._kill("crashed", "its process stopped answering")
        if code == LACKS_INSTRUCTION:
            return self._kill("unsupported", "it uses an instruction that this processor lacks")
        return self._kill("crashed", f"its process {ending(code)}", signal_of(code))

    def _kill(self, status: Status, message: str, signal_number: int | None = None) -> ChildFailed:
        side = self._read_pulse()[1]
        self.close()
        output = self._output.decode(errors="replace").strip()
        message = f"{message}. It last printed:\n{output}" if output else message
        rule_out_the_host(message, self._workspace.scratch, signal_number)
        return ChildFailed(status, message, side)
