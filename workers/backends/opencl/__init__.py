"""OpenCL."""

from kernwatch.workers.backends import APT, Traits
from kernwatch.workers.extras import install_command

TRAITS = Traits(
    driver="OpenCLDriver",
    driver_fix=f"{APT} pocl-opencl-icd  # for the CPU; a GPU needs its maker's driver",
    package_fix=install_command(),
    takes=frozenset({"groups", "work_items", "images", "vectors"}),
    needs_group_size=True,
)
