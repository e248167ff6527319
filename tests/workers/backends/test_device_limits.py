"""What drivers leave unchecked, or do differently on hardware that the tests may not have."""

import dataclasses
import subprocess
import uuid

import numpy as np
import pytest

from kernwatch.workers.backends.cuda import nvrtc
from kernwatch.workers.backends.vulkan.devices import physical_devices
from kernwatch.workers.backends.vulkan.features import features_of
from kernwatch.workers.backends.vulkan.needs import needs_of
from kernwatch.workers.backends.vulkan.spirv import Module
from kernwatch.workers.devices.discovery import discover
from kernwatch.workers.wire.channel import Failed
from kernwatch.workers.wire.messages import Recipe
from tests.workers import scale
from tests.workers.running import devices, run_files


def compiled(tmp_path, text, *flags):
    (tmp_path / "k.comp").write_text(
        f"#version 450\n#extension GL_EXT_shader_explicit_arithmetic_types : enable\n{text}"
    )
    subprocess.run(["glslangValidator", "-V", *flags, "k.comp", "-o", "k.spv"], cwd=tmp_path, check=True)
    return Module((tmp_path / "k.spv").read_bytes())


@pytest.mark.parametrize(("target", "features"), [("vulkan1.1", []), ("vulkan1.3", ["SPIR-V 1.6"])])
def test_a_shaders_needs_follow_its_constants_and_leave_out_what_it_never_uses(tmp_path, target, features):
    text = """
    layout(local_size_x_id = 0, local_size_y = 2) in;
    layout(constant_id = 1) const int rows = 1;
    layout(binding = 1) buffer Y { float y[]; };
    layout(binding = 5) uniform Unused { float unused; };
    layout(push_constant) uniform P { int n; vec4 factors; };
    shared vec2 tile[rows][3];
    shared float spare[100];
    void store() { y[n] = tile[0][n].x * factors.w; }
    void main() { store(); }
    """
    module = compiled(tmp_path, text, "--target-env", target)
    module.specialize({0: np.uint32(48), 1: np.int32(10)})
    needs = needs_of(module)
    assert [(one.number, one.kind) for one in needs.used] == [(1, "storage buffer")]
    assert (needs.push_bytes, needs.shared_bytes, needs.group_size, needs.reads_lengths) == (32, 240, [48, 2, 1], False)
    assert features_of(needs) == features


def test_a_constant_must_have_its_declared_width(tmp_path):
    declarations = "layout(constant_id = 0) const int16_t a = 0s; layout(constant_id = 1) const float b = 0;"
    module = compiled(
        tmp_path, f"{declarations} layout(binding = 0) buffer Y {{ float y; }}; void main() {{ y = a + b; }}"
    )
    module.specialize({0: np.int16(-7)})
    assert np.int32(-7).tobytes() in module.to_bytes()
    with pytest.raises(Failed, match="constant 1 is float32, not float16"):
        module.specialize({1: np.float16(1)})


def test_vulkan_refuses_what_is_over_the_devices_limits_or_does_not_fit_the_launch(tmp_path):
    shader = """#version 450
    layout(local_size_x = 64, local_size_y = ROWS) in;
    layout(binding = 0) buffer X { float x[]; };
    layout(binding = 1) buffer Y { float y[]; };
    layout(push_constant) uniform P { PUSHED n; };
    shared float tile[WORDS];
    void main() { uint i = gl_GlobalInvocationID.x; tile[n.x % 2] = 1; y[i] = 2 * x[i]; }
    """
    more = """
def kernel(case, variant):
    kind = variant.kind
    defines = {"ROWS": 64 if kind == "wide" else 1, "WORDS": 1 << 20 if kind == "shared" else 2}
    return Kernel(
        "k.comp", args=[Buffer("x"), Buffer("y"), np.int32(1)], groups=(16, 1 << 20 if kind == "tall" else 1),
        defines=defines | {"PUSHED": "ivec2" if kind == "pushed" else "int"},
        group_size=(32,) if kind == "other size" else None, constants={9: np.int32(1)},
        compiler="no-such-compiler" if kind == "compiler" else None,
    )
bench._kernels["vulkan"] = kernel
"""
    expected = {
        "right": ("ok", "has no constant_id 9"),
        "wide": ("unsupported", "4096 work items in a group"),
        "shared": ("unsupported", "4194304 bytes of shared memory"),
        "tall": ("unsupported", "1048576 groups along y"),
        "pushed": ("build_failed", "push constants take 8 bytes, but args has 4"),
        "other size": ("build_failed", "local size is [64, 1, 1], but group_size is [32]"),
        "compiler": ("unsupported", "no-such-compiler is not installed"),
    }
    files = scale.bench("vulkan", axes={"kind": list(expected)}, more=more) | {"scale/k.comp": shader}
    results = run_files(tmp_path, files, "vulkan").results
    for result, (status, text) in zip(results, expected.values(), strict=True):
        assert result.status == status
        assert text in (result.message or result.notes[0])


def test_hlsl_registers_that_meet_at_one_binding_are_pointed_out(tmp_path):
    shader = """
    StructuredBuffer<float> x : register(t0);
    RWStructuredBuffer<float> y : register(u0);
    [numthreads(64, 1, 1)] void main(uint3 id : SV_DispatchThreadID) { y[id.x] = 2 * x[id.x]; }
    """
    files = scale.bench("vulkan", source='"k.hlsl"') | {"scale/k.hlsl": shader}
    (result,) = run_files(tmp_path, files, "vulkan").results
    assert (result.status, "[[vk::binding(N)]]" in result.notes[0]) == ("wrong", True)


def test_vulkan_sees_the_nvidia_gpus_that_cuda_does(monkeypatch):
    gpu = devices("cuda")[0].hardware
    for visible, seen in (f"GPU-{uuid.UUID(gpu.removeprefix('gpu-'))}", True), ("", False):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        assert (gpu in [device.hardware for device in discover(["vulkan"]).devices]) == seen


def test_a_timestamp_counter_may_wrap_around():
    physical = physical_devices()[0]
    assert physical.timestamp_bits >= 36
    assert dataclasses.replace(physical, timestamp_bits=36).ticks_between(2**36 - 5, 10) == 15


def test_a_cuda_grid_over_the_limit_is_unsupported(tmp_path):
    files = scale.files("cuda")
    files["scale/bench.py"] = files["scale/bench.py"].replace("(case.n // 64,)", "(16, 1 << 20)")
    (result,) = run_files(tmp_path, files, "cuda").results
    assert (result.status, "groups of [16, 1048576, 1]" in result.message) == ("unsupported", True)


def test_cuda_is_timed_though_launches_were_left_blocking(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_LAUNCH_BLOCKING", "1")
    (result,) = run_files(tmp_path, scale.files("cuda"), "cuda", timeout=5).results
    assert result.status == "ok"


def test_nvrtc_says_which_gpus_and_drivers_it_cannot_serve():
    assert nvrtc.objection(13000, "sm_90") is None
    assert "the GPU is sm_70" in nvrtc.objection(13000, "sm_70")
    assert "the driver has CUDA 12" in nvrtc.objection(12040, "sm_90")


def test_an_empty_nvrtc_log_leaves_pythons_shared_bytes_alone():
    recipe = Recipe(source="k.cu", entry="k", flags=["-arch=compute_90"])
    assert ".entry" in nvrtc.compile_cuda(recipe, "sm_90", "__global__ void k() {}").ptx
    assert b" "[0] == ord(" ")
