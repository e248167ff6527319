"""Runs the real pipeline on files that a test writes."""

from functools import cache

import pytest

from kernwatch.reports.models import Gap, Report, Result
from kernwatch.workers.checkouts.checkout import Checkout
from kernwatch.workers.devices.discovery import discover
from kernwatch.workers.pipeline.measure import measure
from kernwatch.workers.task import Options, find_benchmarks
from tests.repositories import write_files

BACKENDS = ("c", "opencl", "vulkan", "cuda")


@cache
def devices(backend):
    """The backend's GPU where it has one, else its CPU. A missing CPU backend fails the test; CUDA may be absent."""
    found = discover([backend])
    if backend == "cuda" and not found.devices:
        pytest.skip(f"no CUDA device: {found.unavailable[0].reason}")
    assert found.devices, found.unavailable
    return [min(found.devices, key=lambda device: device.hardware == "cpu")]


def _files(root):
    return [str(path.relative_to(root)) for path in root.rglob("bench.py")] if root else []


def measure_folders(head, base=None, backend="c", commits=(None, None), **options):
    """Every benchmark under the folder `head`, on the backend's device."""
    options = Options(**{"budget": 0.3} | options)
    sides = Checkout(head, commits[1]), base and Checkout(base, commits[0])
    found = find_benchmarks(_files(head), _files(base))
    events = [event for folders in found for event in measure(folders, *sides, devices(backend), options)]
    return Report(
        results=[event for event in events if isinstance(event, Result)],
        gaps=[event for event in events if isinstance(event, Gap)],
    )


def run_files(root, files, backend="c", **options):
    write_files(root, files)
    return measure_folders(root, None, backend, **options)


def compare_files(root, base, changes, backend="c", **options):
    """Head is base with `changes`, where None deletes a file."""
    write_files(root / "base", base)
    write_files(root / "head", {name: text for name, text in (base | changes).items() if text is not None})
    return measure_folders(root / "head", root / "base", backend, **options)
