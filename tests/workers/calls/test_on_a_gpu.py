"""torch, Triton, JAX and CuPy on a CUDA device. They are skipped without one."""

from pathlib import Path

import pytest

import kernwatch.kernels
from tests.workers.calls import doubling
from tests.workers.running import measure_folders

IN_TORCH = """\
import itertools, threading, time
import torch
from kernwatch.kernels import Benchmark, Call

bench = Benchmark(cases={cases}, {options})

@bench.inputs
def inputs(case, rng):
    return {{"x": torch.randn(case.n, device="cuda", dtype=torch.bfloat16)}}

@bench.reference
def reference(case, inputs):
    return {{"y": 2 * inputs["x"]}}

def on_gpu(function, **options):
    return Call(function, device="cuda", **options)
"""

CODE = """
CYCLES = 2_000_000  # a millisecond, at 2 GHz

def call_plain():
    return on_gpu(lambda x: {"y": 2 * x})

def call_waits():
    return on_gpu(lambda x: {"y": x * (2 + 0 * x[0].item())})

def call_whole():
    return on_gpu(lambda x: time.sleep(0.002) or {"y": 2 * x}, timing="call")

def call_backward():
    def forward(x):
        x = x.detach().requires_grad_()
        return {"x": x, "loss": (x * x).sum()}
    return on_gpu(lambda x, loss: {"y": torch.autograd.grad(loss, x)[0]}, prepare=forward)

def call_side_stream():
    stream = torch.cuda.Stream()
    def double(x):
        with torch.cuda.stream(stream):
            torch.cuda._sleep(CYCLES)
            return {"y": 2 * x}
    return on_gpu(double)

def call_background_thread():
    def double(x):
        y = torch.empty_like(x)
        threading.Timer(0.002, lambda: torch.mul(x, 2, out=y)).start()
        torch.cuda._sleep(1)
        return {"y": y}
    return on_gpu(double)

def call_memory_with_the_answer():
    return on_gpu(lambda x: torch.cuda._sleep(1) or {"y": torch.empty_like(x)})

def call_remembered():
    answers = {}
    return on_gpu(lambda x: {"y": answers.setdefault(x.data_ptr(), 2 * x).clone()})

def call_last_element():
    return on_gpu(lambda x: {"y": torch.cat([2 * x[:-1], x[-1:] + 100])})

def call_changed_input():
    return on_gpu(lambda x: {"y": x.mul_(2)})

def call_too_large():
    return on_gpu(lambda x: {"y": x.new_empty(1 << 42)})
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    files = doubling.choices(CODE, n=1 << 23, problem=IN_TORCH)
    return doubling.by_name(tmp_path_factory.mktemp("gpu"), files, kind="gpu")


def test_the_device_time_and_the_whole_calls_are_both_given(results):
    plain, whole = results["plain"], results["whole"]
    assert [(one.kind, one.count) for one in plain.call.activities] == [("kernel", 1)]
    assert "elementwise_kernel" in plain.call.activities[0].name
    assert plain.call.device_ns < plain.call.call_ns
    assert whole.time_ns >= 2e6 > whole.call.device_ns


def test_copies_and_waits_are_in_the_table(results):
    found = {(one.kind, one.name): one.count for one in results["waits"].call.activities}
    assert found[("copy", "device to host")] == found[("sync", "stream")] == 1


def test_a_backward_pass_is_timed_without_its_forward_pass(results):
    assert results["backward"].status == "ok"
    assert not any("reduce_kernel" in one.name for one in results["backward"].call.activities)


def test_work_on_a_side_stream_gets_its_true_time(results):
    assert results["side_stream"].time_ns > 5e5


@pytest.mark.parametrize(
    "name", ["background_thread", "memory_with_the_answer", "remembered", "last_element", "changed_input"]
)
def test_a_false_speedup_gets_no_time(results, name):
    assert (results[name].status, results[name].time_ns) == ("wrong", None)


def test_out_of_memory_is_not_a_wrong_kernel(results):
    assert results["too_large"].status == "unsupported"


@pytest.mark.parametrize("library", ["jax", "cupy", "torch"])
def test_numpys_inputs_reach_each_library_on_the_gpu(tmp_path, library):
    code = f"""
    def call_right():
        return Call(lambda x: {{"y": 2 * x}}, device="cuda", arrays={library!r})
    def call_wrong():
        return Call(lambda x: {{"y": 3 * x}}, device="cuda", arrays={library!r})
    """
    results = doubling.by_name(tmp_path, doubling.choices(code), kind="gpu", cache="cold")
    assert [(one.status, bool(one.time_ns)) for one in results.values()] == [("ok", True), ("wrong", False)]


TUNED = """\
import torch, triton
import triton.language as tl

@triton.autotune([triton.Config(dict(BLOCK=block)) for block in {blocks}], key=["n"])
@triton.jit
def twice(x, y, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, 2 * tl.load(x + at))

def double(x):
    y = torch.empty_like(x)
    twice[lambda meta: (len(x) // meta["BLOCK"],)](x, y, len(x))
    return y
"""


def test_autotuning_is_build_cost_and_a_different_choice_is_named(tmp_path):
    bench = IN_TORCH.format(cases=[{"n": 1 << 23}], options="") + doubling.CALL.replace("Call(", "on_gpu(")
    base = {"double/bench.py": bench, "mylib.py": TUNED.format(blocks=[1024, 2048])}
    (result,) = doubling.compare(tmp_path, base, {"mylib.py": TUNED.format(blocks=[16, 32])}, kind="gpu").results
    assert result.verdict == "slower"
    assert any(note.startswith("the autotuner chose differently for twice: BLOCK=") for note in result.notes)
    assert result.build.time_ns > 1e7 > max(result.samples_ns)


def test_the_bundled_study_verifies(tmp_path):
    doubling.device("gpu")
    (tmp_path / "study").mkdir()
    for file in (Path(kernwatch.kernels.__file__).parent / "row_norm").glob("*.py"):
        (tmp_path / "study" / file.name).write_text(file.read_text())
    report = measure_folders(tmp_path, backend="python", budget=0.01)
    assert [(result.status, result.message) for result in report.results] == [("ok", None)] * 12
