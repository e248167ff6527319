"""C, C++, assembly and LLVM IR on the host's processor, as shared objects timed by a loop in C."""

import ctypes
import hashlib
import mmap
import os
import platform
import random
import shutil
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from kernwatch.reports.models import BuildCost, Device
from kernwatch.workers.backends import elf, host, identity
from kernwatch.workers.backends.interface import PAGE, Built, Bytes, Driver, Program, Region, Step, Unavailable
from kernwatch.workers.wire.channel import Failed
from kernwatch.workers.wire.messages import Argument, Launch, Pointer, Recipe, Scalar

_CXX = (".cc", ".cpp", ".cxx")
_LLVM = (".ll", ".bc")
_DEFAULT_FLAGS = ("-O2", "-march=native")
_TYPES = {"bool": "_Bool", "float16": "_Float16", "float32": "float", "float64": "double"}
_TYPES |= {f"{sign}int{bits}": f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)}
_FENV_BYTES = 256  # more than any platform's fenv_t
_GARBAGE = 0xFF
_libm = ctypes.CDLL("libm.so.6")


def _default_compiler() -> str:
    for name in (os.environ.get("CC"), "gcc", "clang", "cc"):
        if name and shutil.which(name):
            return name
    raise Unavailable("no C compiler is on PATH")


def compiler_of(recipe: Recipe) -> str:
    name = recipe.compiler or ("clang" if recipe.source.endswith(_LLVM) else _default_compiler())
    if "/" not in name and not shutil.which(name):
        raise Failed("unsupported", f"the compiler {name} is not installed on this host")
    return name


def _type(arg: Argument) -> str:
    if isinstance(arg, Pointer):
        return "void *"
    if isinstance(arg, Scalar) and arg.dtype in _TYPES:
        return _TYPES[arg.dtype]
    raise Failed("unsupported", "the c backend passes buffers and plain numbers; put anything else in a Buffer")


def _word(arg: Argument, regions: Mapping[str, Region]) -> int:
    if isinstance(arg, Pointer):
        region = regions[arg.buffer]
        return int(region.memory.ctypes.data) + region.start
    assert isinstance(arg, Scalar)
    return int.from_bytes(bytes.fromhex(arg.hex), "little")


def _code(step: Step, shared: bool) -> Path | str:
    """Launches that have the same key share one load, and so their static data."""
    return _bundle(step.folder).digest if shared else step.folder


class CProgram(Program):
    def __init__(self, driver: "CDriver", steps: Sequence[Step], copies: Sequence[Mapping[str, Region]]) -> None:
        self._libraries: dict[Path | str, ctypes.CDLL] = {}
        self._calls: list[tuple[Any, ...]] = []
        self._set_ups: list[tuple[Any, ...]] = []
        self._copies, self._root = len(copies), steps[0].root
        os.chdir(self._root)
        self._due = any(step.launch.setup for step in steps)
        codes = [_code(step, self._due) for step in steps]
        # What a set-up call fills must outlast the other side's launches, and the poison between samples.
        self._filled = {
            name: Region(driver.allocate(nbytes + (0 if driver.checked else PAGE)), 0, nbytes)
            for name in {name for step in steps for name in step.launch.fills}
            for nbytes in [copies[0][name].nbytes]
        }
        copies = [{**regions, **self._filled} for regions in copies]
        # The loader would put the code where it was last time, and branch predictors care where it is.
        self._spacers = [mmap.mmap(-1, random.randint(1, 16) * mmap.PAGESIZE) for _ in range(random.randint(1, 12))]
        # A library built with -ffast-math sets flush-to-zero for the whole thread as it loads.
        ours, self._mode = (ctypes.create_string_buffer(_FENV_BYTES) for _ in range(2))
        _libm.fegetenv(ours)
        try:
            for code, step in zip(codes, steps, strict=True):
                if code not in self._libraries:
                    self._libraries[code] = elf.load(_bundle(step.folder), step.folder, driver.scratch, driver.checked)
            _libm.fegetenv(self._mode)
        finally:
            _libm.fesetenv(ours)
        for code, step in zip(codes, steps, strict=True):
            entry = step.launch.recipe.entry
            try:
                kernel = self._libraries[code][entry]
            except AttributeError:
                hint = 'name it with entry=, and in C++ declare it extern "C"'
                raise Failed("build_failed", f"it exports no function {entry!r}: {hint}") from None
            timer = driver.timer(step.launch)
            table = np.array([[_word(arg, regions) for arg in step.launch.args] for regions in copies], np.uint64)
            call = timer, ctypes.cast(kernel, ctypes.c_void_p), table, table.ctypes.data, table.shape[1]
            (self._set_ups if step.launch.setup else self._calls).append(call)

    def set_up(self) -> None:
        os.chdir(self._root)
        self._due = False
        for region in self._filled.values():
            region.memory[:] = _GARBAGE
        for timer, kernel, _, address, width in self._set_ups:
            timer(kernel, self._mode, address, width, 1, 1)
        self._require_guards()

    def _require_guards(self) -> None:
        for name, region in self._filled.items():
            if (past := np.flatnonzero(region.memory[region.nbytes :] != _GARBAGE)).size:
                place = f"at byte {region.nbytes + past[0]} of {region.nbytes}"
                raise Failed("wrong", f"it wrote past the end of {name}, {place}")

    def run(self, count: int) -> float:
        os.chdir(self._root)
        if not self._due:
            return self._time(count)
        self.set_up()
        elapsed = self._time(count)
        self._require_guards()
        return elapsed

    def _time(self, count: int) -> float:
        if len(self._calls) == 1:
            timer, kernel, _, address, width = self._calls[0]
            return float(timer(kernel, self._mode, address, width, self._copies, count))
        return float(
            sum(
                timer(kernel, self._mode, address + 8 * width * (index % self._copies), width, 1, 1)
                for index in range(count)
                for timer, kernel, _, address, width in self._calls
            )
        )

    def close(self) -> None:
        for library in self._libraries.values():
            elf.unload(library)


