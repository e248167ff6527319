"""Samples by pausing a process and reading where its threads are, for hosts that refuse performance events.

As a program, it watches its parent until its input is closed, and prints the samples. It needs no package.
"""

import json
import os
import select
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

PERIOD_S = 0.0002
_LONGEST_WAIT_S = 0.01


def look(process: int) -> Iterator[tuple[int, int]]:
    """Each thread that is in its own code, with its address."""
    found = []
    with suppress(OSError):
        os.kill(process, signal.SIGSTOP)
        try:
            deadline = time.monotonic() + _LONGEST_WAIT_S
            for thread in Path(f"/proc/{process}/task").iterdir():
                while (words := (thread / "syscall").read_text().split()) == ["running"]:
                    if time.monotonic() > deadline:
                        break
                    time.sleep(0.00001)
                if words[:1] == ["-1"] and (address := int(words[-1], 16)):
                    found.append((int(thread.name), address))
        finally:
            os.kill(process, signal.SIGCONT)
    return iter(found)


if __name__ == "__main__":
    samples: list[tuple[int, int]] = []
    parent = os.getppid()
    print(flush=True)
    while not select.select([sys.stdin], [], [], PERIOD_S)[0]:
        samples += look(parent)
    print(json.dumps(samples))
