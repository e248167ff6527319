"""Keeps a traced build on its tracer's core.

The two take turns at every system call, and on a VM waking another core each time takes longer than the build.
"""

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


@contextmanager
def on_one_core() -> Iterator[None]:
    """On a core that no other build has taken. If there is none, on any."""
    allowed, others = os.sched_getaffinity(0), _threads() - {threading.get_native_id()}
    with ExitStack() as stack:
        for core in sorted(allowed):
            with suppress(OSError):
                stack.callback(os.close, claim := os.open(f"/sys/devices/system/cpu/cpu{core}", os.O_DIRECTORY))
                fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
                os.sched_setaffinity(0, {core})
                break
        try:
            yield
        finally:
            for thread in _threads() - others:  # this one, and any that a driver has started meanwhile
                with suppress(ProcessLookupError):
                    os.sched_setaffinity(thread, allowed)


def _threads() -> set[int]:
    return {int(task.name) for task in Path("/proc/self/task").iterdir()}
