"""Vulkan through kp: all that it can bind runs, and the rest says what would run it."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from kernwatch.workers.backends.vulkan.devices import physical_devices
from kernwatch.workers.backends.vulkan.dispatch import own_shader
from kernwatch.workers.backends.vulkan.kompute import memory
from tests.kernels.foreign.features import BACKENDS
from tests.workers import running, scale
from tests.workers.backends.transfers import assert_copied_and_compared_to_the_end
from tests.workers.running import measure_folders, run_files


@pytest.fixture(scope="module", autouse=True)
def direct_device():
    """Every test here runs through kp."""
    (device,) = running.devices("vulkan")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KERNWATCH_VULKAN_DISPATCH", "kp")
        running.devices.cache_clear()
        yield device
    running.devices.cache_clear()


def test_the_two_ways_are_one_device_under_two_drivers(direct_device):
    """A history marks a change of driver, and raises no alert for the step."""
    (device,) = running.devices("vulkan")
    assert (device.name, device.hardware) == (direct_device.name, direct_device.hardware)
    assert direct_device.driver == f"{device.driver}, direct"


@pytest.mark.parametrize("command", ["run", "doctor"])
def test_a_mistyped_setting_is_named(monkeypatch, command):
    monkeypatch.setenv("KERNWATCH_VULKAN_DISPATCH", "kompute")
    done = subprocess.run([sys.executable, "-m", "kernwatch.cli", command], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (
        2,
        "kernwatch: KERNWATCH_VULKAN_DISPATCH: Input should be 'direct' or 'kp'\n",
    )


def test_shaders_on_storage_buffers_run(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[2] / "kernels" / "foreign", tmp_path / "foreign")
    (folder / "features.py").rename(folder / "bench.py")
    results = measure_folders(tmp_path, backend="vulkan", budget=0.01).results
    expected = {feature: "ok" for feature in BACKENDS if "vulkan" in BACKENDS[feature]}
    assert {result.case["feature"]: result.status for result in results} == expected
    (wide,) = (result for result in results if result.case["feature"] == "wide_scalars")
    assert "which kp does not enable" in wide.notes[0]


def test_what_kp_cannot_bind_is_unsupported(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("resources"), tmp_path / "resources")
    (folder / "cases.py").rename(folder / "bench.py")
    expected = {
        "vectors": ("ok", ""),
        "2d": ("unsupported", "the image with sampler x; KERNWATCH_VULKAN_DISPATCH=direct can"),
        "uniform": ("unsupported", "the uniform buffer Terms"),
        "sets": ("unsupported", "the array of buffers x"),
        "offsets": ("unsupported", "at an offset"),
        "addresses": ("unsupported", "a buffer's address"),
        "no such subgroups": ("unsupported", "a subgroup size"),
    }
    cases = [f"name={name}" for name in expected]
    results = {one.case["name"]: one for one in measure_folders(tmp_path, None, "vulkan", cases=cases).results}
    for name, (status, text) in expected.items():
        assert (name, results[name].status, text in (results[name].message or "")) == (name, status, True)


def test_faults_are_found(tmp_path):
    bodies = {
        "sees lengths": f"if (y.length() == n) {scale.STORE}",
        "skips an element": f"if (i != 700) {scale.STORE}",
        "writes past the end": f"{scale.STORE} if (i == 0) y[n] = x[n];",
    }
    results = scale.by_name(bodies, run_files(tmp_path, scale.choices("vulkan", bodies), "vulkan", budget=0.01))
    assert [result.status for result in results.values()] == ["ok", "wrong", "wrong"]


def test_a_gpus_buffers_are_copied_and_compared_to_their_last_word(tmp_path):
    transfer = own_shader(Path(memory.__file__).with_name("transfer.comp"), tmp_path)
    buffers = memory.DeviceBuffers(memory.kp.Manager(physical_devices()[0].index), transfer.code)
    assert_copied_and_compared_to_the_end(buffers, 4 * 300_001)
