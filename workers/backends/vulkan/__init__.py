"""Vulkan compute shaders."""

import os
import shlex
import sys
from pathlib import Path

from kernwatch.workers.backends import APT, Traits
from kernwatch.workers.extras import install_command

THROUGH_KP = os.environ.get("KERNWATCH_VULKAN_DISPATCH") == "kp"
_INSTALL_KP = shlex.join(["bash", str(Path(__file__).with_name("install-kp.sh")), sys.executable])

TRAITS = Traits(
    driver="VulkanDriver",
    driver_fix=f"{APT} libvulkan1 mesa-vulkan-drivers glslang-tools",
    package_fix=_INSTALL_KP if THROUGH_KP else install_command("vulkan"),
    takes=frozenset({"groups", "compiler", "constants", "subgroup_size", "images", "vectors"}),
    numbered_constants=True,
)
