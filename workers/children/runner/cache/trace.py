"""Watches which paths a build uses, with strace.

A dependency file would leave out the compiler's own parts, the assembler's and linker's inputs, and the places where a
header was looked for in vain. A compiler inside a driver writes none at all.
"""

import ctypes
import os
import re
import resource
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Use = Literal["found", "missed", "listed", "made", "linked", "changed", "appended"]
"""`made` owes nothing to what was at the path before, and `changed` may."""

_MAX_LOG_BYTES = 256 << 20  # about a million calls. A longer build goes on unwatched
_ATTACH_S = 10
_PR_SET_PTRACER = 0x59616D61
_CLOCK_REALTIME_COARSE = 5  # the one that files' times come from
_BEGIN, _END = "/dev/kernwatch-begin", "/dev/kernwatch-end"

_LINE = re.compile(r"(\d+) +(?:<\.\.\. \w+ resumed>(.*)|(.*))")
_UNFINISHED = " <unfinished ...>"
_CALL = re.compile(r"(\w+)\((.*)\) += (-?\d+)(?: (E\w+))?.*")
_PATH = re.compile(r'(?:<([\\x0-9a-f]+)>, )?"([\\x0-9a-f]*)"')
_DESCRIPTOR = re.compile(r"<([\\x0-9a-f]+)>")
# What strace says of a thread that ends as it comes or goes, and of a call that began before it came.
_HARMLESS = re.compile(rb"attach|detach|unknown pid|entering, ptrace_syscall_info.op == 2")
_IMPORTED = re.compile(r"\.pyc?$|/__pycache__")
_FORKS = ("clone", "clone3", "fork", "vfork")
# For each path in a call's arguments, what its success says. Any other call looks at its first path.
_USES: dict[str, tuple[Use | None, ...]] = {
    **dict.fromkeys(("creat", "mkdir", "mkdirat", "mknod", "mknodat"), ("made",)),
    **dict.fromkeys(("unlink", "unlinkat", "rmdir", "truncate", "utime", "utimes", "utimensat"), ("changed",)),
    **dict.fromkeys(("chmod", "fchmodat", "fchmodat2"), ("changed",)),
    **dict.fromkeys(("rename", "renameat", "renameat2"), ("changed", "made")),
    **dict.fromkeys(("link", "linkat"), ("found", "made")),
    **dict.fromkeys(("symlink", "symlinkat"), (None, "linked")),
    "getcwd": (),
}


class Unknown(Exception):
    """Why it cannot be told what a build depends on."""


@dataclass
class Trace:
    began_ns: int = 0
    """Files that changed before the build are older than this, and no others."""
    uses: list[tuple[str, Use]] | None = field(default=None, repr=False)
    """In order. None unless the whole build was seen."""


@contextmanager
def watching(scratch: Path) -> Iterator[Trace]:
    """Follows this process and all that it starts. The build runs whether or not it can be followed."""
    trace, log, folder = Trace(), scratch / "trace", os.getcwd()  # noqa: PTH109
    ctypes.CDLL(None).prctl(_PR_SET_PTRACER, ctypes.c_ulong(os.getpid()), 0, 0, 0)  # Yama: our children may trace us
    calls = "trace=%file,%process,fchdir,getdents64,connect"
    argv = ["strace", "-f", "-q", "-y", "-xx", "-e", "signal=none", "-e", calls, "-o", str(log), "-p", str(os.getpid())]
    with os.fdopen(os.memfd_create("complaints"), "rb") as complaints:
        try:
            log.write_bytes(b"")
            tracer = subprocess.Popen(argv, stderr=complaints)
        except OSError:
            tracer = None
        if tracer is None:
            yield trace
            return
        try:
            trace.began_ns = _wait_for(tracer, log)
            # It may complain of a thread that it met in the middle of a call. Only what it says from here on counts.
            said_before = os.fstat(complaints.fileno()).st_size
            os.access(_BEGIN, os.F_OK)
            yield trace
            os.access(_END, os.F_OK)
        finally:
            tracer.send_signal(signal.SIGINT)
            tracer.wait()
        complaints.seek(said_before)
        if all(map(_HARMLESS.search, complaints)):
            with suppress(Unknown):
                trace.uses = list(read_log(log.read_text(errors="replace"), str(os.getpid()), folder))
    log.unlink()


