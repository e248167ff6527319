"""NumPy's, torch's, JAX's and CuPy's arrays behind one set of operations. A library is imported only if it is used."""

import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np

from kernwatch.kernels._kernel import Array

Native = Any
"""An array of any of the libraries."""

_NARROW = ("bfloat", "float8")
ALIGNMENT = 256  # the most that a GPU's allocator promises


def marked(array: Array, name: str) -> Array:
    """A float that NumPy lacks as float32, which holds it exactly, with a mark that says what it was."""
    return array.astype(np.float32, copy=False).view(np.dtype(np.float32, metadata={"narrow": name}))


def narrow_type(dtype: np.dtype[Any]) -> str | None:
    return dtype.metadata.get("narrow") if dtype.metadata else None


class NumPy:
    name = "numpy"
    mutable = True

    @property
    def module(self) -> Any:
        return import_module(self.name)

    def types(self) -> tuple[type, ...]:
        """Those that hold their values. A subclass could compute them when they are read."""
        return np.ndarray, np.ma.MaskedArray, np.memmap

    def dtype(self, array: Native) -> str:
        return narrow_type(array.dtype) or str(array.dtype)

    def on_gpu(self, array: Native) -> bool:
        return False

    def layout(self, array: Native) -> tuple[list[int], int]:
        """Its strides in elements, and how many bytes it starts past an aligned address, as a slice may."""
        start = array.ctypes.data - array.base.ctypes.data if isinstance(array.base, np.ndarray) else 0
        return [stride // array.itemsize for stride in array.strides], start % ALIGNMENT

    def to_host(self, array: Native) -> Array:
        """A float that NumPy lacks comes as float32, marked with its name."""
        host: Array = array
        return marked(host, str(host.dtype)) if host.dtype.name.startswith(_NARROW) else host

    def from_host(self, array: Array, gpu: bool) -> Native:
        narrow = narrow_type(array.dtype)
        return array.astype(getattr(import_module("ml_dtypes"), narrow)) if narrow else array

    def copy(self, array: Native) -> Native:
        return array.copy()

    def wide(self, array: Native) -> Native:
        """For arithmetic, which the narrowest floats lack."""
        return array if array.dtype.itemsize >= 4 else array.astype(np.float32)

    def bits(self, array: Native) -> Native:
        """The same memory as whole numbers, which are equal only where their bytes are."""
        size = array.dtype.itemsize
        return array.view(f"u{size}") if size in (1, 2, 4, 8) else array[..., None].view(np.uint8)

    def same(self, one: Native, other: Native) -> bool:
        return bool((self.bits(one) == self.bits(other)).all())

    def allocate(self, nbytes: int, gpu: bool) -> Native:
        memory = np.empty(nbytes + ALIGNMENT, np.uint8)
        return memory[-memory.ctypes.data % ALIGNMENT :][:nbytes]

    def view(self, memory: Native, like: Native, strides: Sequence[int]) -> Native:
        in_bytes = [stride * like.itemsize for stride in strides]
        return self.module.lib.stride_tricks.as_strided(memory.view(like.dtype), like.shape, in_bytes)

    def assign(self, target: Native, source: Native) -> None:
        target[...] = source

    def fill(self, array: Native, byte: int) -> None:
        if getattr(array.flags, "writeable", True):
            bits = self.bits(array)
            bits[...] = int.from_bytes(bytes([byte]) * bits.itemsize, "little")

    def seed(self, seed: int) -> None:
        """Of its global generator."""

    def release(self) -> None:
        """Gives unused memory back to the GPU, which the other side needs too."""


class CuPy(NumPy):
    name = "cupy"

    def types(self) -> tuple[type, ...]:
        return (self.module.ndarray,)

    def on_gpu(self, array: Native) -> bool:
        return True

    def layout(self, array: Native) -> tuple[list[int], int]:
        return [stride // array.itemsize for stride in array.strides], array.data.ptr % ALIGNMENT

    def to_host(self, array: Native) -> Array:
        return super().to_host(array.get())

    def from_host(self, array: Array, gpu: bool) -> Native:
        return self.module.asarray(super().from_host(array, gpu))

    def allocate(self, nbytes: int, gpu: bool) -> Native:
        return self.module.empty(nbytes, np.uint8)

    def view(self, memory: Native, like: Native, strides: Sequence[int]) -> Native:
        return self.module.ndarray(like.shape, like.dtype, memory.data, [stride * like.itemsize for stride in strides])

    def seed(self, seed: int) -> None:
        if self.module.cuda.is_available():
            self.module.random.seed(seed)

    def release(self) -> None:
        self.module.get_default_memory_pool().free_all_blocks()


class Jax(NumPy):
    name = "jax"
    mutable = False

    def types(self) -> tuple[type, ...]:
        return (self.module.Array,)

    def on_gpu(self, array: Native) -> bool:
        return any(device.platform != "cpu" for device in array.devices())

    def layout(self, array: Native) -> tuple[list[int], int]:
        return [0] * array.ndim, 0

    def to_host(self, array: Native) -> Array:
        return super().to_host(np.asarray(array))

    def from_host(self, array: Array, gpu: bool) -> Native:
        return self.module.device_put(super().from_host(array, gpu), self.module.devices("gpu" if gpu else "cpu")[0])

    def copy(self, array: Native) -> Native:
        return array.copy().block_until_ready()

    def fill(self, array: Native, byte: int) -> None:
        """They cannot be written to, nor be had unwritten."""


class Torch(NumPy):
    name = "torch"

    def types(self) -> tuple[type, ...]:
        return self.module.Tensor, self.module.nn.Parameter

    def dtype(self, array: Native) -> str:
        return str(array.dtype).removeprefix("torch.")

    def on_gpu(self, array: Native) -> bool:
        return bool(array.is_cuda)

    def layout(self, array: Native) -> tuple[list[int], int]:
        return list(array.stride()), array.storage_offset() * array.itemsize % ALIGNMENT

    def to_host(self, array: Native) -> Array:
        array, name = array.detach().cpu(), self.dtype(array)
        host: Array = (array.float() if name.startswith(_NARROW) else array).numpy(force=True)
        return marked(host, name) if name.startswith(_NARROW) else host

    def from_host(self, array: Array, gpu: bool) -> Native:
        tensor = self.module.from_numpy(np.array(array, order="C"))
        narrow = narrow_type(array.dtype)
        return (tensor.to(getattr(self.module, narrow)) if narrow else tensor).to("cuda" if gpu else "cpu")

    def copy(self, array: Native) -> Native:
        return array.detach().clone().requires_grad_(array.requires_grad)

    def wide(self, array: Native) -> Native:
        return array.detach() if array.itemsize >= 4 else array.detach().float()

    def bits(self, array: Native) -> Native:
        torch = self.module
        array = torch.view_as_real(array.detach().resolve_conj()) if array.is_complex() else array.detach()
        return array.view({1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[array.itemsize])

    def same(self, one: Native, other: Native) -> bool:
        return bool(self.module.equal(self.bits(one), self.bits(other)))

    def allocate(self, nbytes: int, gpu: bool) -> Native:
        if not gpu:
            return self.module.from_numpy(super().allocate(nbytes, gpu))
        return self.module.empty(nbytes, dtype=self.module.uint8, device="cuda")

    def view(self, memory: Native, like: Native, strides: Sequence[int]) -> Native:
        return memory.view(like.dtype).as_strided(like.shape, strides).detach()

    def assign(self, target: Native, source: Native) -> None:
        target.detach().copy_(source.detach())

    def fill(self, array: Native, byte: int) -> None:
        with self.module.inference_mode(array.is_inference()):
            bits = self.bits(array)
            bits.fill_(int.from_bytes(bytes([byte]) * bits.itemsize, "little", signed=True))

    def seed(self, seed: int) -> None:
        self.module.manual_seed(seed)

    def release(self) -> None:
        self.module.cuda.empty_cache()


NUMPY = NumPy()
LIBRARIES = {library.name: library for library in (Torch(), CuPy(), Jax(), NUMPY)}


def imported() -> list[NumPy]:
    return [library for name, library in LIBRARIES.items() if name in sys.modules]


def library_of(value: object) -> NumPy | None:
    """None for what is not an array, such as a number."""
    return next((library for library in imported() if isinstance(value, library.types())), None)


def to_host(value: Native) -> Array:
    library = library_of(value)
    return library.to_host(value) if library else NUMPY.to_host(np.asarray(value))


def copied(value: Native) -> Native:
    library = library_of(value)
    return library.copy(value) if library else value


def on_gpu(value: Native) -> bool:
    library = library_of(value)
    return bool(library and library.on_gpu(value))


def dtype_of(value: Native) -> str:
    library = library_of(value)
    return library.dtype(value) if library else NUMPY.dtype(np.asarray(value))


def moved(value: Native, library: NumPy, gpu: bool) -> Native:
    """May be `value` itself."""
    if library is not NUMPY and library_of(value) is library and library.on_gpu(value) == gpu:
        return value
    return library.from_host(to_host(value), gpu)
