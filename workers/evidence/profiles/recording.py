"""Takes a profile in the best way that the host allows."""

import ctypes
import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from kernwatch.workers.evidence.profiles import events, pausing
from kernwatch.workers.evidence.profiles.profile import NoProfile, Profile, maps_of

NO_PROFILE = "a profile (this host allows neither performance events nor looking into a paused process)"
_PR_SET_PTRACER = 0x59616D61


@contextmanager
def recording(threads: Sequence[int] | None, period_ns: int, counters: bool) -> Iterator[Profile]:
    """Of these threads of this process, or with None, of the programs that this thread starts meanwhile."""
    profile = Profile()
    with ExitStack() as stack:
        try:
            stack.enter_context(events.sampling(profile, threads, period_ns))
        except NoProfile:
            stack.enter_context(_pausing_children(profile) if threads is None else _being_paused(profile, threads))
        if counters:
            stack.enter_context(events.counting(profile, threads))
        yield profile
    if threads is not None:
        profile.maps[os.getpid()] = maps_of(os.getpid())


@contextmanager
def _being_paused(profile: Profile, threads: Sequence[int]) -> Iterator[None]:
    argv = [sys.executable, "-I", "-S", pausing.__file__]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as watcher:
        assert watcher.stdout
        ctypes.CDLL(None).prctl(_PR_SET_PTRACER, ctypes.c_ulong(watcher.pid), 0, 0, 0)
        watcher.stdout.readline()
        yield
        found = json.loads(watcher.communicate()[0])
    profile.samples.update((os.getpid(), thread, address) for thread, address in found if thread in threads)


@contextmanager
def _pausing_children(profile: Profile) -> Iterator[None]:
    import psutil

    def watch() -> None:
        while not over.is_set():
            for child in psutil.Process().children(recursive=True):
                with suppress(OSError, psutil.Error):
                    for _ in range(20 if child.status() == psutil.STATUS_RUNNING or child.num_threads() > 1 else 0):
                        profile.samples.update((child.pid, *place) for place in pausing.look(child.pid))
                        over.wait(pausing.PERIOD_S)
                    profile.maps[child.pid] = maps_of(child.pid) or profile.maps.get(child.pid, [])
            over.wait(pausing.PERIOD_S)

    over = threading.Event()
    (watcher := threading.Thread(target=watch)).start()
    try:
        yield
    finally:
        over.set()
        watcher.join()
