"""Kernels written without kernwatch in mind run unchanged, on every device present."""

import shutil
from functools import cache
from pathlib import Path

import pytest

from tests.kernels.foreign.features import BACKENDS
from tests.workers.running import devices, measure_folders


@pytest.fixture(scope="module")
def report_on(tmp_path_factory):
    root = tmp_path_factory.mktemp("foreign")
    folder = shutil.copytree(Path(__file__).parent / "foreign", root / "foreign")
    # Under its own name it would be found by `kernwatch run` in this repository.
    (folder / "features.py").rename(folder / "bench.py")
    return cache(lambda backend: measure_folders(root, backend=backend, budget=0.01))


@pytest.mark.parametrize(
    ("backend", "feature"), sorted((backend, feature) for feature in BACKENDS for backend in BACKENDS[feature])
)
def test_feature(report_on, backend, feature):
    count, report = len(devices(backend)), report_on(backend)
    results = [result for result in report.results if result.case == {"feature": feature}]
    assert [(result.status, result.message) for result in results] == [("ok", None)] * count, report.gaps
    assert all(result.time_ns for result in results)
