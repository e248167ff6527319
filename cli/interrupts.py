"""What Ctrl-C, SIGTERM and a closed terminal do to a local command."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager

import typer

_CLEARING_UP_S = 5


@contextmanager
def ending_on_signals() -> Iterator[None]:
    """Each raises `KeyboardInterrupt`, so that children are ended and files removed. The exit status names it."""
    received: dict[int, float] = {}
    terminals = [descriptor for descriptor in (1, 2) if os.isatty(descriptor)]

    def interrupt(number: int, frame: object) -> None:
        if number == signal.SIGHUP:
            for descriptor in terminals:  # a write there would fail
                os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        # A closing terminal and its shell both send a signal, and the second must not cut the clearing up short.
        if all(time.monotonic() > moment + _CLEARING_UP_S for moment in received.values()):
            received[number] = time.monotonic()
            raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, interrupt)
    try:
        yield
    finally:
        if received:
            raise typer.Exit(128 + next(iter(received)))
