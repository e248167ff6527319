"""Images, samplers, uniforms, vectors and addresses reach a kernel, and what does not fit is named."""

import shutil
from functools import cache
from pathlib import Path

import pytest

from tests.workers.backends.resources.cases import CASES
from tests.workers.running import measure_folders

pytestmark = pytest.mark.usefixtures("validation_layer")

REFUSED = {
    "skipped texel": ("wrong", "y[1, 4, 9, 0] was never written"),
    "wrong texel": ("wrong", "y[2, 7, 3] is -1.0"),
    "changed input": ("wrong", "it changed its input image x, at [2, 7, 0]"),
    "before the start": ("wrong", "it wrote before the start of y, at byte -16"),
    "buffer for image": ("build_failed", " x cannot take"),
    "image for buffer": ("build_failed", "the image x\n"),
    "too few": ("build_failed", "sampler"),
    "3d for 2d": ("build_failed", "(height, width, channels), but Image('x') has the shape (3, 5, 16, 4)"),
    "other format": ("build_failed", "y is declared as rgba32f, but Image('y') is rgba16f"),
    "floats for integers": ("build_failed", "x holds signed integers, but Image('x') is float32"),
    "short uniform": ("build_failed", "Terms takes 8 bytes, but is given a uniform of 4 bytes"),
    "wide vector": ("build_failed", "has elements of 4 bytes, but args[3] is a vector of float64"),
    "too wide": ("unsupported", "131072"),
    "no such subgroups": ("unsupported", "no subgroups of 3"),
}


@pytest.fixture(scope="module")
def results_on(tmp_path_factory):
    root = tmp_path_factory.mktemp("resources")
    folder = shutil.copytree(Path(__file__).with_name("resources"), root / "resources")
    (folder / "cases.py").rename(folder / "bench.py")

    @cache
    def results_on(backend):
        report = measure_folders(root, backend=backend, budget=0.01)
        assert not report.gaps
        return {result.case["name"]: result for result in report.results}

    return results_on


@pytest.mark.parametrize(("backend", "name"), [(backend, name) for backend in CASES for name in CASES[backend]])
def test_each_case_gets_its_status(results_on, backend, name):
    result = results_on(backend)[name]
    status, text = REFUSED.get(name, ("ok", ""))
    if name == "rows over a buffer" and result.status == "unsupported":
        status, text = "unsupported", "cl_khr_image2d_from_buffer"
    assert (result.status, text in (result.message or "")) == (status, True), result.message
    assert bool(result.time_ns) == (status == "ok")


def test_arguments_that_do_not_fit_are_shown_beside_the_parameters(results_on):
    assert results_on("vulkan")["too few"].message.splitlines() == [
        "the shader has 3 bindings, but args fills 2",
        "The shader has:",
        "  set 0, binding 0: sampled image x",
        "  set 0, binding 1: sampler how",
        "  set 0, binding 2: storage image y",
        "args has:",
        "  image x",
        "  image y",
    ]
    assert results_on("opencl")["buffer for image"].message.splitlines() == [
        "the image x cannot take args[0], the buffer x",
        "The kernel has: image2d_t x, image2d_t y",
        "args has: buffer x, image y",
    ]