def _wait_for(tracer: subprocess.Popen[bytes], log: Path) -> int:
    now, deadline = time.time_ns(), time.monotonic() + _ATTACH_S
    with suppress(OSError, ValueError):
        resource.prlimit(tracer.pid, resource.RLIMIT_CORE, (0, 0))
        resource.prlimit(tracer.pid, resource.RLIMIT_FSIZE, (_MAX_LOG_BYTES, _MAX_LOG_BYTES))
    while tracer.poll() is None and time.monotonic() < deadline:
        if log.stat().st_size and time.clock_gettime_ns(_CLOCK_REALTIME_COARSE) > now:
            break
        time.sleep(0.001)
    return now + 1


def _text(escaped: str) -> str:
    return os.fsdecode(bytes.fromhex(escaped.replace("\\x", "")))


def _calls(log: str) -> list[list[str]]:
    """Each with its thread, in the order in which they began. strace splits one that another thread's interrupts."""
    calls: list[list[str]] = []
    unfinished: dict[str, list[str]] = {}
    for line in filter(None, map(_LINE.fullmatch, log.splitlines())):
        thread, rest, start = line.groups()
        if rest is None:
            calls.append([thread, start.removesuffix(_UNFINISHED)])
            if start.endswith(_UNFINISHED):
                unfinished[thread] = calls[-1]
        elif thread in unfinished:
            unfinished.pop(thread)[1] += rest
    return calls


def _opened(arguments: str) -> Use:
    if "O_TRUNC" in arguments or "O_CREAT|O_EXCL" in arguments:
        return "made"
    if "O_TMPFILE" in arguments or not re.search("O_WRONLY|O_RDWR|O_CREAT", arguments):
        return "found"
    return "appended" if "O_WRONLY" in arguments and "O_APPEND" in arguments else "changed"


def read_log(log: str, own: str, first_folder: str) -> Iterator[tuple[str, Use]]:
    """`own` is the thread that asked for the build, and `first_folder` its current directory."""
    folders: dict[str, list[str]] = {}  # in a list, which threads share
    ours = [first_folder]
    running: set[str] = set()
    begun = False
    for thread, text in _calls(log):
        if text.startswith(("+++ exited", "+++ killed")):
            running.discard(thread)
        if not (call := _CALL.fullmatch(text)):
            continue
        name, arguments, result, error = call.groups()
        folder = folders.setdefault(thread, ours)
        if name in _FORKS and not error:
            folders[result] = folder if "CLONE_FS" in arguments else [*folder]
            running |= set() if "CLONE_THREAD" in arguments else {result}
        elif name == "connect":
            if error in (None, "EINPROGRESS"):
                raise Unknown("it asked a server, which may have read anything")
        elif name in ("fchdir", "getdents64"):
            if not error and (descriptor := _DESCRIPTOR.search(arguments)):
                yield _text(descriptor[1]), "found" if name == "fchdir" else "listed"
                folder[0] = _text(descriptor[1]) if name == "fchdir" else folder[0]
        else:
            uses = (_opened(arguments),) if name.startswith("open") else _USES.get(name, ("found",))
            for (start, given), use in zip(_PATH.findall(arguments), uses, strict=False):
                if not (given and use):
                    continue
                path = os.path.join(_text(start) or folder[0], _text(given))  # noqa: PTH118
                begun |= path == _BEGIN
                if path == _END and thread == own:
                    if running or not begun:
                        raise Unknown("it left a process running, or began unwatched")
                    return
                if thread == own and _IMPORTED.search(path):  # by this process, and no part of the build
                    continue
                if not error:
                    yield path, use
                    folder[0] = os.path.realpath(path) if name == "chdir" else folder[0]
                elif error not in ("ENOENT", "ENOTDIR"):
                    yield path, "found"
                elif use not in ("made", "linked"):
                    yield path, "missed"
    raise Unknown("its trace was cut short")
