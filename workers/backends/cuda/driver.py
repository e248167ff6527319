"""CUDA C++, PTX and cubins on NVIDIA GPUs, timed by events around launches that are queued in advance."""

import ctypes
import io
import json
import os
import re
import shutil
import time
import weakref
from collections.abc import Mapping, Sequence
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from cuda.bindings import driver as cu
from elftools.elf.elffile import ELFFile

from kernwatch.reports.models import BuildCost, Device, Status
from kernwatch.workers.backends import host, identity
from kernwatch.workers.backends.cuda import nvrtc
from kernwatch.workers.backends.interface import PAGE, Built, Bytes, Driver, Program, Region, Step, Unavailable
from kernwatch.workers.wire.channel import Failed
from kernwatch.workers.wire.messages import Launch, LocalMemory, Pointer, Recipe, Scalar

_FUNCTION = cu.CUfunction_attribute
_TOO_LARGE = (cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY, cu.CUresult.CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES)
_MAX_QUEUED = 512  # a full launch queue would block this thread, which alone can open the gate
_DIFFERS = """
extern "C" __global__ void differs(const uint4 *a, const uint4 *b, unsigned long long n, unsigned *flag) {
    for (unsigned long long i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        if ((a[i].x ^ b[i].x) | (a[i].y ^ b[i].y) | (a[i].z ^ b[i].z) | (a[i].w ^ b[i].w)) *flag = 1;
}
"""


def _call(function: Any, *args: Any, status: Status = "crashed") -> Any:
    result, *values = function(*args)
    if result:
        status = "unsupported" if result in _TOO_LARGE else status
        raise Failed(status, f"{result.name}: {cu.cuGetErrorString(result)[1].decode()}")
    return values[0] if len(values) == 1 else values


