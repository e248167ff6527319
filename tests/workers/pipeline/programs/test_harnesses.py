"""The real Google Benchmark and pytest-benchmark, listed, filtered and shortened."""

import sys

import pytest

from tests.repositories import write_files
from tests.suites import CRASHES, ERRS, HANGS, SLEEPS, bench_file, by_entry, google_program
from tests.workers.running import compare_files, measure_folders

ODD = r"dot<a[1], (b|c)>/x*+?{2}^$."


def in_folder(files):
    return {f"suite/{name}": text for name, text in files.items()}


def test_each_entry_of_a_google_benchmark_program_gets_its_own_outcome(tmp_path):
    bench = {"bench.py": bench_file("build/bench", format="'google-benchmark'", build="Build('make bench')")}
    twins = [("twin", 100), ("twin", 10_000)]
    old = google_program((ODD, 1000), *twins, ("gone", 9), ("crash", 9), ("error", 9), ("mended", CRASHES))
    new = google_program((ODD, 9000), *twins, ("new", 9), ("crash", CRASHES), ("error", ERRS), ("mended", 9))
    report = compare_files(tmp_path, in_folder(bench | old), in_folder(new), "command", threshold=200, budget=20)

    assert by_entry(report, "base_status", "status", "verdict") == {
        ODD: ("ok", "ok", "slower"),
        "twin": ("ok", "ok", "same"),
        "twin #2": ("ok", "ok", "same"),
        "new": (None, "ok", "added"),
        "crash": ("ok", "crashed", None),
        "error": ("ok", "crashed", None),
        "mended": ("crashed", "ok", None),
        "gone": (None, None, "removed"),
    }
    found = {result.case["entry"]: result for result in report.results}
    assert found["twin #2"].time_ns > 10 * found["twin"].time_ns
    assert "signal 6" in found["crash"].message and "last words" in found["crash"].message
    assert found["error"].message == "failed: no such device"
    assert {(result.backend, result.verified) for result in report.results} == {("command", False)}

    hanging = google_program(("first", SLEEPS), ("hang", HANGS), ("unwanted", HANGS), ("filtered", HANGS))
    (tmp_path / "head/suite/plan.c").write_text(hanging["plan.c"])
    own_filter = bench["bench.py"].replace("build/bench", "build/bench --benchmark_filter=-filtered")
    (tmp_path / "head/suite/bench.py").write_text(own_filter)
    alone = measure_folders(tmp_path / "head", None, "command", timeout=1.5, cases=["entry=fi*", "entry=hang"])
    assert by_entry(alone, "status") == {"first": ("ok",), "hang": ("timed_out",)}
    assert alone.results[0].time_ns >= 2e6, "time spent waiting counts"


TESTS = """\
import pytest
from work import work

def test_work(benchmark):
    benchmark(work)

@pytest.mark.parametrize("size", ["a.b/c"])
def test_work_checked(benchmark, size):
    assert benchmark(int) == 1, "not one"

def test_work_unwanted(benchmark):
    import os; os.abort()

@pytest.mark.skip(reason="no device")
def test_skipped(benchmark):
    pass

def test_times_nothing():
    pass
"""


@pytest.fixture(autouse=True)
def outside_xdist(monkeypatch):
    """pytest-benchmark times nothing where it sees this."""
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)


def test_pytest_benchmark_times_only_the_wanted_tests_and_leaves_no_file(tmp_path):
    command = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -p pytest_benchmark.plugin -q -x tests"
    files = {
        "bench.py": bench_file(command, format="'pytest-benchmark'"),
        "pytest.ini": "[pytest]\n",
        "tests/test_speed.py": TESTS,
        "src/work.py": "import time\ndef work(): time.sleep(0.002)",
    }
    wanted = ["entry=*test_work", "entry=*checked*", "entry=*skipped", "entry=*nothing"]
    write_files(tmp_path / "head", files)
    report = measure_folders(tmp_path / "head", None, "command", cases=wanted, budget=0.01)
    assert by_entry(report, "status") == {
        "tests/test_speed.py::test_work": ("ok",),
        "tests/test_speed.py::test_work_checked[a.b/c]": ("wrong",),
        "tests/test_speed.py::test_skipped": ("unsupported",),
    }
    timed, wrong, skipped = report.results
    assert timed.time_ns >= 2e6 and "not one" in wrong.message and skipped.message == "skipped: no device"
    assert {str(path.relative_to(tmp_path / "head")) for path in tmp_path.rglob("*") if path.is_file()} == set(files)


def test_pytest_does_not_time_the_working_tree_in_place_of_a_commit(tmp_path):
    command = f"{sys.executable} -m pytest -p no:schemathesis -p no:hypothesispytest -p no:anyio"
    files = {
        "bench.py": bench_file(command, format="'pytest-benchmark'", build="Build('true')"),
        "test_speed.py": "import pytest, work\ndef test_work(benchmark): pytest.skip(work.__file__)",
        "python/work.py": "",
        "conftest.py": f"import sys; sys.path.append('{tmp_path}/head/python')",  # as an editable install does
    }
    write_files(tmp_path / "head", files)
    [result] = measure_folders(tmp_path / "head", None, "command").results
    assert result.status == "crashed" and f"work was imported from {tmp_path}/head/python" in result.message

    write_files(tmp_path / "head", {"pyproject.toml": "[tool.kernwatch]\npath = ['python']"})
    [result] = measure_folders(tmp_path / "head", None, "command").results
    assert result.message.startswith("skipped: ") and "/suites/" in result.message
