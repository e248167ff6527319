"""Linux's performance events. Sampling goes by a timer, so it needs no hardware counters, and no `perf` either."""

import ctypes
import mmap
import os
import platform
import struct
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from kernwatch.workers.evidence.profiles.profile import Mapped, NoProfile, Profile

HARDWARE_COUNTERS = {"cycles": (0, 0), "instructions": (0, 1), "cache misses": (0, 3), "branch misses": (0, 5)}
_COUNTERS = HARDWARE_COUNTERS | {"nanoseconds": (1, 1), "page faults": (1, 2)}
_CPU_CLOCK = 1, 0
_SYSTEM_CALLS = {"x86_64": 298, "aarch64": 241}
_DISABLED, _INHERIT, _USER_ONLY, _MMAP, _ENABLE_ON_EXEC = 1, 2, 3 << 5, 1 << 8, 1 << 12
_IP_AND_THREAD, _TIMES, _CLOSE_ON_EXEC = 3, 3, 8
_RECORD_MMAP, _RECORD_SAMPLE = 1, 9
_RING_PAGES, _HEAD_AT, _TAIL_AT = 16, 1024, 1032
_DRAIN_S = 0.02

_libc = ctypes.CDLL(None, use_errno=True)


def _open(stack: ExitStack, event: tuple[int, int], thread: int, cpu: int, flags: int, period_ns: int = 0) -> int:
    fields = event[0], 112, event[1], period_ns, _IP_AND_THREAD, _TIMES, flags | _USER_ONLY
    attributes = ctypes.create_string_buffer(struct.pack("IIQQQQQ", *fields), 112)
    numbers = map(ctypes.c_long, (thread, cpu, -1, _CLOSE_ON_EXEC))
    if (descriptor := _libc.syscall(_SYSTEM_CALLS.get(platform.machine(), -1), attributes, *numbers)) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    stack.callback(os.close, descriptor)
    return int(descriptor)


def _drain(ring: mmap.mmap, profile: Profile) -> None:
    head, tail = struct.unpack_from("QQ", ring, _HEAD_AT)
    if head == tail:
        return
    start = tail % (len(ring) - mmap.PAGESIZE)
    data, at = (ring[mmap.PAGESIZE :] * 2)[start : start + head - tail], 0
    struct.pack_into("Q", ring, _TAIL_AT, head)
    while at < len(data):
        kind, _, size = struct.unpack_from("IHH", data, at)
        if kind == _RECORD_SAMPLE:
            address, process, thread = struct.unpack_from("QII", data, at + 8)
            profile.samples[process, thread, address] += 1
        elif kind == _RECORD_MMAP:
            process, _, start, length, offset = struct.unpack_from("IIQQQ", data, at + 8)
            path = os.fsdecode(data[at + 40 : at + size].partition(b"\0")[0])
            profile.maps.setdefault(process, []).append(Mapped(start, length, offset, path))
        at += size or len(data)


@contextmanager
def sampling(profile: Profile, threads: Sequence[int] | None, period_ns: int) -> Iterator[None]:
    """Of these threads, or with None, of the programs that this thread starts meanwhile."""
    if threads is None:  # an inherited event can have a buffer only if it is one processor's
        flags = _DISABLED | _INHERIT | _ENABLE_ON_EXEC | _MMAP
        places = [(0, cpu) for cpu in os.sched_getaffinity(0)]
    else:
        flags, places = 0, [(thread, -1) for thread in threads]
    with ExitStack() as stack:
        try:
            size = (1 + _RING_PAGES) * mmap.PAGESIZE
            clocks = [_open(stack, _CPU_CLOCK, *place, flags, period_ns) for place in places]
            rings = [stack.enter_context(mmap.mmap(clock, size)) for clock in clocks]
        except OSError as error:
            raise NoProfile(f"performance events are refused ({error.strerror})") from None
        over = threading.Event()

        def keep_draining() -> None:
            while not over.wait(_DRAIN_S):
                for ring in rings:
                    _drain(ring, profile)

        (drainer := threading.Thread(target=keep_draining)).start()
        try:
            yield
        finally:
            over.set()
            drainer.join()
            for ring in rings:
                _drain(ring, profile)


@contextmanager
def counting(profile: Profile, threads: Sequence[int] | None) -> Iterator[None]:
    """Whichever counters the host has. `threads` is as for `sampling`."""
    flags = _DISABLED | _INHERIT | _ENABLE_ON_EXEC if threads is None else 0
    with ExitStack() as stack:
        opened = {}
        for name, event in _COUNTERS.items():
            with suppress(OSError):
                opened[name] = [_open(stack, event, thread, -1, flags) for thread in threads or [0]]
        yield
        for name, descriptors in opened.items():
            # Where there are more events than counters, they take turns.
            readings = [struct.unpack("QQQ", os.read(descriptor, 24)) for descriptor in descriptors]
            if any(running for _, _, running in readings):
                profile.counters[name] = sum(count * on / running for count, on, running in readings if running)
