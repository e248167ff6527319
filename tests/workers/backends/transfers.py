"""What both ways to dispatch Vulkan must do with a GPU's buffers."""

import numpy as np


def assert_copied_and_compared_to_the_end(buffers, nbytes):
    data = np.random.default_rng(0).integers(0, 255, nbytes, np.uint8)
    one, other = buffers.allocate(nbytes), buffers.allocate(nbytes)
    buffers.write(one, data)
    buffers.copy(other, one)
    assert buffers.equal(one, other)
    assert np.array_equal(buffers.read(other), data)
    data[-1] += 1
    buffers.write(other, data)
    assert not buffers.equal(one, other)
