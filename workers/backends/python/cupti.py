"""What a process does on a GPU, with the device's own timestamps, from CUPTI's activity records."""

import ctypes
import os
import re
import struct
import sys
from collections.abc import Iterator
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_int, c_size_t, c_uint32, c_void_p
from functools import cache
from math import prod
from pathlib import Path
from typing import Any, Literal, NamedTuple

from kernwatch.workers.wire.channel import Failed

_COPY, _FILL, _KERNEL, _SYNC = 1, 2, 10, 38
_FORCED = 1
_BUFFER_BYTES = 256 << 10  # CUPTI clears each buffer that it is given, once for every flush
# The fields that have kept their places since CUDA 9, in CUpti_ActivityKernel, Memcpy, Memset and Synchronization.
_KERNEL_RECORD = struct.Struct("=6xH8xQQ20x3i3iii8xI8xQ")
_MEMORY_RECORD = struct.Struct("=4xB3xQQQ12xI")
_SYNC_RECORD = struct.Struct("=4xIQQI")
_COPIES = {1: "host to device", 2: "device to host", 8: "device to device", 9: "host to host"}
_SYNCS = {1: "event", 3: "stream", 4: "device"}  # not 2, a stream that waits for an event, which holds up no thread

_WHEELS = ("nvidia/cu[0-9]*/lib", "nvidia/cuda_cupti/lib")
_TOOLKITS = ("extras/CUPTI/lib64", "lib64", "lib", "targets/*/lib")


class Activity(NamedTuple):
    kind: Literal["kernel", "copy", "fill", "sync"]
    name: str
    start: int
    end: int
    order: int
    """Of the driver call that asked for it."""
    nbytes: int | None = None
    launch: tuple[int, int, int, int] | None = None
    """Registers, shared bytes, groups and the size of a group."""


def _find() -> str:
    """One that is loaded already comes first: torch brings its own, and two cannot work side by side."""
    if loaded := re.search(r"(?m)/.*/libcupti[^/\n]*\.so[.\d]*$", Path("/proc/self/maps").read_text()):
        return loaded[0]
    toolkits = (sys.prefix, os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda")
    places = [(entry, folder) for entry in sys.path for folder in _WHEELS]
    places += [(toolkit, folder) for toolkit in toolkits if toolkit for folder in _TOOLKITS]
    places.append(("/usr/lib", "*-linux-gnu"))
    for root, folder in places:
        for path in sorted(Path(root).glob(f"{folder}/libcupti.so*"), reverse=True):
            return str(path)
    fix = f"install the package nvidia-cuda-cupti (nvidia-cuda-cupti-cu12 for CUDA 12) for {sys.executable}"
    raise Failed("unsupported", f"CUPTI, which times a GPU's work, was not found: {fix}")


@cache
def _kernel_name(address: int) -> str:
    """CUPTI keeps each name for good. C++ names are given as they were written."""
    mangled = ctypes.string_at(address)
    if mangled.startswith(b"_Z"):
        demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
        demangle.restype = c_char_p
        mangled = demangle(mangled, None, None, byref(c_int())) or mangled
    return mangled.decode(errors="replace").removeprefix("void ")


class Tracer:
    def __init__(self) -> None:
        self._cupti = ctypes.CDLL(_find())
        self._memory: list[Any] = []
        self._free: list[int] = []
        self._filled: list[tuple[int, int]] = []
        self._callbacks = (
            CFUNCTYPE(None, POINTER(c_void_p), POINTER(c_size_t), POINTER(c_size_t))(self._lend),
            CFUNCTYPE(None, c_void_p, c_uint32, c_void_p, c_size_t, c_size_t)(self._take_back),
        )
        self._call("cuptiActivityRegisterCallbacks", *self._callbacks)
        for kind in (_COPY, _FILL, _KERNEL, _SYNC):
            self._call("cuptiActivityEnable", kind)

    def take(self) -> list[Activity]:
        """All since the last time. The device must be idle."""
        self._call("cuptiActivityFlushAll", _FORCED)
        found: list[Activity] = []
        while self._filled:
            address, nbytes = self._filled.pop()
            found += self._read(address, nbytes)
            self._free.append(address)
        return found

    def _lend(self, buffer: Any, nbytes: Any, most_records: Any) -> None:
        if not self._free:
            self._memory.append((ctypes.c_uint64 * (_BUFFER_BYTES // 8))())
            self._free.append(ctypes.addressof(self._memory[-1]))
        buffer[0], nbytes[0], most_records[0] = self._free.pop(), _BUFFER_BYTES, 0

    def _take_back(self, context: int, stream: int, address: int, capacity: int, nbytes: int) -> None:
        self._filled.append((address, nbytes))

    def _read(self, address: int, nbytes: int) -> Iterator[Activity]:
        data, record = ctypes.string_at(address, nbytes), c_void_p()
        while nbytes and not self._cupti.cuptiActivityGetNextRecord(c_void_p(address), c_size_t(nbytes), byref(record)):
            at = (record.value or 0) - address
            kind = int.from_bytes(data[at : at + 4], sys.byteorder)
            if kind == _KERNEL:
                registers, start, end, *sizes, static, dynamic, order, name = _KERNEL_RECORD.unpack_from(data, at)
                launch = registers, static + dynamic, prod(sizes[:3]), prod(sizes[3:])
                yield Activity("kernel", _kernel_name(name), start, end, order, launch=launch)
            elif kind in (_COPY, _FILL):
                detail, size, start, end, order = _MEMORY_RECORD.unpack_from(data, at)
                if kind == _COPY:
                    yield Activity("copy", _COPIES.get(detail, "copy"), start, end, order, size)
                else:
                    yield Activity("fill", f"with {detail:#04x}", start, end, order, size)
            elif kind == _SYNC:
                detail, start, end, order = _SYNC_RECORD.unpack_from(data, at)
                if detail in _SYNCS:
                    yield Activity("sync", _SYNCS[detail], start, end, order)

    def _call(self, name: str, *arguments: object) -> None:
        if result := getattr(self._cupti, name)(*arguments):
            text = c_char_p()
            self._cupti.cuptiGetResultString(result, byref(text))
            why = (text.value or b"").decode()
            raise Failed("unsupported", f"CUPTI cannot trace this GPU ({why}); is a profiler attached?")
