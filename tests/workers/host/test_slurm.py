import pytest

from kernwatch.reports.models import Device
from kernwatch.workers.host.slurm import cpus_of, node_is_shared, own_gpus
from kernwatch.workers.host.trouble import HostTrouble


@pytest.mark.parametrize(
    ("ids", "whole_cores", "cpus"),
    [("0-1", False, {0, 4}), ("2-3,6", False, {2, 6, 3}), ("1-2", True, {2, 6, 1, 5})],
)
def test_slurms_numbers_of_cores_become_linuxs(tmp_path, ids, whole_cores, cpus):
    """Linux alternates between two sockets, and numbers each core's second thread last."""
    for cpu in range(8):
        folder = tmp_path / f"sys/devices/system/cpu/cpu{cpu}/topology"
        folder.mkdir(parents=True)
        (folder / "physical_package_id").write_text(f"{cpu % 2}\n")
        (folder / "thread_siblings_list").write_text(f"{cpu % 4},{cpu % 4 + 4}\n")
    assert cpus_of(ids, whole_cores=whole_cores, root=tmp_path) == cpus


def listed(**backends):
    return [Device(backend=backend, name="GPU", hardware=one) for backend, gpus in backends.items() for one in gpus]


@pytest.mark.parametrize(
    ("devices", "given", "own"),
    [
        (listed(vulkan="ab", opencl="a"), 0, ""),
        (listed(vulkan="abcd", command="abcd", opencl="c"), 1, "c"),
        (listed(vulkan="ai", command="a", opencl="ai"), 1, "a"),
        (listed(vulkan="ab"), 2, "ab"),
    ],
)
def test_a_worker_keeps_to_its_own_gpus(devices, given, own):
    assert own_gpus(devices, given) == set(own)


def test_a_worker_does_not_guess_which_gpu_is_its_own():
    with pytest.raises(HostTrouble, match="1 of the node's 2 GPUs"):
        own_gpus(listed(vulkan="ab", command="ab"), 1)


def test_sharing_is_unknown_where_the_jobs_own_daemon_cannot_be_seen(monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "987654321")
    assert node_is_shared() is None
