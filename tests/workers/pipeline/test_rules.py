"""The rules that keep a verdict true: buffers, code, identical sides, the same problem, and matching."""

from itertools import pairwise

import pytest

from kernwatch.workers.checkouts.checkout import Checkout
from kernwatch.workers.checkouts.overlay import lay_over
from tests.repositories import write_files
from tests.workers import scale
from tests.workers.running import compare_files, measure_folders, run_files

LIBC = "#include <stdio.h>\n#include <stdlib.h>\n#include <unistd.h>\n"
IN_PLACE = {"inputs": '{"x": x, "y": x * 0 + 1}', "expected": "2 * x + 1"}


def logging(path, what):
    """Appends a line to a file on each call."""
    return f'if (i == 0) {{ FILE *f = fopen("{path}", "a"); fprintf(f, {what}); fclose(f); }}'


def test_sides_are_interleaved_on_the_same_fresh_buffers_and_a_flag_is_confirmed_elsewhere(tmp_path):
    log = tmp_path / "log"

    def body(side, steps):
        return logging(log, f'"{side} %d %p\\n", getpid(), y') + scale.slow(steps)

    base = scale.files(body=body("base", 20), prefix=LIBC)
    (result,) = compare_files(tmp_path, base, scale.source("c", body("head", 200), LIBC), budget=20).results
    assert result.verdict == "slower"
    calls = [line.split() for line in log.read_text().splitlines()][10:]  # after both were verified
    places = {side: {(pid, y) for who, pid, y in calls if who == side} for side in ("base", "head")}
    assert places["base"] == places["head"]
    assert len({pid for pid, _ in places["head"]}) == 2
    assert len(places["head"]) > 2
    assert all(int(y, 16) % 4096 == 0 for _, y in places["head"])
    assert sum(a[0] != b[0] for a, b in pairwise(calls)) > len(result.samples_ns) // 2


def test_every_timed_launch_sees_its_declared_in_place_input(tmp_path):
    body = "if (y[i] != 1.0f) abort(); y[i] += 2.0f * x[i];"
    base = scale.files(body=body, prefix=LIBC, **IN_PLACE)
    (result,) = compare_files(tmp_path, base, {}, measure_identical=True).results
    assert (result.status, result.base_status) == ("ok", "ok")
    assert len(result.base_samples_ns) >= 16


def test_harmless_feedback_lets_a_batch_share_one_copy(tmp_path):
    body = "if (y[i] != 1.0f) abort(); y[i] += 2.0f * x[i];"
    files = scale.files(body=body, prefix=LIBC, benchmark="harmless_feedback=True", cases=[{"n": 64}], **IN_PLACE)
    (result,) = run_files(tmp_path, files).results
    assert result.status == "crashed"


def test_each_side_sees_its_own_layout_in_a_buffer_sized_for_the_larger(tmp_path):
    base = scale.files(body=f"if (x[i] < 0) abort(); {scale.STORE}", prefix=LIBC)
    head = scale.files(
        body="if (x[8 * i] > 0) abort(); y[n - 1 - i] = -2.0f * x[8 * i];",
        prefix=LIBC,
        x='Buffer("x", offset=64, pack=lambda x: np.repeat(-x, 8))',
        y='Buffer("y", unpack=lambda y: y[::-1])',
    )
    (result,) = compare_files(tmp_path, base, head).results
    assert (result.status, result.base_status) == ("ok", "ok")
    assert result.verdict in ("slower", "faster", "same", "inconclusive")


def test_the_flush_is_outside_the_timed_region(tmp_path):
    (result,) = run_files(tmp_path, scale.files(cases=[{"n": 64}]), cache="cold").results
    assert min(result.samples_ns) * len(result.samples_ns) < result.measuring_s * 1e9 / 50


def library(steps, mark, language="c"):
    """Aborts when it is called by the other commit's kernel."""
    if language == "c":
        declare, value = f"static int marks[] = {{{mark}}};", "marks[0]"
    else:
        declare, value = f"template <int N> struct T {{ static inline int mark = {mark}; }};", "T<0>::mark"
    body = f"if ({value} != mark) abort(); for (int i = 0; i < n; i++) {{ {scale.slow(steps)} }}"
    linkage = 'extern "C"' * (language != "c")
    return f"{LIBC}{declare}\n{linkage} void work(float *x, float *y, int n, int mark) {{ {body} }}\n"


