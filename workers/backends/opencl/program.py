"""A variant's kernels, bound to their arguments and timed by profiling events."""

import linecache
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from math import prod
from typing import TYPE_CHECKING, Any

import pyopencl as cl

from kernwatch.workers.backends.interface import Program, Region, Step
from kernwatch.workers.backends.opencl import images, parameters
from kernwatch.workers.wire.channel import Failed
from kernwatch.workers.wire.messages import Argument, ImageView, LocalMemory, Pointer, Sampling, Scalar

if TYPE_CHECKING:
    from kernwatch.workers.backends.opencl.driver import OpenCLDriver

_REFUSALS = {
    cl.status_code.INVALID_WORK_GROUP_SIZE: "this device cannot run this kernel in groups of this size",
    cl.status_code.INVALID_WORK_ITEM_SIZE: "one side of its group is over this device's limit",
    cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE: "its buffers do not fit in this device's memory",
}


@contextmanager
def within_limits() -> Iterator[None]:
    """Limits show only on use: a kernel's own can lie on either side of the device's, and memory is taken lazily."""
    try:
        yield
    except cl.Error as error:
        if error.code in _REFUSALS:
            raise Failed("unsupported", _REFUSALS[error.code]) from None
        raise


class OpenCLProgram(Program):
    def __init__(self, driver: "OpenCLDriver", steps: Sequence[Step], copies: Sequence[Mapping[str, Region]]) -> None:
        self._driver, self._queue = driver, driver.queue
        self._programs = {folder: driver.from_binary(folder) for folder in dict.fromkeys(step.folder for step in steps)}
        self._copies = [{name: self._views(name, region) for name, region in copy.items()} for copy in copies]
        self._values: list[Any] = []  # a kernel does not keep its arguments alive
        self._launches = list(map(self._bind, steps))

    def _views(self, name: str, region: Region) -> dict[type, Any]:
        """What each kind of argument gets of the region."""
        if isinstance(region.memory, images.OwnImage):
            return {ImageView: region.memory.image}
        if not region.texels:
            return {Pointer: self._driver.sub_buffer(name, region)}
        if region.start:  # drivers refuse an image over part of a buffer
            raise Failed("unsupported", f"in OpenCL, the image over {name!r} can have no offset")
        return {Pointer: region.memory, ImageView: images.make_image(self._queue.context, region.texels, region.memory)}

    def _bind(self, step: Step) -> tuple[Any, tuple[int, ...], tuple[int, ...] | None, list[tuple[int, Any]]]:
        launch, declared = step.launch, parameters.parameters_in(step.folder)
        kernel = kernel_of(self._programs[step.folder], launch.recipe.entry)
        parameters.require_fitting(declared, kernel.num_args, launch.args)
        for index, arg in enumerate(launch.args):
            self._values.append(self._value(arg))
            try:
                kernel.set_arg(index, self._values[-1])
            except cl.Error as error:
                reason = f"args[{index}] does not fit the kernel's parameter: {error}"
                raise parameters.misfit(reason, declared, launch.args) from None
        self._driver.require_fit(kernel)
        stored = [(index, arg) for index, arg in enumerate(launch.args) if isinstance(arg, Pointer | ImageView)]
        sizes = list(zip_longest(launch.groups, launch.recipe.group_size or (), fillvalue=1))
        local = tuple(size for _, size in sizes) if launch.recipe.group_size else None
        return kernel, tuple(map(prod, sizes)), local, stored if len(self._copies) > 1 else []

    def _value(self, arg: Argument) -> Any:
        match arg:
            case Pointer() | ImageView():
                return self._copies[0][arg.buffer][type(arg)]
            case LocalMemory():
                return cl.LocalMemory(arg.nbytes)
            case Sampling():
                return images.make_sampler(self._queue.context, arg)
            case Scalar():
                return parameters.value_bytes(arg)
        flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
        return cl.Buffer(self._queue.context, flags, hostbuf=bytes.fromhex(arg.hex))

    @within_limits()
    def run(self, count: int) -> float:
        events = []
        for turn in range(count):
            for kernel, grid, local, stored in self._launches:
                for index, arg in stored:
                    kernel.set_arg(index, self._copies[turn % len(self._copies)][arg.buffer][type(arg)])
                events.append(cl.enqueue_nd_range_kernel(self._queue, kernel, grid, local))
        cl.wait_for_events(events)
        return float(sum(event.profile.end - event.profile.start for event in events))

    def close(self) -> None:
        self._launches.clear()
        self._values.clear()
        self._copies.clear()
        self._programs.clear()
        linecache.clearcache()  # pyopencl files generated code there for each load, and searches it all at the next


def kernel_of(program: Any, entry: str) -> Any:
    names = program.kernel_names.split(";")
    if entry not in names:
        raise Failed("build_failed", f"it has no kernel {entry!r}; name one with entry=: {', '.join(names)}")
    return cl.Kernel(program, entry)
