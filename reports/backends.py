"""The one list of backends. Each name is a folder of `workers/backends/`."""

from typing import Literal, get_args

Backend = Literal["c", "opencl", "vulkan", "cuda", "python", "command"]

BACKENDS: tuple[Backend, ...] = get_args(Backend)

# The outputs that the backend `command` reads without a pattern.
SUITE_FORMATS = ("google-benchmark", "nvbench", "pytest-benchmark", "wall")
