"""OpenCL through pyopencl, timed by profiling events."""

import re
import time
import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import pyopencl as cl

from kernwatch.reports.models import BuildCost, Device
from kernwatch.workers.backends import elf, host
from kernwatch.workers.backends.interface import Built, Bytes, Driver, Program, Region, Step
from kernwatch.workers.backends.opencl import images, local_memory, parameters, pocl
from kernwatch.workers.backends.opencl.devices import find
from kernwatch.workers.backends.opencl.program import OpenCLProgram, kernel_of, within_limits
from kernwatch.workers.wire.channel import Failed
from kernwatch.workers.wire.messages import ImageView, Recipe, Texels

_KEPT_PLAIN = 8
_DIFFERS = """
kernel void differs(global const int4 *a, global const int4 *b, global int *flag) {
    if (any(a[get_global_id(0)] != b[get_global_id(0)])) *flag = 1;
}
"""

warnings.simplefilter("ignore", cl.CompilerWarning)


class OpenCLDriver(Driver):
    suffixes = (".cl",)
    max_batch = 16  # the queue is in order, so launches do not overlap
    sample_ns = 100_000
    compiles_at_launch = True

    def __init__(self, device: Device, scratch: Path, cache: Path) -> None:
        super().__init__(device, scratch, cache)
        self._device = find()[device]
        self._context = cl.Context([self._device])
        self.queue = cl.CommandQueue(self._context, properties=cl.command_queue_properties.PROFILING_ENABLE)
        self.tick_ns = float(self._device.profiling_timer_resolution)
        self._pocl_loads = pocl.Loads()
        self._plain: dict[int, Any] = {}
        self._nvidia = "cl_nv_compiler_options" in self._device.extensions

    @classmethod
    def devices(cls) -> list[Device]:
        return list(find())

    def build(self, recipe: Recipe, folder: Path) -> Built:
        # Drivers split their options at spaces, each in its own way, so defines go into the text.
        defines = "".join(f"#define {name} {value}\n" for name, value in recipe.defines.items())
        defines += f"#define KERNWATCH_{uuid4().hex}\n"  # NVIDIA's cache goes by this text, not by what it includes
        source = f'{defines}#line 1 "{recipe.source}"\n{host.read_source(recipe)}'
        options = [*self._include_options(recipe), *recipe.flags, parameters.OPTION, *["-cl-nv-verbose"] * self._nvidia]
        program = cl.Program(self._context, source)
        start = time.perf_counter_ns()
        try:
            program.build(options, cache_dir=False)
        except cl.Error as error:
            log = re.sub(r"(?s)^.*?Build on <[^\n]*>:\n|\n\(options: .*", "", str(error))
            raise Failed("build_failed", re.sub(r"/\S*/pocl/\S*\.cl(?=:)", recipe.source, log).strip()) from None
        elapsed = time.perf_counter_ns() - start

        kernel = kernel_of(program, recipe.entry)
        parameters.keep_parameters(kernel, folder)
        shared = kernel.get_work_group_info(cl.kernel_work_group_info.LOCAL_MEM_SIZE, self._device)
        log = program.get_build_info(self._device, cl.program_build_info.LOG)
        used = re.search(rf"(?s)properties for {recipe.entry}\n.*?(\d+) bytes spill stores.*?Used (\d+) registers", log)
        binary = program.binaries[0]
        (folder / "binary").write_bytes(binary)
        code = parameters.without_description(binary) if self._nvidia else binary
        cost = BuildCost(
            time_ns=elapsed,
            code_bytes=len(code),
            shared_bytes=shared,
            spill_bytes=int(used[1]) if used else None,
            registers=int(used[2]) if used else None,
        )
        return Built(code, cost, local_memory.build_guarded(kernel, source, options, folder))

    def check_local_memory(self, steps: Sequence[Step], regions: Mapping[str, Region]) -> None:
        local_memory.require_within_bounds(self, steps, regions)

    def _include_options(self, recipe: Recipe) -> list[str]:
        """Through links with plain names, as a folder with a space in it cannot be passed."""
        options = []
        for index, folder in enumerate([Path(recipe.source).parent, *map(Path, recipe.include)]):
            if " " in str(folder):
                link = self.scratch / f"include-{index}"
                link.unlink(missing_ok=True)
                link.symlink_to(folder.absolute())
                folder = link
            options += ["-I", str(folder)]
        return options

    def warm_up_compiler(self) -> None:
        _ = cl.Program(self._context, "kernel void k(global int *x) { *x = 0; }").build(cache_dir=False).binaries

    def finish_build(self, step: Step, cost: BuildCost) -> Built | None:
        kept = pocl.keep_machine_code((step.folder / "binary").read_bytes(), step.launch.recipe, step.folder)
        if kept is None:
            return None
        essence = elf.essence(kept)
        return Built(essence.digest, cost.model_copy(update={"code_bytes": essence.code_bytes}))

    @staticmethod
    def listing(folder: Path) -> str:
        if (binary := (folder / "binary").read_bytes()).startswith(b"//"):  # NVIDIA's PTX
            return parameters.without_description(binary).decode(errors="replace").strip("\0")
        return "\n".join(map(elf.disassemble, pocl.machine_code(folder)))

    def from_binary(self, folder: Path) -> Any:
        binary = self._pocl_loads.renamed((folder / "binary").read_bytes(), folder)
        return cl.Program(self._context, [self._device], [binary]).build()

    def require_fit(self, kernel: Any) -> None:
        used = kernel.get_work_group_info(cl.kernel_work_group_info.LOCAL_MEM_SIZE, self._device)
        if used > self._device.local_mem_size:
            raise Failed("unsupported", f"it needs {used} bytes of local memory, of {self._device.local_mem_size}")

    def sub_buffer(self, name: str, region: Region) -> Any:
        alignment = self._device.mem_base_addr_align // 8
        if region.start % alignment:
            fix = "pass an index to the kernel instead"
            raise Failed("unsupported", f"the offset of {name!r} must be a multiple of {alignment} here; {fix}")
        return region.memory.get_sub_region(region.start, region.nbytes)

    def allocate(self, nbytes: int) -> Any:
        flags = cl.mem_flags
        if nbytes > self._device.max_mem_alloc_size:
            raise Failed("unsupported", f"a buffer of {nbytes} bytes is over this device's limit")
        if self.device.kind == "cpu":
            return cl.Buffer(self._context, flags.READ_WRITE | flags.USE_HOST_PTR, hostbuf=host.fenced_pages(nbytes))
        return cl.Buffer(self._context, flags.READ_WRITE, nbytes)

    def as_used(self, key: str, texels: Texels, steps: Sequence[Step]) -> Texels:
        for step in steps:
            args = step.launch.args
            if (declared := parameters.parameters_in(step.folder)) is None:
                return texels.model_copy(update={"storage": True})
            parameters.require_fitting(declared, len(declared), args)
            for parameter, arg in zip(declared, args, strict=True):
                if isinstance(arg, ImageView) and arg.buffer == key:
                    texels = images.as_declared(arg.name, texels, parameter)
        return texels

    @within_limits()
    def allocate_image(self, texels: Texels) -> images.OwnImage:
        return images.OwnImage(self._context, texels)

    def _as_buffer(self, memory: Any) -> Any:
        """An image's bytes, until the next call for one of its size."""
        if not isinstance(memory, images.OwnImage):
            return memory
        if memory.size not in self._plain:
            self._plain = dict([*self._plain.items()][-_KEPT_PLAIN:]) | {memory.size: self.allocate(memory.size)}
        cl.enqueue_copy(self.queue, self._plain[memory.size], memory.image, offset=0, **memory.whole)
        return self._plain[memory.size]

    @within_limits()
    def write(self, memory: Any, data: Bytes) -> None:
        if isinstance(memory, images.OwnImage):
            cl.enqueue_copy(self.queue, memory.image, data, **memory.whole)
        else:
            cl.enqueue_copy(self.queue, memory, data)

    def read(self, memory: Any) -> Bytes:
        data = np.empty(memory.size, np.uint8)
        cl.enqueue_copy(self.queue, data, self._as_buffer(memory))
        return data

    @within_limits()
    def copy(self, target: Any, source: Any) -> None:
        if isinstance(target, images.OwnImage):
            cl.enqueue_copy(self.queue, target.image, self._as_buffer(source), offset=0, **target.whole).wait()
        else:
            cl.enqueue_copy(self.queue, target, self._as_buffer(source)).wait()

    def equal(self, one: Any, other: Any) -> bool:
        if one.size % 16 or isinstance(other, images.OwnImage):
            return host.same_bytes(self.read(one), self.read(other))
        one = self._as_buffer(one)
        if self.device.kind == "cpu":
            first, second = (
                cl.enqueue_map_buffer(self.queue, memory, cl.map_flags.READ, 0, memory.size, np.uint8)[0]
                for memory in (one, other)
            )
            with first.base, second.base:
                return host.same_bytes(first, second)
        kernel, flag = self._differs
        self.write(flag, np.zeros(4, np.uint8))
        for index, memory in enumerate((one, other, flag)):
            kernel.set_arg(index, memory)
        cl.enqueue_nd_range_kernel(self.queue, kernel, (one.size // 16,), None)
        return not self.read(flag).any()

    @cached_property
    def _differs(self) -> tuple[Any, Any]:
        return cl.Kernel(cl.Program(self._context, _DIFFERS).build(cache_dir=False), "differs"), self.allocate(4)

    def load(self, steps: Sequence[Step], copies: Sequence[Mapping[str, Region]]) -> Program:
        return OpenCLProgram(self, steps, copies)
