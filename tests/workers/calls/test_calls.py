"""What a Python call may be, what its failures are called, and what a comparison of two means."""

import pytest

from kernwatch.kernels import Call
from kernwatch.reports.models import Result
from kernwatch.workers.checkouts.checkout import Checkout
from kernwatch.workers.pipeline.calls.source import CallSource
from kernwatch.workers.pipeline.measure import measure
from kernwatch.workers.task import Folders, Options
from tests.repositories import write_files
from tests.workers.calls import doubling
from tests.workers.calls.doubling import BENCH, CALL, PROBLEM, library

FAULTS = """
import ctypes, os, time

def call_raises():
    def double(x):
        return {"y": x[len(x)]}
    return Call(double)

def call_lacks_a_package():
    import no_such_package

def call_does_not_compile():
    class CompilationError(Exception):
        pass
    def double(x):
        raise CompilationError("at 3:4: no such name")
    return Call(double)

def call_too_large():
    class OutOfMemoryError(RuntimeError):
        pass
    def double(x):
        raise OutOfMemoryError("CUDA out of memory. Tried to allocate 90.00 GiB")
    return Call(double)

def call_segfault():
    return Call(lambda x: ctypes.string_at(0))

def call_exits_at_import():
    os._exit(3)

def call_hangs():
    return Call(lambda x: time.sleep(600))

def call_returns_an_array():
    return Call(lambda x: 2 * x)

def call_returns_another_name():
    return Call(lambda x: {"z": 2 * x})

def call_no_call():
    return lambda x: {"y": 2 * x}

def call_skipped():
    return None

def call_prints():
    return Call(lambda x: print("noise") or {"y": 2 * x})
"""


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    return doubling.by_name(tmp_path_factory.mktemp("faults"), doubling.choices(FAULTS, n=64), timeout=0.25)


@pytest.mark.parametrize(
    ("name", "status", "text"),
    [
        ("raises", "crashed", 'File "double/bench.py", line 18, in double\n    return {"y": x[len(x)]}'),
        ("lacks_a_package", "build_failed", "Install no_such_package for"),
        ("does_not_compile", "build_failed", "at 3:4: no such name"),
        ("too_large", "unsupported", "does not fit on this GPU"),
        ("segfault", "crashed", "signal 11"),
        ("exits_at_import", "crashed", "exited with status 3"),
        ("hangs", "timed_out", "did not finish within 5 s"),
        ("returns_an_array", "wrong", "must return a dict such as {'y': …}"),
        ("returns_another_name", "wrong", "did not return 'y', only 'z'"),
        ("no_call", "crashed", "returns a Call, or None"),
    ],
)
def test_each_fault_has_its_status_and_its_cause(faults, name, status, text):
    result = faults[name]
    assert (result.status, result.time_ns) == (status, None)
    assert text in result.message
    assert "kernwatch/workers" not in result.message.partition("It last printed")[0]


def test_the_others_carry_on(faults):
    assert "skipped" not in faults
    assert faults["prints"].status in ("ok", "timed_out")  # a busy machine may hold a call up for its short timeout
    assert faults["prints"].verified or faults["prints"].message.startswith("on a later call")


ARGUMENTS = """\
import numpy as np
from kernwatch.kernels import Benchmark, Call

bench = Benchmark(cases=[{"n": 64}], axes={"way": ["skipped", "in place", "prepared", "lazy update"]}, cache="cold")

@bench.inputs
def inputs(case, rng):
    return {"x": rng.random((case.n, 16))[:, 1::2], "y": rng.random((8, case.n)).T, "scale": 3}

@bench.reference
def reference(case, inputs):
    y = inputs["y"] + inputs["scale"] * inputs["x"]
    return {"y": y, "first": np.ma.masked_array(y[0], [0] * 7 + [1]), "count": case.n}

def update(x, y, scale, strides=(128, 16)):
    assert (type(scale), x.strides, y.strides) == (int, strides, (8, 512))
    y += scale * x
    return {"first": np.append(y[0, :7], np.nan), "count": len(y)}

@bench.kernel("python")
def python(case, variant):
    if variant.way == "prepared":
        return Call(update, prepare=lambda x, y, scale: {"x": x.copy(), "y": y, "scale": scale, "strides": (64, 8)})
    if variant.way == "lazy update":
        return Call(lambda x, y, scale: update(x, y.copy("K"), scale))
    return Call(update) if variant.way == "in place" else None
"""


def test_inputs_arrive_as_they_were_made_and_are_restored_between_calls(tmp_path):
    baseline, prepared, lazy = doubling.run(tmp_path, {"double/bench.py": ARGUMENTS}).results
    assert [(one.status, one.message, one.cache) for one in (baseline, prepared)] == [("ok", None, "cold")] * 2
    assert (baseline.verdict, prepared.base_variant) == (None, {"way": "in place"})
    assert baseline.time_ns and prepared.change is not None
    assert (lazy.status, lazy.message[:7]) == ("wrong", "y[0, 0]")


NARROW = """\
import numpy as np
from ml_dtypes import bfloat16, float8_e4m3fn
from kernwatch.kernels import Benchmark, Call

bench = Benchmark(cases=[{"error": 0.004}, {"error": 0.1}])

@bench.inputs
def inputs(case, rng):
    return {"x": rng.standard_normal(512).astype(float8_e4m3fn)}

@bench.reference
def reference(case, inputs):
    return {"y": (inputs["x"].astype(np.float32) / 3).astype(bfloat16)}

@bench.kernel("python")
def python(case, variant):
    def third(x):
        assert x.dtype == float8_e4m3fn
        return {"y": (x.astype(np.float32) / (3 + 3 * case.error)).astype(bfloat16)}
    return Call(third)
"""