def _attribute(handle: Any, name: str) -> int:
    return int(_call(cu.cuDeviceGetAttribute, getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}"), handle))


def _architecture(handle: Any) -> str:
    return f"sm_{_attribute(handle, 'COMPUTE_CAPABILITY_MAJOR')}{_attribute(handle, 'COMPUTE_CAPABILITY_MINOR')}"


def _find() -> dict[Device, Any]:
    # Often left on from debugging. A launch would wait for its kernel, which waits behind the gate.
    os.environ.pop("CUDA_LAUNCH_BLOCKING", None)
    try:
        _call(cu.cuInit, 0)
    except (RuntimeError, Failed) as error:
        raise Unavailable(f"no NVIDIA driver works ({str(error).splitlines()[0][:200]})") from None
    version = _call(cu.cuDriverGetVersion)
    found, objection = {}, None
    for index in range(_call(cu.cuDeviceGetCount)):
        handle = _call(cu.cuDeviceGet, index)
        if objection := nvrtc.objection(version, _architecture(handle)):
            continue
        domain, bus, slot = (_attribute(handle, f"PCI_{part}_ID") for part in ("DOMAIN", "BUS", "DEVICE"))
        facts = identity.Facts(
            name=_call(cu.cuDeviceGetName, 128, handle).partition(b"\0")[0].decode(),
            driver="NVIDIA CUDA",
            vendor_id=identity.NVIDIA,
            address=identity.Address(domain, bus, slot, 0),
            uuid=bytes(_call(cu.cuDeviceGetUuid, handle).bytes),
        )
        device = Device(
            backend="cuda",
            name=facts.name,
            model=identity.model(facts),
            hardware=identity.hardware(facts),
            driver=f"CUDA {version // 1000}.{version % 1000 // 10}",
            compiler=nvrtc.version(),
        )
        found[device] = handle
    if not found:
        raise Unavailable(objection or "the NVIDIA driver lists no GPU")
    return found


class _Memory:
    def __init__(self, nbytes: int, alignment: int) -> None:
        pointer = _call(cu.cuMemAlloc, nbytes + alignment - 1)
        self.address, self.nbytes = -(-int(pointer) // alignment) * alignment, nbytes
        weakref.finalize(self, cu.cuMemFree, pointer)


class _Arguments:
    """The array of pointers to values that a launch takes."""

    def __init__(self, values: Sequence[bytes]) -> None:
        self.sizes = list(map(len, values))
        self._values = [ctypes.create_string_buffer(value) for value in values]
        self._pointers = (ctypes.c_void_p * (len(values) + 1))(*map(ctypes.addressof, self._values))
        self.address = ctypes.addressof(self._pointers)


def _arguments(launch: Launch, regions: Mapping[str, Region]) -> _Arguments:
    def address(name: str) -> bytes:
        return int(regions[name].memory.address + regions[name].start).to_bytes(8, "little")

    values = []
    for arg in launch.args:
        if isinstance(arg, Pointer):
            values.append(address(arg.buffer))
        elif isinstance(arg, Scalar):
            value = bytearray.fromhex(arg.hex)
            for offset, name in arg.pointers.items():
                value[int(offset) : int(offset) + 8] = address(name)
            values.append(bytes(value))
    return _Arguments(values)


def _parameter_sizes(function: Any) -> list[int]:
    sizes: list[int] = []
    while not (info := cu.cuFuncGetParamInfo(function, len(sizes)))[0]:
        sizes.append(info[2])
    return sizes


class CudaProgram(Program):
    def __init__(self, driver: "CudaDriver", steps: Sequence[Step], copies: Sequence[Mapping[str, Region]]) -> None:
        self._driver, self._launched = driver, False
        self._modules = {folder: _load_module(folder) for folder in dict.fromkeys(step.folder for step in steps)}
        self._allowances: dict[int, int] = {}
        self._launches = [self._bind(step, copies) for step in steps]

    def _bind(self, step: Step, copies: Sequence[Mapping[str, Region]]) -> tuple[tuple[Any, ...], list[_Arguments]]:
        launch, (module, names) = step.launch, self._modules[step.folder]
        function = _function(module, names[launch.recipe.entry])
        for name, value in launch.recipe.constants.items():
            data = np.frombuffer(bytes.fromhex(value.hex), np.uint8)
            address, size = _call(cu.cuModuleGetGlobal, module, names[name].encode(), status="build_failed")
            if data.size > size:
                raise Failed("build_failed", f"the constant {name} holds {size} bytes, not {data.size}")
            _call(cu.cuMemcpyHtoD, address, data.ctypes.data, data.size)
            _call(cu.cuCtxSynchronize)

        arguments = [_arguments(launch, regions) for regions in copies]
        if (wanted := _parameter_sizes(function)) != arguments[0].sizes:
            raise Failed("build_failed", f"its parameters have {wanted} bytes, but args has {arguments[0].sizes}")
        return self._shape(launch, function), arguments

    def _shape(self, launch: Launch, function: Any) -> tuple[Any, ...]:
        """The launch's arguments that come before the kernel's own."""
        driver, grid, block = self._driver, [*launch.groups, 1, 1][:3], [*(launch.recipe.group_size or ()), 1, 1][:3]
        for name, sizes, limits in ("groups", grid, driver.max_groups), ("group_size", block, driver.max_group_size):
            if any(size > limit for size, limit in zip(sizes, limits, strict=True)):
                raise Failed("unsupported", f"{name} of {sizes} is over this device's limit of {limits}")
        most = _call(cu.cuFuncGetAttribute, _FUNCTION.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function)
        if prod(block) > most:
            raise Failed("unsupported", f"a group of {prod(block)} is over this kernel's limit of {most} here")
        shared = sum(arg.nbytes for arg in launch.args if isinstance(arg, LocalMemory))
        # Launches of one function share its allowance, so a smaller one must not take it down again.
        if shared > self._allowances.get(int(function), 0):
            self._allowances[int(function)] = shared
            allowance = _FUNCTION.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            (refused,) = cu.cuFuncSetAttribute(function, allowance, shared)
            if refused:
                raise Failed("unsupported", f"{shared} bytes of shared memory are over this device's limit")
        return function, *grid, *block, shared, driver.stream

    def run(self, count: int) -> float:
        # The first launch may load code, which waits for the stream: behind the gate, that would never end.
        if not self._launched:
            self._launched = True
            return self._time(count, gated=False)
        return self._time(count, gated=count * len(self._launches) <= _MAX_QUEUED)

    def _time(self, count: int, gated: bool) -> float:
        """The stream waits at a gate until all is queued, so the time it takes to launch is not in the result."""
        driver = self._driver
        if gated:
            _call(cu.cuStreamWaitValue32, driver.stream, driver.gate_address, driver.gate.value + 1, 0)
        try:
            _call(cu.cuEventRecord, driver.start, driver.stream)
            for turn in range(count):
                for shape, arguments in self._launches:
                    _call(cu.cuLaunchKernel, *shape, arguments[turn % len(arguments)].address, 0)
            _call(cu.cuEventRecord, driver.end, driver.stream)
        finally:
            driver.gate.value += gated
        _call(cu.cuEventSynchronize, driver.end)
        return float(_call(cu.cuEventElapsedTime, driver.start, driver.end)) * 1e6

    def close(self) -> None:
        for module, _ in self._modules.values():
            _call(cu.cuModuleUnload, module)


def _load_module(folder: Path) -> tuple[Any, dict[str, str]]:
    image = np.fromfile(folder / "module.cubin", np.uint8)
    module = _call(cu.cuModuleLoadData, image.ctypes.data, status="unsupported")
    return module, json.loads((folder / "names.json").read_text())


def _function(module: Any, name: str) -> Any:
    missing, function = cu.cuModuleGetFunction(module, name.encode())
    if missing:
        raise Failed("build_failed", f"it has no kernel {name!r} ({missing.name}); name one with entry=")
    return function


def _link_ptx(ptx: bytes) -> bytes:
    log = bytearray(4096)
    option = cu.CUjit_option
    options = [option.CU_JIT_ERROR_LOG_BUFFER, option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
    state = _call(cu.cuLinkCreate, 2, options, [log, len(log)])
    try:
        kind = cu.CUjitInputType.CU_JIT_INPUT_PTX
        _call(cu.cuLinkAddData, state, kind, ptx + b"\0", len(ptx) + 1, b"kernel.ptx", 0, [], [])
        return ctypes.string_at(*_call(cu.cuLinkComplete, state))
    except Failed as error:
        raise Failed("build_failed", log.decode(errors="replace").strip("\0") or str(error)) from None
    finally:
        cu.cuLinkDestroy(state)


class CudaDriver(Driver):
    suffixes = (".cu", ".ptx", ".cubin")
    max_batch = 64  # launches in one stream do not overlap
    sample_ns = 200_000

    def __init__(self, device: Device, scratch: Path, cache: Path) -> None:
        super().__init__(device, scratch, cache)
        handle = _find()[device]
        _call(cu.cuCtxSetCurrent, _call(cu.cuDevicePrimaryCtxRetain, handle))
        self._architecture = _architecture(handle)
        self.max_groups = [_attribute(handle, f"MAX_GRID_DIM_{axis}") for axis in "XYZ"]
        self.max_group_size = [_attribute(handle, f"MAX_BLOCK_DIM_{axis}") for axis in "XYZ"]
        self.tick_ns = 500  # what NVIDIA documents for events; recent GPUs are finer
        self.stream = _call(cu.cuStreamCreate, 0)
        self.start, self.end = _call(cu.cuEventCreate, 0), _call(cu.cuEventCreate, 0)

        shared = _call(cu.cuMemHostAlloc, 8, cu.CU_MEMHOSTALLOC_DEVICEMAP)
        self.gate, self._differed = ctypes.c_uint32.from_address(shared), ctypes.c_uint32.from_address(shared + 4)
        self.gate.value = 0
        self.gate_address = int(_call(cu.cuMemHostGetDevicePointer, shared, 0))
        own = nvrtc.compile_cuda(Recipe(source="differs.cu", entry="differs"), self._architecture, _DIFFERS)
        self._differs = _function(_call(cu.cuModuleLoadData, own.cubin), "differs")

    @classmethod
    def devices(cls) -> list[Device]:
        return list(_find())

    def build(self, recipe: Recipe, folder: Path) -> Built:
        start, source = time.perf_counter_ns(), Path(recipe.source)
        names = {name: name for name in (recipe.entry, *recipe.constants)}
        if source.suffix == ".cu":
            compiled = nvrtc.compile_cuda(recipe, self._architecture)
        elif source.suffix == ".ptx":
            ptx = host.read_source(recipe).strip("\0")
            compiled = nvrtc.Compiled(_link_ptx(ptx.encode()), ptx, names, None)
        else:
            compiled = nvrtc.Compiled(source.read_bytes(), "", names, None)
        elapsed = 0 if source.suffix == ".cubin" else time.perf_counter_ns() - start
        if not compiled.cubin.startswith(b"\x7fELF"):
            raise Failed("build_failed", f"{source} gives no cubin; an -arch flag must name a real one, as sm_90 does")
        (folder / "module.cubin").write_bytes(compiled.cubin)
        (folder / "module.ptx").write_text(compiled.ptx)
        (folder / "names.json").write_text(json.dumps(compiled.names))

        module, _ = _load_module(folder)
        function = _function(module, compiled.names[recipe.entry])
        sections = [part for part in ELFFile(io.BytesIO(compiled.cubin)).iter_sections() if part["sh_flags"] & 2]
        cost = BuildCost(
            time_ns=elapsed,
            code_bytes=sum(
                part["sh_size"] for part in sections if part.name == f".text.{compiled.names[recipe.entry]}"
            ),
            registers=_call(cu.cuFuncGetAttribute, _FUNCTION.CU_FUNC_ATTRIBUTE_NUM_REGS, function),
            shared_bytes=_call(cu.cuFuncGetAttribute, _FUNCTION.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function),
            spill_bytes=compiled.spill_bytes,
        )
        _call(cu.cuModuleUnload, module)
        loaded = b"".join(part.name.encode() + part.data() for part in sections)
        return Built(loaded + f"{cost.registers} {cost.shared_bytes}".encode(), cost)

    @staticmethod
    def listing(folder: Path) -> str:
        if shutil.which("nvdisasm"):
            text = host.run_tool(["nvdisasm", "--print-code", folder / "module.cubin"])
            return re.sub(r"(?m)^\s*/\*[0-9a-f]+\*/\s*", "  ", text)
        return (folder / "module.ptx").read_text()

    def allocate(self, nbytes: int) -> _Memory:
        return _Memory(nbytes, 1 if self.checked else PAGE)

    def write(self, memory: _Memory, data: Bytes) -> None:
        _call(cu.cuMemcpyHtoD, memory.address, data.ctypes.data, data.size)

    def read(self, memory: _Memory) -> Bytes:
        data = np.empty(memory.nbytes, np.uint8)
        _call(cu.cuMemcpyDtoH, data.ctypes.data, memory.address, data.size)
        return data

    def copy(self, target: _Memory, source: _Memory) -> None:
        _call(cu.cuMemcpyDtoDAsync, target.address, source.address, source.nbytes, self.stream)

    def equal(self, one: _Memory, other: _Memory) -> bool:
        words = one.address, other.address, one.nbytes // 16, self.gate_address + 4
        arguments = _Arguments([word.to_bytes(8, "little") for word in words])
        self._differed.value = 0
        _call(cu.cuLaunchKernel, self._differs, 1024, 1, 1, 256, 1, 1, 0, self.stream, arguments.address, 0)
        _call(cu.cuStreamSynchronize, self.stream)
        return not self._differed.value

    def load(self, steps: Sequence[Step], copies: Sequence[Mapping[str, Region]]) -> Program:
        return CudaProgram(self, steps, copies)
