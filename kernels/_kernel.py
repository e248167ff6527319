"""The description of one launch: its source, how to build it, and its arguments."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from os import PathLike
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
StrPath = str | PathLike[str]

_MAX_VECTOR_BYTES = 256
_MAX_ALIGNMENT = 256
_MAX_UNIFORM_BYTES = 64 << 10  # the limit of most devices


def _require_count(what: str, value: Any, least: int) -> None:
    if not hasattr(value, "__index__") or operator.index(value) < least:
        raise ValueError(f"{what} must be a whole number of at least {least}, not {value!r}")


def _require_list(what: str, value: object) -> None:
    if not isinstance(value, list | tuple):
        raise TypeError(f"{what} must be a list, not {value!r}")


@dataclass(frozen=True)
class Buffer:
    """Device memory that holds the input or expected output called `name`. A name that is both is updated in place."""

    name: str
    _: KW_ONLY
    offset: int = 0
    """Bytes from a page-aligned start."""
    pack: Callable[[Array], Array] | None = None
    """From the logical array to this variant's layout, which goes to memory in row-major order. Not timed."""
    unpack: Callable[[Array], Array] | None = None
    """From an output in this variant's layout (the dtype and shape that `pack` gives) back to the logical array."""
    by_address: bool = False
    """For `vulkan`: it takes no binding, and its 64-bit address goes among the push constants."""

    def __post_init__(self) -> None:
        _require_count(f"the offset of Buffer({self.name!r})", self.offset, 0)


@dataclass(frozen=True, kw_only=True)
class Sampler:
    """How an image is read: an argument of its own, or in a Vulkan shader part of an `Image`."""

    filter: Literal["nearest", "linear"] = "nearest"
    address: Literal["edge", "border", "repeat", "mirror"] = "edge"
    """What lies outside the image: its nearest texel, zeros, or the image again."""
    normalized_coordinates: bool = True
    """Coordinates run from 0 to 1. Otherwise they count texels."""

    def __post_init__(self) -> None:
        for name, choices in ("filter", ("nearest", "linear")), ("address", ("edge", "border", "repeat", "mirror")):
            if getattr(self, name) not in choices:
                raise ValueError(f"the {name} of Sampler is one of {', '.join(choices)}, not {getattr(self, name)!r}")
        if self.address in ("repeat", "mirror") and not self.normalized_coordinates:
            raise ValueError(f"a Sampler with address={self.address!r} needs normalized coordinates")


@dataclass(frozen=True, kw_only=True)
class Image(Buffer):
    """The input or expected output called `name`, held as an image. The kernel says whether it is sampled or storage.

    The array, after `pack`, has the shape (height, width, channels) or (depth, height, width, channels). Its dtype
    gives the format.
    """

    sampler: Sampler | None = None
    """For a Vulkan shader's `sampler2D` and its like."""
    normalized: bool = False
    """The kernel takes these 8- or 16-bit integers as floats of at most 1. A Vulkan shader says so itself."""
    over_buffer: bool = False
    """It is a view of a buffer, which `Buffer(name)` can bind as well."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.sampler, Sampler | None):
            raise TypeError(f"the sampler of Image({self.name!r}) must be a Sampler, not {self.sampler!r}")
        if self.by_address or (self.offset and not self.over_buffer):
            raise ValueError(f"Image({self.name!r}) has no address, and an offset only with over_buffer=True")


@dataclass(frozen=True, eq=False)
class Uniform:
    """A uniform buffer of the array's bytes, padding included. In OpenCL, a `constant` pointer to them."""

    array: Array | np.generic

    def __post_init__(self) -> None:
        if not isinstance(self.array, np.ndarray | np.generic) or self.array.dtype.hasobject:
            raise TypeError(f"Uniform takes a NumPy array, such as np.array([4, 8], np.int32), not {self.array!r}")
        if not 0 < self.array.nbytes <= _MAX_UNIFORM_BYTES:
            raise ValueError(f"a Uniform has 1 to {_MAX_UNIFORM_BYTES} bytes, not {self.array.nbytes}")


@dataclass(frozen=True)
class Scratch:
    """Guarded device memory for use between launches. It starts as garbage and is never compared."""

    name: str
    nbytes: int

    def __post_init__(self) -> None:
        _require_count(f"the size of Scratch({self.name!r})", self.nbytes, 1)


class Struct:
    """For `cuda`: a struct passed by value, laid out as C does. A `Buffer` or `Scratch` in it is a pointer.

    align: the struct's own alignment in bytes, where that is more than its fields', as `float4`'s is.
    """

    def __init__(self, *fields: "Buffer | Scratch | Struct | np.generic | Array", align: int = 1) -> None:
        _require_count("the alignment of Struct", align, 1)
        if not fields or align & (align - 1) or align > _MAX_ALIGNMENT:
            raise ValueError(f"a Struct needs a field, and an alignment that is a power of two up to {_MAX_ALIGNMENT}")
        for position, one in enumerate(fields):
            plain = isinstance(one, np.generic | np.ndarray) and not one.dtype.hasobject
            if isinstance(one, Image) or not (plain or isinstance(one, Buffer | Scratch | Struct)):
                raise TypeError(
                    f"field {position} of Struct is a {type(one).__name__}: "
                    "give a NumPy value such as np.int32(...), a Buffer, a Scratch or a Struct"
                )
        self.fields, self.align = fields, align


