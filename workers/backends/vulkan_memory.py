"""Vulkan buffers through kp, whose tensors hold 32-bit words.

An ordinary tensor has a twin in host memory, which kp copies along with it. Beside a GPU that memory is uncached, and
reading it takes longer than all the timing. So there, buffers have no twin, and a shader copies and compares them.
"""

from dataclasses import dataclass, field
from typing import Any

import kp
import numpy as np

from kernwatch.workers.backends.interface import Bytes

_GROUPS = [1024, 1, 1]


@dataclass(eq=False)
class Buffer:
    tensor: Any
    transfers: dict["Buffer", Any] = field(default_factory=dict)
    """The transfer shader bound to this buffer, by source."""


class TwinnedBuffers:
    def __init__(self, manager: Any) -> None:
        self._manager = manager

    def allocate(self, nbytes: int) -> Buffer:
        return Buffer(self._manager.tensor_t(np.zeros(nbytes // 4, np.uint32)))

    def write(self, buffer: Buffer, data: Bytes) -> None:
        buffer.tensor.data()[:] = data.view(np.uint32)
        self._run(kp.OpTensorSyncDevice([buffer.tensor]))

    def read(self, buffer: Buffer) -> Bytes:
        self._run(kp.OpTensorSyncLocal([buffer.tensor]))
        data: Bytes = buffer.tensor.data().view(np.uint8)
        return data

    def copy(self, target: Buffer, source: Buffer) -> None:
        self._run(kp.OpTensorCopy([source.tensor, target.tensor]))

    def equal(self, one: Buffer, other: Buffer) -> bool:
        self._run(kp.OpTensorSyncLocal([one.tensor, other.tensor]))
        return bool(np.array_equal(one.tensor.data(), other.tensor.data()))

    def _run(self, *operations: Any) -> None:
        sequence = self._manager.sequence()
        for operation in operations:
            sequence.record(operation)
        sequence.eval().destroy()


class DeviceBuffers(TwinnedBuffers):
    def __init__(self, manager: Any, shader: bytes) -> None:
        super().__init__(manager)
        self._shader, self._flag = shader, super().allocate(4).tensor

    def allocate(self, nbytes: int) -> Buffer:
        return Buffer(self._manager.tensor_t(np.empty(nbytes // 4, np.uint32), kp.TensorTypes.storage))

    def write(self, buffer: Buffer, data: Bytes) -> None:
        twinned = Buffer(self._manager.tensor_t(data.view(np.uint32)))
        self._run(kp.OpTensorSyncDevice([twinned.tensor]), self._transfer(buffer, twinned))
        del buffer.transfers[twinned]

    def read(self, buffer: Buffer) -> Bytes:
        twinned = super().allocate(4 * len(buffer.tensor))
        self.copy(twinned, buffer)
        return super().read(twinned).copy()

    def copy(self, target: Buffer, source: Buffer) -> None:
        self._run(self._transfer(target, source))

    def equal(self, one: Buffer, other: Buffer) -> bool:
        flag = self._flag
        flag.data()[0] = 0
        self._run(kp.OpTensorSyncDevice([flag]), self._transfer(one, other, compare=True), kp.OpTensorSyncLocal([flag]))
        return not flag.data()[0]

    def _transfer(self, target: Buffer, source: Buffer, compare: bool = False) -> Any:
        mode = np.array([compare], np.uint32)
        if source not in target.transfers:
            tensors = [target.tensor, source.tensor, self._flag]
            target.transfers[source] = self._manager.algorithm(tensors, self._shader, _GROUPS, mode[:0], mode)
        return kp.OpAlgoDispatch(target.transfers[source], mode)
