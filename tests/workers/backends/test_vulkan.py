"""Vulkan driven directly: features, compilers, batches, and the way that data takes on a GPU."""

import dataclasses
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import vulkan as vk

import kernwatch.workers.backends.vulkan as package
from kernwatch.workers.backends.interface import Region, Step
from kernwatch.workers.backends.vulkan.compiler import compile_shader
from kernwatch.workers.backends.vulkan.devices import physical_devices
from kernwatch.workers.backends.vulkan.direct.dispatch import DirectDispatch
from kernwatch.workers.backends.vulkan.direct.pipeline import build_figures
from kernwatch.workers.wire.channel import Failed
from kernwatch.workers.wire.messages import Launch, Pointer, Recipe, Texels
from tests.workers import scale
from tests.workers.backends.transfers import assert_copied_and_compared_to_the_end
from tests.workers.running import compare_files, devices, run_files

pytestmark = pytest.mark.usefixtures("validation_layer")


def physical():
    return min(physical_devices(), key=lambda one: one.on_cpu)


@pytest.fixture(scope="module")
def as_on_a_gpu(tmp_path_factory, validation_layer):
    """Its buffers are not the host's memory, even where the device is a CPU."""
    return DirectDispatch(dataclasses.replace(physical(), on_cpu=False), tmp_path_factory.mktemp("scratch"))


