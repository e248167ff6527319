"""Tells the host's faults from a kernel's: a full disk, no memory, a process killed from outside."""

import os
import re
import signal
from pathlib import Path

_LEAST_FREE_BYTES = 4 << 20  # a compiler that ran out of room has deleted its files by the time that anyone looks
_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGINT)
_COMPLAINTS = {
    "the disk is full": r"No space left on device|Disk quota exceeded",
    "the host is out of memory": (
        r"Cannot allocate memory|MemoryError\b|virtual memory exhausted|out of memory allocating"
        r"|LLVM ERROR: out of memory|OUT_OF_HOST_MEMORY|can't allocate memory"
    ),
    "a process was killed from outside, perhaps for lack of memory": (
        r"(Killed|Terminated) signal terminated program|unable to execute command: Killed|\] Killed$|^Killed$"
    ),
}
_QUOTED_SOURCE = re.compile(r"(?m)^ *\d+ \| .*$")


class HostTrouble(OSError):
    """The host's fault and not the kernel's. It gives no status, and the work deserves another attempt."""


def rule_out_the_host(message: str, folder: Path, signal_number: int | None = None) -> None:
    """Raises `HostTrouble` if the host explains a failure of work done in `folder`.

    signal_number: what ended the process, if kernwatch did not.
    """
    if signal_number in _FROM_OUTSIDE:
        hint = ", perhaps for lack of memory" * (signal_number == signal.SIGKILL)
        raise HostTrouble(f"a process was killed from outside{hint}: {message}")
    disk = os.statvfs(folder)
    if (disk.f_blocks and disk.f_bavail * disk.f_frsize < _LEAST_FREE_BYTES) or (disk.f_files and not disk.f_favail):
        raise HostTrouble(f"the disk that holds {folder.parent} is full; free some space, or set TMPDIR")
    for cause, pattern in _COMPLAINTS.items():
        if found := re.search(rf"(?m)^.*?({pattern}).*$", _QUOTED_SOURCE.sub("", message)):
            raise HostTrouble(f"{cause}: {found[0].strip()}")
