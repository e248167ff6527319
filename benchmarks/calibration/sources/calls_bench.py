"""The `bench.py` of the calibration's Python calls. `work.json` beside it says which to run, and with how much work."""

import json
from pathlib import Path

import work

from kernwatch.kernels import Benchmark, Call

CASES = json.loads(Path("work.json").read_text())
bench = Benchmark(cases=[{"call": name, "number": number} for number, (name, _) in enumerate(CASES)], rtol=work.RTOL)


@bench.inputs
def inputs(case, rng):
    return {"x": work.make(case.call, rng)}


@bench.reference
def reference(case, inputs):
    return {"y": work.expected(case.call, inputs["x"])}


@bench.kernel("python")
def python(case, variant):
    function = work.function(*CASES[case.number])
    return Call(lambda x: {"y": function(x)}, device="cpu")
