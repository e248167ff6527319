"""Vulkan through kp, from GLSL, HLSL or SPIR-V, timed by device timestamps."""

import re
import shutil
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import kp
import numpy as np
import vulkan as vk

from kernwatch.reports.models import BuildCost, Device
from kernwatch.workers.backends import host
from kernwatch.workers.backends.interface import Built, Bytes, Driver, Program, Region, Step, Unavailable
from kernwatch.workers.backends.spirv import Module
from kernwatch.workers.backends.vulkan_memory import Buffer, DeviceBuffers, TwinnedBuffers
from kernwatch.workers.channel import Failed
from kernwatch.workers.messages import Launch, LocalMemory, Pointer, Recipe, Scalar

_COMPILER = "glslangValidator"
_INCLUDES = "#extension GL_GOOGLE_include_directive : enable"  # shaders written for glslc take it for granted


@dataclass(frozen=True)
class _Physical:
    index: int
    tick_ns: float
    max_groups: list[int]
    max_buffer_bytes: int
    max_push_bytes: int


def _find() -> dict[Device, _Physical]:
    """kp tells neither the tick period nor which hardware a device is, so those come from the API itself."""
    application = vk.VkApplicationInfo(apiVersion=vk.VK_MAKE_VERSION(1, 1, 0))
    try:
        instance = vk.vkCreateInstance(vk.VkInstanceCreateInfo(pApplicationInfo=application), None)
        handles = vk.vkEnumeratePhysicalDevices(instance)
    except vk.VkError as error:
        raise Unavailable(f"no Vulkan driver works ({type(error).__name__})") from None
    if not shutil.which(_COMPILER):
        raise Unavailable(f"{_COMPILER} is not installed")
    found = {}
    for index, handle in enumerate(handles):
        driver = vk.VkPhysicalDeviceDriverProperties()
        identity = vk.VkPhysicalDeviceIDProperties(pNext=driver)
        chain = vk.VkPhysicalDeviceProperties2(pNext=identity)
        vk.lib.vkGetPhysicalDeviceProperties2(handle, vk.ffi.addressof(chain))
        properties, limits = chain.properties, chain.properties.limits
        on_cpu = properties.deviceType == vk.VK_PHYSICAL_DEVICE_TYPE_CPU
        device = Device(
            backend="vulkan",
            name=vk.ffi.string(properties.deviceName).decode(),
            hardware="cpu" if on_cpu else f"gpu-{bytes(identity.deviceUUID).hex()}",
            driver=b" ".join(map(vk.ffi.string, (driver.driverName, driver.driverInfo))).decode()[:150],
            compiler=host.tool_version(_COMPILER),
        )
        if limits.timestampComputeAndGraphics:
            sizes = list(limits.maxComputeWorkGroupCount), limits.maxStorageBufferRange, limits.maxPushConstantsSize
            found[device] = _Physical(index, limits.timestampPeriod, *sizes)
    if not found:
        raise Unavailable("the Vulkan drivers list no device with timestamps")
    return found


@cache
def _load(folder: Path) -> tuple[bytes, int, int, bool]:
    data = (folder / "module.spv").read_bytes()
    module = Module(data)
    return data, module.bindings(), module.last_push_constant_offset(), module.reads_lengths()


def _push_constants(launch: Launch) -> bytes:
    block = b""
    for arg in launch.args:
        if isinstance(arg, LocalMemory):
            raise Failed("unsupported", "Vulkan has no Local arguments: size the shared array with a constant")
        if isinstance(arg, Scalar):
            data = bytes.fromhex(arg.hex).ljust(4 * (arg.dtype == "bool"), b"\0")
            block += bytes(-len(block) % (4 if arg.dtype.startswith("void") else len(data))) + data
    return block + bytes(-len(block) % 4)


class VulkanProgram(Program):
    def __init__(self, driver: "VulkanDriver", steps: Sequence[Step], regions: Mapping[str, Region]) -> None:
        self._driver = driver
        self._algorithms = []
        for name, region in regions.items():
            if region.start:
                raise Failed("unsupported", f"kp cannot bind {name!r} at an offset; pass an index instead")
        for step in steps:
            code, bindings, last_offset, _ = _load(step.folder)
            tensors = [regions[arg.buffer].memory.tensor for arg in step.launch.args if isinstance(arg, Pointer)]
            pushed, groups, limits = _push_constants(step.launch), [*step.launch.groups, 1, 1][:3], driver.physical
            if len(tensors) < bindings:
                raise Failed("build_failed", f"the shader has {bindings} bindings, but args has {len(tensors)} buffers")
            if len(pushed) <= last_offset:
                raise Failed("build_failed", f"a push constant is at byte {last_offset}, past the scalars in args")
            if len(pushed) > limits.max_push_bytes:
                raise Failed("unsupported", f"{len(pushed)} bytes of push constants are over this device's limit")
            if any(count > most for count, most in zip(groups, limits.max_groups, strict=True)):
                raise Failed("unsupported", f"{groups} groups are over this device's limit of {limits.max_groups}")
            # kp gives push constants the type of the specialization array, so both go as raw bits.
            words = np.frombuffer(pushed, np.uint32).copy()
            self._algorithms.append(driver.manager.algorithm(tensors, code, groups, np.zeros(0, np.uint32), words))

    def run(self, count: int) -> float:
        ticks = 0
        # kp records no barrier between dispatches and never resets a query pool: one new sequence for each.
        for algorithm in self._algorithms * count:
            sequence = self._driver.manager.sequence(0, 1)
            start, end = sequence.record(kp.OpAlgoDispatch(algorithm)).eval().get_timestamps()
            sequence.destroy()
            ticks += end - start
        return ticks * self._driver.tick_ns

    def close(self) -> None:
        for algorithm in self._algorithms:
            algorithm.destroy()
        self._algorithms.clear()


