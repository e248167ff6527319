"""A process that has imported one child's module, and forks such children on request.

`python start.py kernwatch.workers.children.forkserver MODULE LIBRARIES`, with a socket as its standard input.
The module's `__main__` has a function `load_ahead`, which is called once before any fork.
"""

import gc
import importlib
import json
import os
import runpy
import signal
import socket
import sys
from contextlib import suppress

from kernwatch.workers.wire.channel import FORK_REPORT, die_with_parent

_MAX_REQUEST_BYTES = 1 << 20


def _fork_on_request() -> tuple[bytes, list[int]]:
    """Returns only in a forked copy, with the request and its descriptors."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(fileno=os.dup(0)) as requests:
        while True:
            request, descriptors, _, _ = socket.recv_fds(requests, _MAX_REQUEST_BYTES, 4)
            if not request:
                os._exit(0)
            if not os.fork():
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                return request, descriptors
            for descriptor in descriptors:
                os.close(descriptor)


def _fork_and_report(pipes: list[int], reports: int) -> None:
    """Returns in the child. Its parent stays to report how it ended, as the pipeline cannot wait for a grandchild."""
    die_with_parent()
    child = os.fork()
    with suppress(OSError):
        os.setpgid(child, child)  # in both, as either may be first to need the child's process group
    if not child:
        die_with_parent()
        os.close(reports)
        return
    for pipe in (0, *pipes):
        os.close(pipe)
    with suppress(OSError):
        os.write(reports, FORK_REPORT.pack(child))
        ended = os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
        assert ended is not None
        os.write(reports, FORK_REPORT.pack(ended.si_status * (1 if ended.si_code == os.CLD_EXITED else -1)))
        os.read(reports, 1)  # until the pipeline lets go, no other process may get the child's id
    os.waitpid(child, 0)
    os._exit(0)


def main(module: str, libraries: int) -> None:
    importlib.import_module(f"{module}.__main__").load_ahead()
    del sys.modules[f"{module}.__main__"]
    gc.freeze()  # or each child's collections would copy all that was imported

    request, (*pipes, reports) = _fork_on_request()
    _fork_and_report(pipes, reports)
    folder, variables = json.loads(request)
    for number, pipe in enumerate(pipes):
        os.dup2(pipe, number)
        os.close(pipe)
    # The loader read its search path when the server started. That path leads through this descriptor.
    os.dup2(opened := os.open(folder, os.O_DIRECTORY), libraries, inheritable=False)
    os.close(opened)
    os.chdir(folder)
    os.environ.update(variables)
    if generator := sys.modules.get("numpy.random"):
        generator.seed()
    sys.argv[1:] = [folder]
    runpy.run_module(module, run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
