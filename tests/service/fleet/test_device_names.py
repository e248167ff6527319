"""A series belongs to a model of device, whatever its driver calls it."""

from uuid import uuid4

import pytest

from kernwatch.reports.models import Device, Gap
from tests.service.history.lab import Lab
from tests.service.simulated import result


@pytest.fixture
def lab(live, tmp_path):
    lab = Lab(live, tmp_path / "repository")
    lab.worker.leave()
    return lab


@pytest.fixture
def device():
    """The service outlives a test, so each has a maker of its own."""
    maker = uuid4().hex[:6]

    def make(name, model="", former_name=""):
        names = {"name": name, "model": model, "former_name": former_name}
        return Device(
            backend="vulkan", hardware="gpu-0", **{key: one and f"{maker} {one}" for key, one in names.items()}
        )

    return make


def measure_on(lab, device, **worker):
    """One new commit. Gives each series' device and number of points."""
    lab.worker = lab.live.worker(lab.measure, devices=[device], **worker)
    lab.commit(1000)
    lab.follow()
    lab.worker.leave()
    return {
        one["device"].split(" ", 1)[1]: len(lab.items(f"/series/{one['id']}/points")) for one in lab.items("/series")
    }


def test_a_series_goes_on_through_updates_of_kernwatch_and_of_the_driver(lab, device):
    (before,) = measure_on(lab, device("llvmpipe (LLVM 15)"), protocol=1).values()
    assert measure_on(lab, device("llvmpipe (LLVM 15)", "EPYC")) == {"llvmpipe (LLVM 15)": before + 1}
    assert measure_on(lab, device("llvmpipe (LLVM 19)", "EPYC")) == {"llvmpipe (LLVM 15)": before + 2}


def test_a_processor_that_has_gained_its_chips_name_keeps_its_series(lab, device):
    (before,) = measure_on(lab, device("0xd4f"), protocol=1).values()
    assert measure_on(lab, device("0xd4f (Grace)", "Grace", "0xd4f")) == {"0xd4f": before + 1}
    assert measure_on(lab, device("0xd4f (Axion)", "Axion", "0xd4f")).keys() == {"0xd4f", "0xd4f (Axion)"}


def test_two_models_of_one_name_are_measured_apart(live, repository, device):
    devices = [device("gfx900", "rev c1"), device("gfx900", "rev c3")]
    workers = [
        live.worker(lambda task: [result(task), Gap(reason="Hot.", device=task.device.name)], devices=[one])
        for one in devices
    ]
    job_id = live.submit(live.project(repository))
    assert [[task.device for task in worker.drain()] for worker in workers] == [[one] for one in devices]
    report, names = live.report(job_id), [devices[0].name, f"{devices[0].name} [{devices[1].model}]"]
    assert [one.device for one in report.results] == [one.device for one in report.gaps] == names
    assert [one.name for one in report.devices] == names


@pytest.mark.parametrize("pattern", ["0x56a1", "A750"])
def test_a_job_may_call_a_device_by_either_name(live, repository, device, pattern):
    first = device("Graphics [0x56a1]", "8086:56a1")
    live.worker(devices=[first]).leave()
    worker = live.worker(devices=[device("Arc A750", "8086:56a1")])
    job_id = live.submit(live.project(repository), devices=[pattern])
    worker.drain()
    assert ([one.device for one in live.report(job_id).results], live.report(job_id).gaps) == ([first.name], [])


def test_a_projects_own_worker_names_nothing_for_others(live, repository, device):
    live.worker(token=live.token("worker", live.project(repository)), devices=[device("Mine", "H100")])
    worker = live.worker(devices=[shared := device("H100", "H100")])
    job_id = live.submit(live.project(repository))
    worker.drain()
    assert [one.device for one in live.report(job_id).results] == [shared.name]