CALLER = "void work(float *, float *, int, int);\nvoid k(float *x, float *y, int n) {{ work(x, y, n, {}); }}\n"


@pytest.mark.parametrize(
    ("language", "soname"),
    [("c", "-Wl,-soname,libwork.so.1 && ln -sf libwork.so libwork.so.1"), ("c", ""), ("c++", "")],
)
def test_each_side_loads_its_own_library(tmp_path, language, soname):
    command = f"cd ../lib && gcc -x {language} -O2 -shared -fPIC work.c -o libwork.so {soname}"
    base = scale.bench(kernel=f'link=["../lib/libwork.so"], build=Build({command!r})')
    base |= {"scale/k.c": CALLER.format(1), "lib/work.c": library(20, 1, language)}
    head = {"scale/k.c": CALLER.format(2), "lib/work.c": library(200, 2, language)}
    (result,) = compare_files(tmp_path, base, head, budget=20).results
    assert (result.status, result.base_status, result.verdict) == ("ok", "ok", "slower")


@pytest.mark.parametrize(("steps", "verdict"), [(20, "same"), (200, "slower")])
def test_a_commit_that_changes_only_a_library(tmp_path, monkeypatch, steps, verdict):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "a longer name/lib"))
    command = "gcc -O2 -shared -fPIC ../lib/work.c -o ../lib/libwork.so"
    base = scale.bench(kernel=f'link=["../lib/libwork.so"], build=Build({command!r})')
    base |= {"scale/k.c": CALLER.format(1), "lib/work.c": library(20, 1)}
    write_files(tmp_path / "base", base)
    write_files(tmp_path / "a longer name", base | {"lib/work.c": library(steps, 1)})
    (result,) = measure_folders(tmp_path / "a longer name", tmp_path / "base", budget=20).results
    assert (result.verdict, result.identical) == (verdict, verdict == "same")


def generator(steps, log):
    (text,) = scale.source(body=scale.slow(steps)).values()
    return {"tools/generate.py": f"open({str(log)!r}, 'a').write('.')\nprint({text!r})\n"}


def test_a_commit_that_changes_only_a_generator_is_cached_by_commit(tmp_path):
    log = tmp_path / "log"
    bench = scale.bench(source='"made.c"', kernel='build=Build("python3 ../tools/generate.py > made.c")')
    for attempt, commits, runs in [(1, ("a", "b"), 2), (2, ("a", "b"), 2), (3, ("a", None), 3), (4, ("a", None), 4)]:
        base, head = tmp_path / f"base{attempt}", tmp_path / f"head{attempt}"
        write_files(base, bench | generator(20, log))
        write_files(head, bench | generator(200, log))
        (result,) = measure_folders(head, base, commits=commits, budget=20).results
        assert (result.verdict, len(log.read_text())) == ("slower", runs)


def test_a_build_that_declares_its_inputs_is_cached_by_them(tmp_path):
    log = tmp_path / "log"
    build = 'build=Build("python3 ../tools/generate.py > made.c", inputs=["../tools/*.py"])'
    for attempt, steps, runs in [(1, 20, 1), (2, 20, 1), (3, 21, 2)]:
        root = tmp_path / str(attempt)
        (result,) = run_files(root, scale.bench(source='"made.c"', kernel=build) | generator(steps, log)).results
        assert (result.status, len(log.read_text())) == ("ok", runs)


def test_a_failed_build_command_gives_its_output(tmp_path):
    (result,) = run_files(tmp_path, scale.files(kernel='build=Build("echo no rule; exit 2")')).results
    assert (result.status, result.message) == ("build_failed", "no rule")