class VulkanDriver(Driver):
    suffixes = (".comp", ".glsl", ".hlsl", ".spv")
    max_batch = 1
    sample_ns = 0
    takes_offsets = False
    compiles_at_launch = True

    def __init__(self, device: Device, scratch: Path, cache: Path) -> None:
        super().__init__(device, scratch, cache)
        self.physical = _find()[device]
        self.tick_ns = self.physical.tick_ns
        self.manager = kp.Manager(self.physical.index)
        self._buffers = TwinnedBuffers(self.manager)
        if device.hardware != "cpu":
            self._compile(
                Recipe(source=str(Path(__file__).with_name("transfer.comp")), entry="main"), scratch / "own.spv"
            )
            self._buffers = DeviceBuffers(self.manager, (scratch / "own.spv").read_bytes())

    @classmethod
    def devices(cls) -> list[Device]:
        found = _find()
        manager = kp.Manager(next(iter(found.values())).index)
        if manager.tensor_t(np.arange(4, dtype=np.uint32)).data().tolist() != [0, 1, 2, 3]:
            raise ModuleNotFoundError("kp was built with a pybind11 before 2.13, and gives wrong data under NumPy 2")
        return list(found)

    def toolchain(self, recipe: Recipe) -> str:
        on_path = recipe.compiler and "/" not in recipe.compiler
        return f"{super().toolchain(recipe)} {host.tool_version(recipe.compiler) if on_path else ''}"

    def build(self, recipe: Recipe, folder: Path) -> Built:
        output, elapsed = folder / "module.spv", 0
        if recipe.source.endswith(".spv"):
            shutil.copyfile(recipe.source, output)
        else:
            start = time.perf_counter_ns()
            self._compile(recipe, output)
            elapsed = time.perf_counter_ns() - start
        module = Module(output.read_bytes())
        module.choose_entry(recipe.entry)
        module.require_storage_buffers()
        if not all(key.isdigit() for key in recipe.constants):
            raise Failed("build_failed", "Vulkan's constants go by their constant_id, such as {0: np.int32(4)}")
        module.specialize(
            {
                int(key): np.frombuffer(bytes.fromhex(value.hex), value.dtype)[0]
                for key, value in recipe.constants.items()
            }
        )
        output.write_bytes(module.to_bytes())

        notes = []
        if features := module.optional_features():
            notes.append(f"uses {', '.join(features)}, which kp does not enable: the driver need not run it correctly")
        if module.reads_lengths():
            notes.append("reads its buffers' lengths, so they have no guard bytes")
        code = module.to_bytes(debug=False)
        return Built(code, BuildCost(time_ns=elapsed, code_bytes=len(code)), notes)

    @staticmethod
    def _compile(recipe: Recipe, output: Path) -> None:
        source, copy = host.read_source(recipe), output.with_name(Path(recipe.source).name)
        if "#include" in source and (version := re.search(r"(?m)^[ \t]*#[ \t]*version.*\n", source)):
            before, after = source[: version.end()], source[version.end() :]
            source = f"{before}{_INCLUDES}\n#line {len(before.splitlines()) + 1}\n{after}"
        copy.write_text(source)  # decoded, as glslang cannot read past a byte order mark
        argv = [recipe.compiler or _COMPILER, "-V", "--quiet", "-S", "comp", "-e", recipe.entry]
        if not any(flag.startswith("--target-env") for flag in recipe.flags):
            argv += ["--target-env", "vulkan1.1"]
        if recipe.source.endswith(".hlsl"):
            argv += ["-D"]
        try:
            host.run_tool([*argv, *host.preprocessor_flags(recipe), *recipe.flags, copy, "-o", output])
        except Failed as error:
            raise Failed(error.status, str(error).replace(str(copy), recipe.source)) from None

    def listing(self, folder: Path) -> str:
        if not shutil.which("spirv-dis"):
            return ""
        return host.run_tool(["spirv-dis", "--no-header", "--no-indent", folder / "module.spv"])

    def sees_lengths(self, step: Step) -> bool:
        return _load(step.folder)[3]

    def allocate(self, nbytes: int) -> Buffer:
        if nbytes > self.physical.max_buffer_bytes:
            raise Failed("unsupported", f"a buffer of {nbytes} bytes is over this device's limit")
        return self._buffers.allocate(nbytes)

    def write(self, memory: Buffer, data: Bytes) -> None:
        self._buffers.write(memory, data)

    def read(self, memory: Buffer) -> Bytes:
        return self._buffers.read(memory)

    def copy(self, target: Buffer, source: Buffer) -> None:
        self._buffers.copy(target, source)

    def equal(self, one: Buffer, other: Buffer) -> bool:
        return self._buffers.equal(one, other)

    def load(self, steps: Sequence[Step], copies: Sequence[Mapping[str, Region]]) -> Program:
        return VulkanProgram(self, steps, copies[0])
