"""The little of CUDA's driver that timing a call needs. Through ctypes: the user's Python has no bindings."""

import ctypes
from ctypes import byref, c_char_p, c_int, c_size_t, c_ubyte, c_uint64, c_void_p

from kernwatch.workers.wire.channel import Failed

_OUT_OF_MEMORY = 2
_L2_CACHE_SIZE = 38


class Context:
    """The first visible GPU's primary context, which torch, JAX and CuPy all use."""

    def __init__(self) -> None:
        self._driver = ctypes.CDLL("libcuda.so.1")
        self._device, self._handle = c_int(), c_void_p()
        self._call("cuInit", 0)
        self._call("cuDeviceGet", byref(self._device), 0)
        self._call("cuDevicePrimaryCtxRetain", byref(self._handle), self._device)
        self._call("cuCtxSetCurrent", self._handle)

    @property
    def cache_bytes(self) -> int:
        size = c_int()
        self._call("cuDeviceGetAttribute", byref(size), _L2_CACHE_SIZE, self._device)
        return size.value

    @property
    def share_in_use(self) -> float:
        """Of the GPU's memory, by every process."""
        free, total = c_size_t(), c_size_t()
        self._call("cuMemGetInfo_v2", byref(free), byref(total))
        return 1 - free.value / total.value

    def allocate(self, nbytes: int) -> c_uint64:
        """Kept until the process ends."""
        address = c_uint64()
        self._call("cuMemAlloc_v2", byref(address), c_size_t(nbytes))
        return address

    def fill(self, address: c_uint64, byte: int, nbytes: int) -> None:
        self._call("cuMemsetD8_v2", address, c_ubyte(byte), c_size_t(nbytes))

    def copy(self, target: c_uint64, source: c_uint64, nbytes: int) -> None:
        self._call("cuMemcpyDtoD_v2", target, source, c_size_t(nbytes))

    def wait(self) -> None:
        """For every stream."""
        self._call("cuCtxSynchronize")

    def _call(self, name: str, *arguments: object) -> None:
        if result := getattr(self._driver, name)(*arguments):
            label, text = c_char_p(b"CUDA_ERROR"), c_char_p(b"")
            self._driver.cuGetErrorName(result, byref(label))
            self._driver.cuGetErrorString(result, byref(text))
            message = b"%s: %s" % (label.value or b"", text.value or b"")
            raise Failed("unsupported" if result == _OUT_OF_MEMORY else "crashed", message.decode())
