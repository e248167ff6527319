"""Kernels and benchmarks that misbehave, on the c backend, where a kernel can do anything."""

import pytest

from tests.workers import scale
from tests.workers.running import compare_files, run_files

LIBC = "#include <stdio.h>\n#include <stdlib.h>\nstatic long calls;\n"
COUNT = "if (i == 0) calls++;"


def test_a_fault_is_pinned_on_its_kernel(tmp_path):
    bodies = {
        "right": scale.STORE,
        "wrong value": "y[i] = i == 9 ? 5.0f : 2.0f * x[i];",
        "writes before the start": f"{scale.STORE} y[-1] = 0;",
        "exits": 'puts("giving up"); fflush(stdout); exit(0);',
        "aborts": "abort();",
        "hangs": "for (volatile int spin = 1; spin;);",
        "wrong the third time": f"{COUNT} if (calls != 3) {scale.STORE}",
        "stops writing while timed": f"{COUNT} if (calls < 6) {scale.STORE}",
        "spoils its input once": f"{COUNT} {scale.STORE} if (calls == 6) x[i] = 0;",
        "overruns while timed": f"{COUNT} {scale.STORE} if (calls == 6) y[n] = 0;",
        "crashes while timed": f"{COUNT} if (calls > 6) abort(); {scale.STORE}",
        "hangs while timed": f"{COUNT} for (volatile int spin = calls > 6; spin;); {scale.STORE}",
        "prints": f'if (i == 0) puts("Block {{}}"); {scale.STORE}',
    }
    results = scale.by_name(bodies, run_files(tmp_path, scale.choices("c", bodies, LIBC), timeout=2))
    expected = {
        "wrong value": ("wrong", "y[9] is 5.0, expected "),
        "writes before the start": ("wrong", "before the start of y, at byte -4"),
        "exits": ("crashed", "exited with status 0. It last printed:\ngiving up"),
        "aborts": ("crashed", "signal 6"),
        "hangs": ("timed_out", "within 2 s"),
        "wrong the third time": ("wrong", "never written"),
        "stops writing while timed": ("wrong", "on a later call, y[0] was never written"),
        "spoils its input once": ("wrong", "on a later call, it changed its input x"),
        "overruns while timed": ("wrong", "on a later call, it wrote past the end of y"),
        "crashes while timed": ("crashed", "on a later call"),
        "hangs while timed": ("timed_out", "on a later call"),
    }
    for name, (status, text) in expected.items():
        assert (name, results[name].status, results[name].time_ns) == (name, status, None)
        assert text in results[name].message
    assert results["right"].status == results["prints"].status == "ok"
    assert results["right"].time_ns > 0


def test_head_is_timed_alone_when_base_crashes_beside_it(tmp_path):
    base = scale.files(body=f"{COUNT} if (calls > 6) abort(); {scale.STORE}", prefix=LIBC)
    (result,) = compare_files(tmp_path, base, scale.source()).results
    assert (result.status, result.base_status, result.verdict, result.base_time_ns) == ("ok", "crashed", None, None)
    assert result.time_ns > 0


def test_a_baseline_that_fails_late_takes_back_its_comparisons(tmp_path):
    marker = tmp_path / "marker"
    bodies = {
        "baseline": f'if (i == 0 && !access("{marker}", 0)) abort(); {scale.STORE}',
        "first": scale.STORE,
        "second": f'if (i == 0) fclose(fopen("{marker}", "w")); {scale.STORE}',
    }
    results = scale.by_name(bodies, run_files(tmp_path, scale.choices("c", bodies, f"{LIBC}#include <unistd.h>\n")))
    assert (results["baseline"].status, results["baseline"].time_ns) == ("crashed", None)
    assert (results["first"].status, results["first"].verdict, results["first"].base_time_ns) == ("ok", None, None)
    assert results["first"].time_ns > 0


def test_zeros_do_not_pass_for_small_values(tmp_path):
    (result,) = run_files(tmp_path, scale.files(body="y[i] = 0;", expected="x * np.float32(1e-12)")).results
    assert result.status == "wrong"


def test_an_unwritten_integer_cannot_equal_the_poison(tmp_path):
    (result,) = run_files(tmp_path, scale.files(body="", expected="np.full(case.n, -1, np.int32)")).results
    assert result.status == "wrong"


