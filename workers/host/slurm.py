"""What a process inside a Slurm job was given, and whether other jobs run on its node."""

import os
import re
import subprocess
import time
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import psutil

from kernwatch.reports.backends import Backend
from kernwatch.reports.models import Device
from kernwatch.workers.host.trouble import HostTrouble

GPU_MASKS = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")
# These backends' drivers obey Slurm's masks. `command` asks CUDA's driver, and needs no package for it.
MASKED_BACKENDS: tuple[Backend, ...] = ("command", "opencl")
# The drivers for the processor would start a thread for each of the node's cores.
_THREAD_COUNTS = ("POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT", "LP_NUM_THREADS")
_LOOK_EVERY_S = 2


def gpus_given() -> int:
    listed = [*filter(None, os.environ.get("SLURM_JOB_GPUS", "").split(","))]
    return int(os.environ.get("SLURM_GPUS_ON_NODE") or len(listed))


def confine() -> None:
    """Keeps this process and its children to the job's cores and GPUs. Not every cluster enforces that itself."""
    cores = int(os.environ["SLURM_CPUS_ON_NODE"])
    if len(allowed := os.sched_getaffinity(0)) > cores:
        command = ["scontrol", "--details", "show", "job", os.environ["SLURM_JOB_ID"]]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if not (found := re.search(r"(?m)^\s+Nodes=\S+ CPU_IDs=([\d,-]+)", done.stdout)):
            raise HostTrouble(f"scontrol does not say which cores this job has: {done.stderr.strip()}")
        # A cluster that counts cores and not their threads numbers the cores.
        node = ["scontrol", "show", "node", os.environ["SLURMD_NODENAME"]]
        threads = re.search(r"ThreadsPerCore=(\d+)", subprocess.run(node, capture_output=True, text=True).stdout)
        given = cpus_of(found[1], whole_cores=bool(threads and threads[1] == "1"))
        os.sched_setaffinity(0, given & allowed or allowed)
    for name in _THREAD_COUNTS:
        os.environ.setdefault(name, str(len(os.sched_getaffinity(0))))
    if gpus_given():
        os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")  # Slurm's order, while CUDA's is fastest first
    else:
        os.environ.update(dict.fromkeys(GPU_MASKS, "-1"))


def cpus_of(ids: str, *, whole_cores: bool, root: Path = Path("/")) -> set[int]:
    """Linux's numbers for Slurm's, such as `0-3,8`. Slurm counts by socket, then by core, then by thread."""
    cores: dict[tuple[int, int], list[int]] = {}
    folders = root.glob("sys/devices/system/cpu/cpu[0-9]*/topology")
    for number, folder in sorted((int(folder.parent.name[3:]), folder) for folder in folders):
        socket, siblings = ((folder / name).read_text() for name in ("physical_package_id", "thread_siblings_list"))
        cores.setdefault((int(socket), int(re.split("[,-]", siblings)[0])), []).append(number)
    units = [threads for _, threads in sorted(cores.items())]
    if not whole_cores:
        units = [[thread] for threads in units for thread in threads]
    spans = [[int(end) for end in span.split("-")] for span in ids.split(",")]
    return {cpu for span in spans for unit in units[span[0] : span[-1] + 1] for cpu in unit}


def own_gpus(devices: Sequence[Device], given: int) -> set[str]:
    """The job's GPUs, as `Device.hardware`. Vulkan lists the other jobs' too, unless the cluster hides their files."""
    if not given:
        return set()
    gpus = [device for device in devices if device.kind == "gpu"]
    seen = {device.hardware for device in gpus}
    views = [{device.hardware for device in gpus if device.backend == backend} for backend in MASKED_BACKENDS]
    for view in (*filter(None, views), seen):
        if len(view) <= given:
            return view
    raise HostTrouble(
        f"this job has {given} of the node's {len(seen)} GPUs, and no driver tells which. "
        "Set ConstrainDevices=yes in Slurm's cgroup.conf, or give the pool whole nodes"
    )


def node_is_shared() -> bool | None:
    """Whether another job is running on this node. None outside a job, or where /proc hides Slurm's processes."""
    own = os.environ.get("SLURM_JOB_ID")
    if own is None:
        return None
    jobs = _running_jobs(time.monotonic() // _LOOK_EVERY_S)
    return jobs != {own} if own in jobs else None


@lru_cache(maxsize=1)
def _running_jobs(_period: float) -> set[str]:
    """From the titles of the steps' daemons. Asking the controller for each result would burden the cluster."""
    titles = (" ".join(process.info["cmdline"] or ()) for process in psutil.process_iter(["cmdline"]))
    return {found[1] for title in titles if (found := re.match(r"slurmstepd: \[(\d+)\.", title))}
