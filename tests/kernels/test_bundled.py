"""The four bundled benchmarks, through the real pipeline."""

import platform
import shutil
from pathlib import Path

import pytest

import kernwatch.kernels
from tests.workers.running import BACKENDS, devices, measure_folders

BUNDLED = Path(kernwatch.kernels.__file__).parent
DEFAULT_VARIANTS = {"quantized_linear": 4, "shared_matrix": 2, "depthwise_conv": 3, "microkernel": 4}


def run_copy(tmp_path, name, backend, edit=None, **options):
    """Runs a copy of the folder, which shows that it stands alone. `edit` is (file, old text, new text)."""
    folder = shutil.copytree(BUNDLED / name, tmp_path / name)
    if edit:
        file, old, new = edit
        text = (folder / file).read_text()
        assert old in text
        (folder / file).write_text(text.replace(old, new))
    report = measure_folders(tmp_path, backend=backend, budget=0.01, **options)
    assert report.gaps == []
    return report.results


def assert_verified(results, count):
    assert [(result.status, result.message) for result in results] == [("ok", None)] * count
    assert all(result.time_ns and result.gb_per_s and result.gflop_per_s for result in results)


@pytest.mark.parametrize("name", DEFAULT_VARIANTS)
@pytest.mark.parametrize("backend", BACKENDS)
def test_the_default_subset_verifies(tmp_path, backend, name):
    assert_verified(run_copy(tmp_path, name, backend), DEFAULT_VARIANTS[name] * len(devices(backend)))


@pytest.mark.parametrize(
    ("name", "case", "variant"),
    [
        ("quantized_linear", "m=6", "unroll=False,tile=scalar,rows=1,storage=buffer"),
        ("depthwise_conv", "filter=3,size=16", "unroll=up_to_5,offsets=unsigned,weights=buffer"),
        ("microkernel", "type=bf16,m=64", "inline=False,abi=strided,form=native"),
    ],
)
@pytest.mark.parametrize("backend", BACKENDS)
def test_what_only_a_full_run_builds_verifies(tmp_path, backend, name, case, variant):
    results = run_copy(tmp_path, name, backend, full=True, cases=[case], variants=[variant])
    assert_verified(results, len(devices(backend)))


@pytest.mark.parametrize(
    ("name", "case", "variant"),
    [
        ("quantized_linear", "m=6", "unroll=True,tile=vec4,rows=4,storage=texture"),
        ("depthwise_conv", "filter=3,size=16", "unroll=never,offsets=signed,weights=image"),
    ],
)
@pytest.mark.parametrize("backend", ["opencl", "vulkan"])
def test_the_forms_with_images_verify(tmp_path, backend, name, case, variant):
    assert_verified(run_copy(tmp_path, name, backend, full=True, cases=[case], variants=[variant]), 1)


def test_the_portable_microkernels_verify(tmp_path):
    variants = ["form=portable,inline=True,abi=stride_free", "form=portable,inline=False,abi=strided"]
    assert_verified(run_copy(tmp_path, "microkernel", "c", full=True, cases=["m=128", "m=64"], variants=variants), 4)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="elsewhere the native form is the portable one")
def test_the_native_microkernel_falls_back_without_its_instructions(tmp_path):
    edit = "bench.py", '"matmul.c", entry="matmul"', '"matmul.c", entry="matmul", flags=["-march=x86-64"]'
    variants = ["inline=True,abi=strided"]
    results = run_copy(tmp_path, "microkernel", "c", edit, full=True, cases=["m=128", "m=64"], variants=variants)
    assert_verified(results, 4)
    assert [result.identical for result in results if result.variant["form"] == "portable"] == [True, True]


def test_the_convolution_is_checked_bit_for_bit(tmp_path):
    ties_round_up = "conv.c", " - (high < 0)", ""
    (result,) = run_copy(tmp_path, "depthwise_conv", "c", ties_round_up, variants=["unroll=never"])
    assert (result.status, result.time_ns) == ("wrong", None)


@pytest.mark.parametrize("backend", ["c", "cuda"])
def test_claiming_more_alignment_than_there_is_is_a_fault(tmp_path, backend):
    if backend == "c" and platform.machine() != "x86_64":
        pytest.skip("only x86 traps on a misaligned vector")
    edit = "bench.py", '["full", "under"]', '["full", "overclaimed", "under"]'
    results = run_copy(tmp_path, "shared_matrix", backend, edit)

    outcomes = {(result.variant["align"], result.status, result.time_ns is not None) for result in results}
    assert outcomes == {("full", "ok", True), ("overclaimed", "crashed", False), ("under", "ok", True)}
    cause = {"c": "Segmentation fault", "cuda": "MISALIGNED_ADDRESS"}[backend]
    assert all(cause in result.message for result in results if result.failed)