def test_narrow_floats_keep_their_type_and_get_its_tolerance(tmp_path):
    assert [one.status for one in doubling.run(tmp_path, {"double/bench.py": NARROW}).results] == ["ok", "wrong"]


def test_more_work_is_slower_and_one_pair_of_processes_is_one_block(tmp_path):
    logging = f"import os\nwith open({str(tmp_path / 'pids')!r}, 'a') as file: print(os.getpid(), file=file)\n"
    base = {"double/bench.py": BENCH, "src/mylib.py": library()}
    (result,) = doubling.compare(tmp_path, base, {"src/mylib.py": logging + library(work=20_000)}, budget=30).results
    assert (result.verdict, result.identical, result.backend) == ("slower", False, "python")
    assert result.call.call_ns > result.base_call.call_ns
    assert result.call.device_ns is None
    verifying_and_explaining = 2
    assert len(set((tmp_path / "pids").read_text().split())) == verifying_and_explaining + len(result.block_sizes)
    assert not list(tmp_path.rglob("__pycache__"))


def test_what_each_change_to_a_benchmark_means(tmp_path):
    def bench(names, rtol, **changed):
        lines = f"\nCHANGED = {changed}\n" + CALL.replace(
            "double(x)", "double(x) * np.float32(CHANGED.get(case.name, 1))"
        )
        text = PROBLEM.format(cases=[{"name": name, "n": 64} for name in names], options=f"rtol={rtol}") + lines
        return {"double/bench.py": text.replace("case.n, np", 'case.n + CHANGED.get(case.name + "_n", 0), np')}

    base = bench(["kept", "gone", "larger", "excused", "mended"], 1e-4, mended=3) | {"mylib.py": library()}
    head = bench(["kept", "new", "larger", "excused", "mended"], 1e-2, larger_n=1, excused=1.005)
    results = {one.case["name"]: one for one in doubling.compare(tmp_path, base, head).results}
    assert not results["kept"].identical and results["kept"].base_samples_ns
    verdicts = {name: results[name].verdict for name in ("new", "gone", "larger")}
    assert verdicts == {"new": "added", "gone": "removed", "larger": "workload_changed"}
    assert results["excused"].status == "wrong" and "base's stricter" in results["excused"].message
    assert results["mended"].recovered and results["mended"].time_ns and results["new"].time_ns


def test_a_commit_cannot_loosen_what_its_check_uses(tmp_path):
    check = """
@bench.check
def check(case, inputs, actual, expected):
    return np.allclose(actual["y"], expected["y"], rtol=LEEWAY)
"""
    base = {"double/bench.py": f"{BENCH}{check}LEEWAY = 1e-4", "mylib.py": library()}
    head = {"double/bench.py": f"{BENCH}{check}LEEWAY = 0.1", "mylib.py": library(factor=2.1)}
    (result,) = doubling.compare(tmp_path, base, head).results
    assert result.status == "wrong" and "base's stricter" in result.message


def test_what_is_known_at_an_interrupt_is_kept(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    code = """
    def call_right():
        return Call(lambda x: {"y": 2 * x})
    def call_wrong():
        return Call(lambda x: {"y": 3 * x})
    """
    write_files(tmp_path, doubling.choices(code))
    monkeypatch.setattr(CallSource, "blocks", interrupt)
    events = []
    with pytest.raises(KeyboardInterrupt):
        events += measure(Folders(head="double", base=None), Checkout(tmp_path), None, [doubling.device()], Options())
    assert [(one.case["name"], one.status) for one in events if isinstance(one, Result)] == [("wrong", "wrong")]


def test_the_best_variant_of_a_call_is_found(tmp_path):
    call = CALL.replace("double(x)", "double(x) if sum(range(variant.work)) else x")
    bench = PROBLEM.format(cases=[{"n": 64}], options="axes={'work': [20_000, 0, 2]}") + call
    report = doubling.run(tmp_path, {"double/bench.py": bench, "mylib.py": library()}, tune={"evaluations": 3})
    assert [winner.variant for winner in report.winners] == [{"work": 2}]
    assert [result.variant for result in report.results if result.status == "wrong"] == [{"work": 0}]


def test_a_new_benchmark_of_a_new_function_is_added(tmp_path):
    changes = {"double/bench.py": BENCH, "mylib.py": library()}
    (result,) = doubling.compare(tmp_path, {"mylib.py": ""}, changes, added=True).results
    assert (result.verdict, result.status, result.base_status) == ("added", "ok", None)


def test_a_mistake_in_the_reference_is_the_benchmarks(tmp_path):
    files = {"double/bench.py": BENCH.replace('inputs["x"]', 'inputs["z"]'), "mylib.py": library()}
    report = doubling.run(tmp_path, files)
    assert report.results == []
    assert [(gap.error, "line 12, in reference" in gap.reason) for gap in report.gaps] == [(True, True)]


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"device": "gpu"}, "'cpu' or 'cuda', not 'gpu'"),
        ({"overwrites": "x"}, "must be a list"),
        ({"device": "cuda", "arrays": "numpy"}, "cannot be on a GPU"),
        ({"prepare": {}}, "takes a function"),
    ],
)
def test_a_mistaken_call_is_refused(options, why):
    with pytest.raises((TypeError, ValueError), match=why):
        Call(print, **options)
