"""CUDA on NVIDIA GPUs."""

from kernwatch.workers.backends import Traits
from kernwatch.workers.extras import install_command

TRAITS = Traits(
    driver="CudaDriver",
    driver_fix="use a host with an NVIDIA GPU of compute capability 7.5, and driver 580, or newer",
    package_fix=f"{install_command('cuda')}  # 500 MB, for an NVIDIA GPU",
    takes=frozenset({"groups", "constants", "vectors", "structs"}),
    needs_group_size=True,
)