def test_a_reference_in_the_wrong_type_gets_a_hint(tmp_path):
    (result,) = run_files(tmp_path, scale.files(expected="2 * x.astype(float)")).results
    assert "is the reference's float64 the kernel's type?" in result.message


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ("return (actual['y'] == 1).all()", None),
        ("return actual['y'].sum() < 0", "the benchmark's check() rejected the output"),
        ("return 'too large'", "too large"),
        ("assert False, 'not sorted'", "not sorted"),
        ("return actual['z']", "its output could not be checked: scale/bench.py:24: KeyError: 'z'"),
    ],
)
def test_a_check_function_replaces_the_comparison(tmp_path, check, message):
    more = f"@bench.check\ndef check(case, inputs, actual, expected):\n    {check}\n"
    (result,) = run_files(tmp_path, scale.files(body="y[i] = 1;", more=more)).results
    assert (result.status, result.message) == ("wrong" if message else "ok", message)


@pytest.mark.parametrize(
    ("parts", "reason"),
    [
        ({"expected": "2 * x +"}, "scale/bench.py:14: SyntaxError"),
        ({"expected": "case.m * x"}, "scale/bench.py:14: AttributeError: there is no 'm' here, only n"),
        ({"axes": {"tile": 4}}, "scale/bench.py:4: TypeError: the axis 'tile' must be a list"),
        ({"x": "3"}, "scale/bench.py:18: TypeError: args[0] is a Python int"),
        ({"x": 'Buffer("z")'}, "scale/bench.py:16: ValueError: Buffer('z') is neither an input nor"),
        ({"y": 'Buffer("x")'}, "scale/bench.py:16: ValueError: the kernel must bind every expected output"),
        ({"inputs": "[x]"}, "scale/bench.py:6: TypeError: inputs must return a dict"),
        ({"expected": "np.ma.masked_all(case.n, np.float32)"}, "no element to compare"),
        ({"inputs": '{"x": x, "y": x + 1}', "expected": 'inputs["y"] - x / 1e5'}, "does nothing would pass"),
        ({"more": "bench.check(lambda *arrays: None)"}, "does nothing would pass: the check must"),
        ({"more": "import os; os._exit(3)"}, "scale/bench.py: its process exited with status 3"),
        ({"axes": {"a": list(range(40)), "b": list(range(40))}}, "1600 variants; the limit is 1024"),
    ],
)
def test_a_mistake_in_bench_py_names_its_place(tmp_path, parts, reason):
    report = run_files(tmp_path, scale.files(**parts))
    (gap,) = report.gaps
    assert (report.results, gap.error, gap.benchmark) == ([], True, "scale")
    assert reason in gap.reason


def test_an_unwritten_bool_is_not_true(tmp_path):
    (result,) = run_files(
        tmp_path, scale.files(body="if (x[i] <= 0.5f) ((char *)y)[i] = 0;", expected="x > 0.5")
    ).results
    assert result.status == "wrong"


def test_a_wrong_unpack_is_pinned_on_its_own_side(tmp_path):
    (result,) = compare_files(tmp_path, scale.files(), scale.bench(y='Buffer("y", unpack=lambda y: y[::-1])')).results
    assert (result.base_status, result.status) == ("ok", "wrong")


def test_one_sides_flush_to_zero_does_not_reach_the_other(tmp_path):
    denormals = "volatile float tiny = 1e-38f; y[i] = (tiny / 16 > 0) == KEPT ? 2.0f * x[i] : 0;"
    flushing = "__attribute__((constructor)) static void flush(void) { __builtin_ia32_ldmxcsr(0x9fc0); }\n"
    head = scale.source("c", denormals, f"#define KEPT 0\n{flushing}")
    (result,) = compare_files(tmp_path, scale.files("c", denormals, "#define KEPT 1\n"), head).results
    assert (result.base_status, result.status) == ("ok", "ok")


def test_a_build_command_has_a_time_limit(tmp_path):
    (result,) = run_files(tmp_path, scale.files(kernel='build=Build("sleep 100", timeout=0.2)')).results
    assert result.status == "build_failed"
    assert "within 0.2 s" in result.message


def test_another_programs_bench_py_is_not_run_and_a_filtered_one_cannot_fail(tmp_path):
    files = scale.files(more="1 / 0") | {"scripts/bench.py": f"open({str(tmp_path / 'ran')!r}, 'w')"}
    (gap,) = run_files(tmp_path, files, benchmarks=["scripts"]).gaps
    assert (gap.error, gap.benchmark, (tmp_path / "ran").exists()) == (False, None, False)
