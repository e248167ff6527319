"""An open device: its queue, its memory, and commands that wait to be submitted."""

import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import vulkan as vk

from kernwatch.workers.backends.vulkan.devices import Physical
from kernwatch.workers.backends.vulkan.features import Features
from kernwatch.workers.wire.channel import Failed

ffi, lib = vk.ffi, vk.lib

_FOREVER = (1 << 64) - 1
_POLL_S = 0.002  # waking from a wait takes 40 to 200 µs, which is as long as a sample
_OUT_OF_MEMORY = vk.VkErrorOutOfDeviceMemory, vk.VkErrorOutOfHostMemory, vk.VkErrorTooManyObjects
_STAGES = vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | vk.VK_PIPELINE_STAGE_TRANSFER_BIT
_WRITES = vk.VK_ACCESS_SHADER_WRITE_BIT | vk.VK_ACCESS_TRANSFER_WRITE_BIT
ACCESSES = _WRITES | vk.VK_ACCESS_SHADER_READ_BIT | vk.VK_ACCESS_TRANSFER_READ_BIT


@contextmanager
def reported() -> Iterator[None]:
    """Turns a Vulkan error into `Failed`, with the status to report for the kernel."""
    try:
        yield
    except _OUT_OF_MEMORY:
        raise Failed("unsupported", "its buffers and images do not fit in this device's memory") from None
    except vk.VkErrorDeviceLost:
        raise Failed("crashed", "the device was lost, which a fault or a very long dispatch does") from None


def _check(result: int) -> None:
    if result:
        raise vk.exception_codes[result]


class Owner:
    """Vulkan objects that are destroyed together, the newest first: on `close`, or when this is dropped."""

    def __init__(self, context: "Context") -> None:
        self.context = context
        self._owned: list[tuple[Any, Any]] = []
        self.close = weakref.finalize(self, self._destroy, context.device, self._owned)
        self.close.atexit = False

    def create(self, kind: str, **info: Any) -> Any:
        """`create("Buffer", size=…)` calls `vkCreateBuffer` with that `VkBufferCreateInfo`."""
        handle = getattr(vk, f"vkCreate{kind}")(self.context.device, getattr(vk, f"Vk{kind}CreateInfo")(**info), None)
        return self.own(handle, getattr(lib, f"vkDestroy{kind}"))

    def own(self, handle: Any, destroy: Any) -> Any:
        self._owned.append((handle, destroy))
        return handle

    @staticmethod
    def _destroy(device: Any, owned: list[tuple[Any, Any]]) -> None:
        for handle, destroy in reversed(owned):
            destroy(device, handle, ffi.NULL)


class Context:
    def __init__(self, physical: Physical) -> None:
        self.physical = physical
        self.features = Features(physical.handle, physical.minor, physical.extensions, physical.subgroup_operations)
        queue = vk.VkDeviceQueueCreateInfo(queueFamilyIndex=physical.family, queueCount=1, pQueuePriorities=[1.0])
        info = vk.VkDeviceCreateInfo(
            pNext=self.features.chain, pQueueCreateInfos=[queue], ppEnabledExtensionNames=self.features.extensions
        )
        self.device = vk.vkCreateDevice(physical.handle, info, None)
        self.memory = vk.vkGetPhysicalDeviceMemoryProperties(physical.handle)
        self._queue = vk.vkGetDeviceQueue(self.device, physical.family, 0)

        self.owner = Owner(self)
        flags = vk.VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT
        self._pool = self.owner.create("CommandPool", flags=flags, queueFamilyIndex=physical.family)
        self.pipeline_cache = self.owner.create("PipelineCache")
        self.timestamps = self.owner.create("QueryPool", queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=2)
        self._fence = ffi.new("VkFence[]", [self.owner.create("Fence")])
        self._begin = ffi.new("VkCommandBufferBeginInfo*", {"sType": vk.VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO})
        self._submit = ffi.new("VkSubmitInfo*", {"sType": vk.VK_STRUCTURE_TYPE_SUBMIT_INFO})
        self._idle: list[Any] = []
        self._waiting: Any = None
        self._held: list[object] = []

    def function(self, name: str) -> Any:
        """One that an extension adds."""
        return ffi.cast(f"PFN_{name}", lib.vkGetDeviceProcAddr(self.device, name.encode()))

    def begin(self) -> Any:
        """A command buffer, to be given to `recycle` in the end."""
        if not self._idle:
            info = vk.VkCommandBufferAllocateInfo(commandPool=self._pool, commandBufferCount=1)
            self._idle.append(vk.vkAllocateCommandBuffers(self.device, info)[0])
        commands = self._idle.pop()
        _check(lib.vkBeginCommandBuffer(commands, self._begin))
        return commands

    def end(self, commands: Any) -> None:
        self.barrier(commands, _STAGES, _WRITES, vk.VK_PIPELINE_STAGE_HOST_BIT, vk.VK_ACCESS_HOST_READ_BIT)
        _check(lib.vkEndCommandBuffer(commands))

    def recycle(self, commands: Any) -> None:
        self._idle.append(commands)

    @staticmethod
    def barrier(
        commands: Any, after: int = _STAGES, writes: int = _WRITES, before: int = _STAGES, accesses: int = ACCESSES
    ) -> None:
        """By default, all that follows waits for all that came before, and sees what it wrote."""
        memory = ffi.new("VkMemoryBarrier*", [vk.VK_STRUCTURE_TYPE_MEMORY_BARRIER, ffi.NULL, writes, accesses])
        lib.vkCmdPipelineBarrier(commands, after, before, 0, 1, memory, 0, ffi.NULL, 0, ffi.NULL)

    def later(self, *used: object) -> Any:
        """Where to record a command that goes with the next submission, as each costs a round trip to the device."""
        if self._waiting is None:
            self._waiting = self.begin()
        self._held += used
        self.barrier(self._waiting)
        return self._waiting

    def submit(self, *recorded: Any) -> None:
        """Runs the commands that wait and then those given, and returns when all are done."""
        waiting, self._waiting = self._waiting, None
        if waiting is not None:
            self.end(waiting)
            self.recycle(waiting)
            recorded = waiting, *recorded
        if recorded:
            self._submit.commandBufferCount = len(recorded)
            self._submit.pCommandBuffers = _alive = ffi.new("VkCommandBuffer[]", recorded)
            _check(lib.vkQueueSubmit(self._queue, 1, self._submit, self._fence[0]))
            until = time.perf_counter() + _POLL_S * (not self.physical.on_cpu)  # a CPU driver needs the core
            while time.perf_counter() < until and lib.vkGetFenceStatus(self.device, self._fence[0]) == vk.VK_NOT_READY:
                pass
            _check(lib.vkWaitForFences(self.device, 1, self._fence, True, _FOREVER))
            _check(lib.vkResetFences(self.device, 1, self._fence))
        self._held.clear()

    def elapsed_ns(self) -> float:
        """Between the two timestamps of the last submission."""
        ticks = ffi.new("uint64_t[2]")
        flags = vk.VK_QUERY_RESULT_64_BIT | vk.VK_QUERY_RESULT_WAIT_BIT
        _check(lib.vkGetQueryPoolResults(self.device, self.timestamps, 0, 2, 16, ticks, 8, flags))
        return self.physical.ticks_between(*ticks) * self.physical.tick_ns