@pytest.mark.parametrize(
    ("prefix", "kernel"),
    [
        ('#include "../headers/outer.h"\n', ""),
        ("#include <outer.h>\n", 'include=["../headers"]'),
        ('#define NAME "../headers/outer.h"\n#include NAME\n', ""),
        ("#include <outer.h>\n", 'flags=["-Iheaders"]'),
        ("#include <outer.h>\n", 'flags=["-Iheaders"], build=Build("true", inputs=["k.c"])'),
        ('/* first */ #include "../headers/outer.h"\n', ""),
    ],
)
def test_the_cache_sees_a_change_in_a_nested_header(tmp_path, prefix, kernel):
    base = scale.files(body="y[i] = FACTOR * x[i];", prefix=prefix, kernel=kernel)
    base |= {"headers/outer.h": '#include "inner.h"\n', "headers/inner.h": "#define FACTOR 2\n"}
    (result,) = compare_files(tmp_path, base, {"headers/inner.h": "#define FACTOR 3\n"}).results
    assert (result.base_status, result.status) == ("ok", "wrong")


def test_the_compiler_and_its_flags_can_be_axes(tmp_path):
    axes = {"cc": ["gcc", "clang", "absent-cc"], "level": ["2", "0"]}
    report = run_files(tmp_path, scale.files(axes=axes, kernel='compiler=variant.cc, flags=[f"-O{variant.level}"]'))
    assert [result.status for result in report.results] == ["ok"] * 4 + ["unsupported"] * 2
    assert all(result.code_diff for result in report.results[1:4])


def test_identical_code_is_timed_only_on_request(tmp_path):
    (quick,) = compare_files(tmp_path, scale.files(), {"README": "words"}).results
    (timed,) = compare_files(tmp_path, scale.files(), {}, measure_identical=True, threshold=20).results
    assert (quick.verdict, quick.identical, quick.base_samples_ns) == ("same", True, [])
    assert (timed.verdict, timed.identical) == ("same", True)
    assert timed.base_samples_ns


def test_identical_code_that_is_wrong_gets_no_time_and_is_not_new(tmp_path):
    (result,) = compare_files(tmp_path, scale.files(body=""), {}).results
    assert (result.status, result.base_status, result.verdict, result.time_ns) == ("wrong", "wrong", None, None)
    assert not result.newly_failing


def test_a_different_launch_is_not_identical(tmp_path):
    (result,) = compare_files(tmp_path, scale.files(), scale.bench(x='Buffer("x", offset=4)')).results
    assert not result.identical
    assert result.base_samples_ns


def test_a_changed_workload_is_not_a_regression(tmp_path):
    head = scale.files(body=scale.slow(200), inputs='{"x": x / 2}')
    (result,) = compare_files(tmp_path, scale.files(), head).results
    assert (result.verdict, result.notes[0]) == ("workload_changed", "the input x changed")
    assert result.change > 1


def test_a_reference_that_rounds_differently_is_the_same_problem(tmp_path):
    (result,) = compare_files(tmp_path, scale.files(), scale.bench(expected="np.nextafter(2 * x, 9)")).results
    assert (result.verdict, result.check_changed) == ("same", False)


def test_a_changed_tolerance_is_marked_and_excuses_nothing(tmp_path):
    (result,) = compare_files(
        tmp_path, scale.files(body="y[i] = 2.1f * x[i];"), scale.bench(benchmark="rtol=0.1")
    ).results
    assert (result.base_status, result.status, result.check_changed) == ("wrong", "wrong", True)


def test_a_benchmark_sets_its_own_threshold(tmp_path):
    (own,) = run_files(tmp_path, scale.files(benchmark="threshold=5")).results
    (given,) = run_files(tmp_path, {}, threshold=2).results
    assert (own.threshold, given.threshold) == (0.05, 0.02)


@pytest.mark.parametrize(
    ("before", "after", "rows"),
    [
        ({"tile": [4]}, {"tile": [8]}, [({"tile": 4}, {"tile": 8}, "same")]),
        ({}, {"tile": [4, 8]}, [({}, {"tile": 4}, "same"), (None, {"tile": 8}, "added")]),
        ({"tile": [4, 8]}, {}, [({"tile": 4}, {}, "same"), (None, {"tile": 8}, "removed")]),
    ],
)
def test_variants_are_matched_across_changed_axes(tmp_path, before, after, rows):
    report = compare_files(tmp_path, scale.files(axes=before), scale.bench(axes=after))
    assert [(result.base_variant, result.variant, result.verdict) for result in report.results] == rows


