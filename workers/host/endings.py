"""What a process's exit status says of how it ended."""

import signal

_SHELL_STATUSES = {126: "it cannot be run", 127: "it, or a library that it needs, was not found"}


def signal_of(code: int) -> int | None:
    number = code - 128 if code > 128 else -code  # the first is how a shell, a sandbox or a fork passes it on
    return number if number in signal.valid_signals() else None


def ending(code: int) -> str:
    if number := signal_of(code):
        return f"was killed by signal {number} ({signal.strsignal(number)})"
    return f"exited with status {code}" + (f" ({_SHELL_STATUSES[code]})" if code in _SHELL_STATUSES else "")
