"""Vulkan buffers through kp, whose tensors hold 32-bit words.

An ordinary tensor has a twin in host memory, which kp copies along with it, and both are slow. So on a CPU, buffers
are host memory itself. Beside a GPU they have no twin, and a shader copies and compares them.
"""

from dataclasses import dataclass, field
from typing import Any

import kp
import numpy as np

from kernwatch.workers.backends import host
from kernwatch.workers.backends.interface import Bytes

_GROUPS = [1024, 1, 1]


@dataclass(eq=False)
class Allocation:
    tensor: Any
    transfers: dict["Allocation", Any] = field(default_factory=dict)
    """The transfer shader bound to this buffer, by source."""


class HostBuffers:
    def __init__(self, manager: Any) -> None:
        self._manager = manager

    def allocate(self, nbytes: int) -> Allocation:
        return Allocation(self._manager.tensor_t(np.zeros(nbytes // 4, np.uint32), kp.TensorTypes.host))

    def write(self, buffer: Allocation, data: Bytes) -> None:
        self.read(buffer)[:] = data

    def read(self, buffer: Allocation) -> Bytes:
        data: Bytes = buffer.tensor.data().view(np.uint8)
        return data

    def copy(self, target: Allocation, source: Allocation) -> None:
        self.write(target, self.read(source))

    def equal(self, one: Allocation, other: Allocation) -> bool:
        return host.same_bytes(self.read(one), self.read(other))


class DeviceBuffers:
    def __init__(self, manager: Any, shader: bytes) -> None:
        self._manager, self._shader = manager, shader
        self._flag = manager.tensor_t(np.zeros(1, np.uint32))

    def allocate(self, nbytes: int) -> Allocation:
        return Allocation(self._manager.tensor_t(np.empty(nbytes // 4, np.uint32), kp.TensorTypes.storage))

    def write(self, buffer: Allocation, data: Bytes) -> None:
        twinned = Allocation(self._manager.tensor_t(data.view(np.uint32)))
        self._run(kp.OpTensorSyncDevice([twinned.tensor]), self._transfer(buffer, twinned))
        del buffer.transfers[twinned]

    def read(self, buffer: Allocation) -> Bytes:
        twinned = Allocation(self._manager.tensor_t(np.zeros(len(buffer.tensor), np.uint32)))
        self.copy(twinned, buffer)
        self._run(kp.OpTensorSyncLocal([twinned.tensor]))
        data: Bytes = twinned.tensor.data().view(np.uint8).copy()
        return data

    def copy(self, target: Allocation, source: Allocation) -> None:
        self._run(self._transfer(target, source))

    def equal(self, one: Allocation, other: Allocation) -> bool:
        flag = self._flag
        flag.data()[0] = 0
        self._run(kp.OpTensorSyncDevice([flag]), self._transfer(one, other, compare=True), kp.OpTensorSyncLocal([flag]))
        return not flag.data()[0]

    def _transfer(self, target: Allocation, source: Allocation, compare: bool = False) -> Any:
        mode = np.array([compare], np.uint32)
        if source not in target.transfers:
            tensors = [target.tensor, source.tensor, self._flag]
            target.transfers[source] = self._manager.algorithm(tensors, self._shader, _GROUPS, mode[:0], mode)
        return kp.OpAlgoDispatch(target.transfers[source], mode)

    def _run(self, *operations: Any) -> None:
        sequence = self._manager.sequence()
        for operation in operations:
            sequence.record(operation)
        sequence.eval().destroy()
