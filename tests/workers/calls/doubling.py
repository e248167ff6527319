"""Benchmarks of `y = 2x` as Python calls, whose code a test chooses."""

from functools import cache
from textwrap import dedent

import pytest

from kernwatch.reports.models import Gap, Report, Result
from kernwatch.workers.checkouts.checkout import Checkout
from kernwatch.workers.devices.discovery import discover
from kernwatch.workers.pipeline.measure import measure
from kernwatch.workers.task import Folders, Options
from tests.repositories import write_files

PROBLEM = """\
import numpy as np
from kernwatch.kernels import Benchmark, Build, Call

bench = Benchmark(cases={cases}, {options})

@bench.inputs
def inputs(case, rng):
    return {{"x": rng.standard_normal(case.n, np.float32)}}

@bench.reference
def reference(case, inputs):
    return {{"y": 2 * inputs["x"]}}
"""

CALL = """
@bench.kernel("python")
def python(case, variant):
    from mylib import double
    return Call(lambda x: {"y": double(x)})
"""

BENCH = PROBLEM.format(cases=[{"n": 1024}], options="") + CALL


def library(work=0, factor=2):
    return f"def double(x):\n    for _ in range({work}):\n        pass\n    return {factor} * x\n"


def choices(code, n=4096, problem=PROBLEM, options=""):
    """A case for each function of `code` whose name starts with `call_`, so that each is timed alone."""
    code = dedent(code)
    names = [line[9:].partition("(")[0] for line in code.splitlines() if line.startswith("def call_")]
    kernel = '\n@bench.kernel("python")\ndef python(case, variant):\n    return globals()[f"call_{case.name}"]()\n'
    cases = [{"name": name, "n": n} for name in names]
    return {"double/bench.py": problem.format(cases=cases, options=options) + code + kernel}


@cache
def device(kind="cpu"):
    found = [one for one in discover(["python"]).devices if one.kind == kind]
    if kind == "gpu" and not found:
        pytest.skip("no CUDA device")
    return found[0]


def measured(head, base=None, kind="cpu", added=False, how=None, **options):
    folders = Folders(head="double", base=None if added or not base else "double")
    options = Options(**{"budget": 0.05} | options)
    events = list(measure(folders, Checkout(head), base and Checkout(base), [device(kind)], options, **how or {}))
    return Report(
        results=[event for event in events if isinstance(event, Result)],
        gaps=[event for event in events if isinstance(event, Gap)],
    )


def run(root, files, **options):
    write_files(root, files)
    return measured(root, **options)


def by_name(root, files, **options):
    report = run(root, files, **options)
    assert report.gaps == []
    return {result.case["name"]: result for result in report.results}


def compare(root, base, changes, **options):
    write_files(root / "base", base)
    write_files(root / "head", {name: text for name, text in (base | changes).items() if text is not None})
    return measured(root / "head", root / "base", **options)