def test_cases_are_added_and_removed(tmp_path):
    report = compare_files(tmp_path, scale.files(), scale.bench(cases=[{"n": 64}]))
    rows = [(result.case["n"], result.verdict, result.status) for result in report.results]
    assert rows == [(64, "added", "ok"), (1024, "removed", None)]


def test_a_new_benchmark_measures_an_old_kernel_outside_its_folder(tmp_path):
    def kernel(steps):
        return {"src/k.c": scale.source(body=scale.slow(steps))["scale/k.c"]}

    (result,) = compare_files(tmp_path, kernel(20), kernel(200) | scale.bench(source='"../src/k.c"'), budget=20).results
    assert result.verdict == "slower"


def test_a_new_benchmark_measures_an_old_kernel_inside_its_folder(tmp_path):
    base, head = scale.source(body=scale.slow(20)), scale.files(body=scale.slow(200))
    assert compare_files(tmp_path, base, head, budget=20).results[0].verdict == "slower"


@pytest.mark.parametrize("folder", ["scale", "src"])
def test_a_new_kernel_is_added(tmp_path, folder):
    head = scale.bench(source=f'"../{folder}/k.c"') | {f"{folder}/k.c": scale.source()["scale/k.c"]}
    (result,) = compare_files(tmp_path, {"README": ""}, head).results
    assert (result.verdict, result.status, result.base_status) == ("added", "ok", None)
    assert result.time_ns > 0


def test_a_benchmark_is_removed_or_followed_to_its_new_folder(tmp_path):
    gone = dict.fromkeys(scale.files())
    (removed,) = compare_files(tmp_path / "a", scale.files(), gone | {"README": ""}).results
    (moved,) = compare_files(
        tmp_path / "b", scale.files(), gone | {f"new/{k}": v for k, v in scale.files().items()}
    ).results
    assert (removed.verdict, moved.verdict) == ("removed", "same")


def test_two_commits_python_never_meets(tmp_path):
    base = scale.files(
        body="y[i] = F * x[i];", expected="settings.F * x", more="import settings", prefix="#define F 2\n"
    )
    head = scale.source(body="y[i] = 3 * x[i];") | {"settings.py": "F = 3"}
    (result,) = compare_files(tmp_path, base | {"settings.py": "F = 2"}, head).results
    assert (result.status, result.base_status, result.verdict) == ("ok", "ok", "workload_changed")


def test_a_broken_base_is_said_and_head_still_verified(tmp_path):
    report = compare_files(tmp_path, scale.files(more="1 / 0"), scale.bench())
    assert [(result.status, result.change) for result in report.results] == [("ok", None)]
    assert "ZeroDivisionError" in report.gaps[0].reason
    assert not report.gaps[0].error


def test_throughput_comes_from_declared_bytes_and_operations(tmp_path):
    files = scale.files(benchmark="bytes=lambda case: 8 * case.n, operations=lambda case: case.n")
    (result,) = run_files(tmp_path, files).results
    assert result.gb_per_s == pytest.approx(8192 / result.time_ns)
    assert result.gflop_per_s == pytest.approx(1024 / result.time_ns)


def test_the_cache_sees_a_change_in_a_header_outside_the_repository(tmp_path, monkeypatch):
    monkeypatch.setenv("CPATH", str(tmp_path / "system"))
    files = scale.files(body="y[i] = FACTOR * x[i];", prefix="#include <factor.h>\n")
    for factor, status in [("2", "ok"), ("3.0", "wrong")]:
        write_files(tmp_path, {"system/factor.h": f"#define FACTOR {factor}\n"})
        assert run_files(tmp_path / "repository", files).results[0].status == status


def test_base_is_not_lent_the_working_trees_build_outputs(tmp_path):
    write_files(tmp_path / "head", {"scale/bench.py": "", "scale/k.o": ""})
    lender = Checkout(tmp_path / "head", files=("scale/bench.py",))
    assert lay_over(lender, tmp_path / "base", "scale", replace=False) == {"scale/bench.py"}
