"""A child process's end of its pipe to the pipeline: one JSON request in, one JSON answer out."""

import ctypes
import gc
import inspect
import mmap
import os
import re
import signal
import struct
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn, Protocol

from kernwatch.reports.terms import Status, clip
from kernwatch.workers.wire.plans import Failure

PULSE = struct.Struct("<QQ")
"""A counter that moves while the child makes progress, and the index of the side that it is running."""
FORK_REPORT = struct.Struct("<q")
"""What a fork server says of a child: first its process id, and then its exit status."""
EITHER_SIDE = 2
LACKS_INSTRUCTION = 114
"""The exit status of a child that met an instruction which this processor lacks. `timer.c` has it too."""
# These differ from one terminal or run to the next.
# Builds and fork servers do not get them, so that both can be reused.
SESSION_VARIABLES = re.compile(
    r"_|(OLD)?PWD|SHLVL|COLUMNS|LINES|WINDOWID|TMUX(_PANE)?|SSH_(CLIENT|CONNECTION|TTY)|(XDG|TERM)_SESSION_ID"
    r"|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_EXEC_PID|PYTEST_CURRENT_TEST"
)

_PR_SET_PDEATHSIG = 1
_HANDED_BACK = 113  # an exit status that a kernel is unlikely to choose


class Said(Protocol):
    """A `Record` or a pydantic model."""

    def model_dump_json(self) -> str: ...


class Failed(Exception):
    """A request that could not be carried out, with the status that this gives a kernel."""

    def __init__(self, status: Status, message: str) -> None:
        super().__init__(message)
        self.status = status


class Pulse:
    """A child's heartbeat and current side.

    It is in a shared file, so it can be read after a crash or during a hang.
    """

    def __init__(self, folder: Path) -> None:
        with (folder / "pulse").open("r+b") as file:
            self._memory = mmap.mmap(file.fileno(), PULSE.size)
        self._count = 0

    def beat(self, side: int) -> None:
        self._count += 1
        PULSE.pack_into(self._memory, 0, self._count, side)


def serve(*handlers: Callable[[Any], Said], explain: Callable[[BaseException], str]) -> None:
    """Answers each request with the handler that is annotated to take it, until the line is closed."""
    die_with_parent()
    # Users' code may use standard input and output, so the messages move to other descriptors.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.dont_write_bytecode = True
    gc.freeze()
    gc.enable()

    routes = {}
    for handler in handlers:
        (parameter,) = inspect.signature(handler).parameters.values()
        routes[parameter.annotation.__name__.encode()] = parameter.annotation, handler

    for line in requests:
        kind, _, body = line.partition(b" ")
        model, handler = routes[kind]
        try:
            answer = encode(handler(model.model_validate_json(body)))
        except Failed as error:
            answer = encode(Failure(status=error.status, message=clip(str(error))))
        except (Exception, SystemExit) as error:
            answer = encode(Failure(status="crashed", message=clip(explain(error))))
        answers.write(answer)
        answers.flush()
    os._exit(0)  # drivers' exit handlers are slow, and some crash


def hand_over() -> None:
    """Returns at once in a forked copy of this process, and here when that calls `hand_back`.

    Any other end of the copy ends this process too, with the status that a shell would give.
    """
    if not (copy := os.fork()):
        die_with_parent()
    elif (status := os.waitstatus_to_exitcode(os.waitpid(copy, 0)[1])) != _HANDED_BACK:
        end_as(status)


def end_as(status: int) -> NoReturn:
    """As a fork of this process ended, with the status that a shell would give."""
    os._exit(status if status >= 0 else 128 - status)


def hand_back() -> NoReturn:
    os._exit(_HANDED_BACK)


def die_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def encode(message: Said) -> bytes:
    return f"{type(message).__name__} {message.model_dump_json()}\n".encode()