def test_the_validation_layer_stops_a_process_at_its_first_message():
    if devices("vulkan")[0].kind == "gpu":
        pytest.skip("the layer is for the CPU driver")
    code = """
from kernwatch.workers.backends.vulkan.devices import physical_devices
from kernwatch.workers.backends.vulkan.direct.context import Context
Context(physical_devices()[0]).owner.create("Buffer", size=0, usage=1)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode < 0
    assert "VUID-VkBufferCreateInfo-size" in done.stdout


def test_every_name_of_the_binding_that_is_used_has_a_value():
    """The binding gives None for some aliases, and a few lines run only on a GPU."""
    source = "".join(path.read_text() for path in Path(package.__file__).parent.rglob("*.py"))
    names = re.findall(r"\b(vk|lib)\.((?:VK_|[Vv]k)\w+)", source)
    assert len(names) > 100
    assert [name for owner, name in names if getattr(vk if owner == "vk" else vk.lib, name) is None] == []


@pytest.mark.parametrize("nbytes", [1, 4 * 300_001 + 2, (16 << 20) + 16])
def test_buffers_are_copied_and_compared_to_their_last_byte(as_on_a_gpu, nbytes):
    assert_copied_and_compared_to_the_end(as_on_a_gpu, nbytes)


def test_an_image_is_compared_without_what_a_larger_one_left_behind(as_on_a_gpu):
    for width in (9, 3):
        data = np.arange(width, 6 * width, dtype=np.uint8)
        image = as_on_a_gpu.allocate_image(Texels(dtype="uint8", nbytes=data.size, channels=1, width=width, height=5))
        buffer = as_on_a_gpu.allocate(data.size)
        as_on_a_gpu.write(buffer, data)
        as_on_a_gpu.copy(image, buffer)
        assert as_on_a_gpu.equal(image, buffer)
        assert np.array_equal(as_on_a_gpu.read(image), data)
        as_on_a_gpu.write(image, data[::-1].copy())
        assert not as_on_a_gpu.equal(image, buffer)


def test_each_dispatch_of_a_batch_sees_the_last_ones_output(as_on_a_gpu, tmp_path):
    (tmp_path / "k.comp").write_text(
        "#version 450\nlayout(binding = 0) buffer Y { uint y[]; };\nvoid main() { y[gl_WorkGroupID.x] += 1; }"
    )
    recipe = Recipe(source=str(tmp_path / "k.comp"), entry="main")
    (folder := tmp_path / "built").mkdir()
    compile_shader(recipe, folder / "module.spv")
    copies = [{"y": Region(as_on_a_gpu.allocate(4096), 0, 4096)} for _ in range(2)]
    for copy in copies:
        as_on_a_gpu.write(copy["y"].memory, np.zeros(4096, np.uint8))
    program = as_on_a_gpu.load([Step(Launch(recipe=recipe, args=[Pointer(buffer="y")], groups=[1024]), folder)], copies)
    assert program.run(63) > 0
    program.close()
    assert [set(as_on_a_gpu.read(copy["y"].memory).view(np.uint32)) for copy in copies] == [{32}, {31}]


def test_running_out_of_memory_is_unsupported(as_on_a_gpu, monkeypatch):
    with pytest.raises(Failed, match="bytes in one piece of memory") as too_large:
        as_on_a_gpu.allocate(1 << 42)

    def full(*args):
        raise vk.VkErrorOutOfDeviceMemory

    monkeypatch.setattr(vk, "vkAllocateMemory", full)
    with pytest.raises(Failed, match="do not fit in this device's memory") as refused:
        as_on_a_gpu.allocate(16)
    assert too_large.value.status == refused.value.status == "unsupported"


def test_a_feature_is_enabled_where_the_device_has_it_and_named_where_not(tmp_path):
    bodies = {
        "doubles": "y[i] = float(double(x[i]) * double(n) / 512.0lf);",
        "subgroups": "y[i] = gl_SubgroupSize == SIZE && subgroupAdd(1) == SIZE ? 2 * x[i] : 0;",
        "matrices": "fcoopmatNV<32, gl_ScopeSubgroup, 16, 16> m; y[i] = m.length() > 0 ? 2 * x[i] : 0;",
    }
    size = physical().subgroup_sizes[0]
    files = scale.choices("vulkan", bodies, kernel=f'subgroup_size={size}, flags=["-DSIZE={size}"]')
    extensions = "GL_KHR_shader_subgroup_arithmetic", "GL_KHR_memory_scope_semantics", "GL_NV_cooperative_matrix"
    header = "".join(f"#extension {name} : enable\n" for name in extensions)
    files["scale/k.comp"] = files["scale/k.comp"].replace("450\n", f"450\n{header}")
    results = scale.by_name(bodies, run_files(tmp_path, files, "vulkan", budget=0.01))

    for name in ("doubles", "subgroups"):
        assert (results[name].status, results[name].message) == ("ok", None)
        assert not [note for note in results[name].notes if "enable" in note]
    matrices = results["matrices"].status, results["matrices"].message
    if "VK_NV_cooperative_matrix" in physical().extensions:
        assert matrices == ("ok", None)
        assert results["doubles"].build.registers > 0
    else:
        assert matrices == ("unsupported", "this device lacks cooperativeMatrixNV")
        assert results["doubles"].build.registers is None


def test_another_subgroup_size_is_not_the_same_code(tmp_path):
    changed = scale.bench("vulkan", kernel=f"subgroup_size={physical().subgroup_sizes[0]}")
    (result,) = compare_files(tmp_path, scale.files("vulkan"), changed, "vulkan", budget=0.01).results
    assert (result.status, result.identical) == ("ok", False)


def test_glslc_compiles_glsl_with_includes_and_hlsl_with_any_entry(tmp_path):
    hlsl = """
    [[vk::binding(0)]] StructuredBuffer<float> x;
    [[vk::binding(1)]] RWStructuredBuffer<float> y;
    [numthreads(64, 1, 1)] void twice(uint3 id : SV_DispatchThreadID) { y[id.x] = 2 * x[id.x]; }
    """
    glslc = 'compiler="glslc", flags=["-O"]'
    files = scale.files("vulkan", '\n#include "store.h"\n', kernel=glslc) | {"scale/store.h": f"{scale.STORE}\n"}
    (other,) = scale.bench("vulkan", source='"k.hlsl"', entry="twice", kernel=glslc).values()
    report = run_files(tmp_path, files | {"hlsl/bench.py": other, "hlsl/k.hlsl": hlsl}, "vulkan", budget=0.01)
    assert [(result.status, result.message) for result in report.results] == [("ok", None)] * 2


@pytest.mark.parametrize(
    "statistics",
    [
        {"Register Count": 40, "Binary Size": 900, "Stack Size": 0, "Local Memory Size": (1 << 36) + 64},
        {"SGPRs": 108, "VGPRs": 40, "Spilled VGPRs": 3, "Code size": 900, "Scratch size": 64},
    ],
)
def test_each_drivers_statistics_become_a_build_cost(statistics):
    assert build_figures(statistics) == {"registers": 40, "code_bytes": 900, "spill_bytes": 64}