def buffers_among(args: Sequence[object]) -> list[Buffer | Scratch]:
    found: list[Buffer | Scratch] = []
    for arg in args:
        if isinstance(arg, Struct):
            found += buffers_among(arg.fields)
        elif isinstance(arg, Buffer | Scratch):
            found.append(arg)
    return found


@dataclass(frozen=True)
class Local:
    """Group-local memory sized at launch: a `__local` argument in OpenCL, `extern __shared__` in CUDA."""

    nbytes: int

    def __post_init__(self) -> None:
        _require_count("the size of Local", self.nbytes, 1)


@dataclass(frozen=True)
class Build:
    """A command that makes a kernel's source, libraries or compiler. It runs in the benchmark's folder of each commit.

    A string goes to `sh -c`; a list is run as it is. What it leads to is cached by commit, or by the contents of
    `inputs` (files, folders or globs) where those are given.
    """

    command: str | Sequence[StrPath]
    _: KW_ONLY
    inputs: Sequence[StrPath] = ()
    timeout: float = 1800

    def __post_init__(self) -> None:
        _require_list("the inputs of Build", self.inputs)
        if not self.command:
            raise ValueError("the command of Build is empty")
        if not 0 < self.timeout < math.inf:
            raise ValueError(f"the timeout of Build is a number of seconds above 0, not {self.timeout!r}")


@dataclass(frozen=True)
class Kernel:
    """One launch. Paths start at the benchmark's folder, and the source's suffix says what it is."""

    source: StrPath
    _: KW_ONLY
    entry: str = "main"
    args: Sequence[Buffer | Scratch | Local | Uniform | Sampler | Struct | np.generic | Array] = ()
    """An array among them is a vector, passed by value."""
    groups: Sequence[int] = (1,)
    """The number of groups in one to three dimensions. Not used by `c`."""
    group_size: Sequence[int] | None = None
    """Needed by `opencl` and `cuda`. A Vulkan shader declares its own, which must agree with this where it is given."""
    work_items: Sequence[int] | None = None
    """For `opencl`, in place of `groups` and `group_size`: the global size, with the group size left to the driver."""
    subgroup_size: int | None = None
    """For `vulkan`: the size that the driver must give its subgroups."""
    defines: Mapping[str, bool | int | float | str | np.generic] = field(default_factory=dict)
    """Preprocessor macros. True and False become 1 and 0."""
    include: Sequence[StrPath] = ()
    flags: Sequence[str] = ()
    compiler: StrPath | None = None
    """For `c` and `vulkan`: a program on PATH, or a path to one."""
    link: Sequence[StrPath] = ()
    """For `c`: more sources, objects, archives or shared libraries."""
    constants: Mapping[int, np.generic] | Mapping[str, np.generic | Array] = field(default_factory=dict)
    """For `vulkan`, specialization constants by id; for `cuda`, the contents of `__constant__` symbols by name."""
    build: Build | None = None
    setup: bool = False
    """For `c`: it is not timed, and runs before the variant's other launches, to fill tables or a `Scratch`."""

    def __post_init__(self) -> None:
        for name in ("args", "groups", "include", "flags", "link"):
            _require_list(f"Kernel's {name}", getattr(self, name))
        for name in ("defines", "constants"):
            if not isinstance(getattr(self, name), Mapping):
                raise TypeError(f"Kernel's {name} must be a dict, not {getattr(self, name)!r}")
        if not isinstance(self.build, Build | None):
            raise TypeError(f"Kernel's build must be a Build, such as Build({self.build!r})")
        for position, arg in enumerate(self.args):
            if isinstance(arg, np.ndarray) and (arg.dtype.hasobject or not 0 < arg.nbytes <= _MAX_VECTOR_BYTES):
                raise TypeError(
                    f"args[{position}] is an array of {arg.size} {arg.dtype}, and a vector has 1 to "
                    f"{_MAX_VECTOR_BYTES} bytes of numbers: make it an input, and give Buffer(name)"
                )
            if not isinstance(arg, Buffer | Scratch | Local | Uniform | Sampler | Struct | np.generic | np.ndarray):
                raise TypeError(
                    f"args[{position}] is a Python {type(arg).__name__}, whose size on the device is unknown: "
                    "give a NumPy scalar such as np.int32(...), or Buffer(name) for an array"
                )
        for name in self.defines:
            if not isinstance(self.defines[name], int | float | str | np.generic):
                raise TypeError(f"defines[{name!r}] must be a number, a string or a bool, not {self.defines[name]!r}")
        for key, value in self.constants.items():
            if not isinstance(value, np.generic | np.ndarray):
                raise TypeError(f"constants[{key!r}] must be a NumPy value such as np.int32(...), not {value!r}")
        self._require_grid("groups", self.groups)
        if self.group_size is not None:
            _require_list("Kernel's group_size", self.group_size)
            self._require_grid("group_size", self.group_size)
        if self.work_items is not None:
            _require_list("Kernel's work_items", self.work_items)
            self._require_grid("work_items", self.work_items)
            if self.group_size is not None or tuple(self.groups) != (1,):
                raise ValueError("work_items leaves the groups to the driver: give neither groups nor group_size")
        if self.subgroup_size is not None:
            _require_count("subgroup_size", self.subgroup_size, 1)

    @staticmethod
    def _require_grid(name: str, sizes: Sequence[int]) -> None:
        if not 1 <= len(sizes) <= 3:
            raise ValueError(f"{name} must have one to three dimensions, not {len(sizes)}")
        for size in sizes:
            _require_count(f"each size in {name}", size, 1)