def _bundle(folder: Path) -> elf.Bundle:
    return elf.Bundle.model_validate_json((folder / "bundle.json").read_bytes())


class CDriver(Driver):
    suffixes = (".c", *_CXX, ".s", ".S", *_LLVM, ".o", ".so")
    max_batch = 100_000
    sample_ns = 20_000
    runs_on_host_threads = False

    def __init__(self, device: Device, scratch: Path, cache: Path) -> None:
        super().__init__(device, scratch, cache)
        self._timers: dict[tuple[str, ...], Any] = {}
        # The clock claims 1 ns, but two readings are never closer than it takes to make one.
        self.tick_ns = max(10.0, time.clock_getres(time.CLOCK_MONOTONIC) * 1e9)

    @classmethod
    def devices(cls) -> list[Device]:
        return [identity.processor_device("c", " ".join(platform.libc_ver()), host.tool_version(_default_compiler()))]

    def build(self, recipe: Recipe, folder: Path) -> Built:
        path, elapsed = Path(recipe.source).absolute(), 0
        libraries = [Path(name).absolute() for name in recipe.link if ".so" in Path(name).suffixes]
        if path.suffix != ".so":
            path = folder / "linked"
            argv = [compiler_of(recipe), "-shared", "-fPIC", "-fno-semantic-interposition", *_DEFAULT_FLAGS]
            argv += [*host.preprocessor_flags(recipe), recipe.source]
            argv += [name for name in recipe.link if Path(name).absolute() not in libraries]
            argv += [word for library in libraries for word in (str(library), f"-Wl,-rpath,{library.parent}")]
            argv += [*recipe.flags, "-lm", "-o", str(path)]
            argv += ["-lstdc++"] * any(name.endswith(_CXX) for name in (recipe.source, *recipe.link))
            start = time.perf_counter_ns()
            host.run_tool(argv)
            elapsed = time.perf_counter_ns() - start
        bundle = elf.bundle(path, [library.parent for library in libraries], folder)
        (folder / "linked").unlink(missing_ok=True)
        (folder / "bundle.json").write_text(bundle.model_dump_json())
        cost = BuildCost(time_ns=elapsed, code_bytes=bundle.code_bytes)
        return Built(bundle.digest.encode(), cost, opens_files=bundle.opens_files)

    @staticmethod
    def listing(folder: Path) -> str:
        return "\n".join(elf.disassemble(folder / library.file) for library in _bundle(folder).libraries)

    def timer(self, launch: Launch) -> Any:
        """The timing loop for this launch's signature. Both sides go through one and the same."""
        types = tuple(map(_type, launch.args))
        if types not in self._timers:
            source = Path(__file__).with_name("timer.c")
            arguments = ",".join(f"ARG({name},{index})" for index, name in enumerate(types))
            defines = [f"-DPARAMETERS={','.join(types) or 'void'}", f"-DARGUMENTS={arguments}"]
            key = hashlib.sha256(source.read_bytes() + f"{defines} {self.device.driver}".encode()).hexdigest()
            path = self._kept_timer(f"{platform.machine()}-{key[:24]}", [*defines, str(source)])
            function = self._timers[types] = ctypes.CDLL(str(path)).run
            function.argtypes = (ctypes.c_void_p,) * 3 + (ctypes.c_int64,) * 3
            function.restype = ctypes.c_int64
        return self._timers[types]

    def _kept_timer(self, key: str, arguments: Sequence[str]) -> Path:
        """Named after its digest, so that a damaged one is never loaded."""
        kept, path = self.cache / "timers", self.scratch / f"timer-{key}.so"
        with suppress(OSError):
            for found in kept.glob(f"{key}-*"):
                if found.name.endswith(hashlib.sha256(code := found.read_bytes()).hexdigest()):
                    path.unlink(missing_ok=True)
                    path.write_bytes(code)
                    return path
        host.run_tool([_default_compiler(), "-shared", "-fPIC", "-O2", *arguments, "-lm", "-o", path])
        with suppress(OSError):
            kept.mkdir(exist_ok=True)
            shutil.copyfile(path, kept / f"{key}-{hashlib.sha256(path.read_bytes()).hexdigest()}")
        return path

    def allocate(self, nbytes: int) -> Bytes:
        if not self.checked:
            return host.fenced_pages(nbytes)
        start = ctypes.c_void_p()  # ASan knows only the memory that came from its own allocator
        if host.libc.posix_memalign(ctypes.byref(start), ctypes.c_size_t(PAGE), ctypes.c_size_t(nbytes)):
            raise MemoryError
        return np.ctypeslib.as_array(ctypes.cast(start, ctypes.POINTER(ctypes.c_uint8)), (nbytes,))

    def write(self, memory: Bytes, data: Bytes) -> None:
        memory[:] = data

    def read(self, memory: Bytes) -> Bytes:
        return memory

    def copy(self, target: Bytes, source: Bytes) -> None:
        target[:] = source

    def equal(self, one: Bytes, other: Bytes) -> bool:
        return host.same_bytes(one, other)

    def load(self, steps: Sequence[Step], copies: Sequence[Mapping[str, Region]]) -> Program:
        return CProgram(self, steps, copies)
