"""Images, uniforms, samplers and vectors that no device could take are refused in the benchmark's own words."""

from pathlib import Path

import numpy as np
import pytest

from kernwatch.kernels import Image, Kernel, Sampler, Uniform
from kernwatch.workers.children.planner.images import describe_image
from kernwatch.workers.children.planner.launches import describe_launch


def launch(backend, **options):
    return describe_launch(Kernel("k", **options), backend, Path("/"), Path("/"))


@pytest.mark.parametrize(
    ("mistake", "text"),
    [
        (lambda: describe_image(Image("x"), np.zeros((4, 4, 3), np.float32)), "1, 2 or 4 channels"),
        (lambda: describe_image(Image("x"), np.zeros((8, 8), np.float32)), r"\(height, width, channels\)"),
        (lambda: describe_image(Image("x"), np.zeros((4, 4, 4))), "is float64, and an image is one of float16"),
        (lambda: describe_image(Image("x", normalized=True), np.zeros((4, 4, 4), np.int32)), "a normalized image"),
        (lambda: Image("x", offset=16), "only with over_buffer"),
        (lambda: Image("x", sampler="linear"), "must be a Sampler"),
        (lambda: Sampler(filter="cubic"), "one of nearest, linear"),
        (lambda: Sampler(address="repeat", normalized_coordinates=False), "needs normalized coordinates"),
        (lambda: Uniform([1, 2]), "takes a NumPy array"),
        (lambda: Uniform(np.zeros(1 << 17, np.uint8)), "1 to 65536 bytes"),
        (lambda: Kernel("k", args=[np.zeros(1000, np.float32)]), r"give Buffer\(name\)"),
        (lambda: Kernel("k", work_items=(8,), group_size=(8,)), "neither groups nor group_size"),
        (lambda: launch("c", args=[Image("x")]), "Image is for opencl and vulkan, not c"),
        (lambda: launch("c", args=[np.zeros(4, np.float32)]), "no vector by value"),
        (lambda: launch("vulkan", work_items=(8,)), "vulkan has no work_items"),
        (lambda: launch("opencl"), "needs a group_size, or work_items"),
    ],
)
def test_a_mistake_is_named(mistake, text):
    with pytest.raises((TypeError, ValueError), match=text):
        mistake()
