"""Vulkan compute shaders."""

import shlex
import sys
from pathlib import Path

from kernwatch.workers.backends import APT, Traits

TRAITS = Traits(
    driver="VulkanDriver",
    driver_fix=f"{APT} libvulkan1 mesa-vulkan-drivers glslang-tools",
    package_fix=shlex.join(["bash", str(Path(__file__).with_name("install-kp.sh")), sys.executable]),
    takes=frozenset({"groups", "compiler", "constants"}),
    numbered_constants=True,
)
