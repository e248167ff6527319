"""What becomes of a program's entries. The programs print their figures, so every verdict is exact."""

import subprocess

import psutil
import pytest

from kernwatch.reports.markdown import render_comment
from kernwatch.reports.outcome import exit_code
from kernwatch.workers import local
from kernwatch.workers.task import Options
from tests.repositories import Repository, write_files
from tests.suites import PATTERN, bench_file, by_entry, printing
from tests.workers.running import compare_files, run_files


def compare(root, base, changes, **options):
    return compare_files(root, base, changes, "command", **{"budget": 20} | options)


def test_times_and_rates_each_go_their_own_way(tmp_path):
    old = ["time: 10.00 ms", "rate: 10.00 GB/s", "scaled: 1000.0 us/run", "coarse: 3 ms", "kind: 5.000 ms"]
    new = ["time: 12.00 ms", "rate: 12.50 GB/s", "scaled: 1.000 ms", "coarse: 3 ms", "kind: 5.000 ops/s"]
    shared = ["size: 12 KiB", "twin: 1.000 s"]
    report = compare(tmp_path, printing(*old, *shared), printing(*new, *shared, "twin: 9.000 s"))
    assert by_entry(report, "status", "verdict") == {
        "time": ("ok", "slower"),
        "rate": ("ok", "faster"),
        "scaled": ("ok", "same"),
        "coarse": ("ok", "inconclusive"),
        "kind": ("ok", "workload_changed"),
        "size": ("unsupported", None),
        "twin": ("ok", "workload_changed"),
        "twin #2": ("ok", "added"),
    }
    time, rate, *_ = report.results
    assert (time.change, time.time_ns, rate.change, rate.gb_per_s) == pytest.approx((0.2, 12e6, -0.2, 12.5))
    assert rate.notes[0].startswith("12.5 GB/s, from 10.")
    assert "Unverified" in render_comment(report)


def test_a_check_verifies_and_a_failed_one_gives_no_time(tmp_path):
    files = printing("a: 1.000 ms", check="'sh check.sh'") | {"said/check.sh": "true"}
    passed = compare(tmp_path / "passed", files, {})
    assert by_entry(passed, "verdict", "verified") == {"a": ("same", True)}
    assert "nverified" not in render_comment(passed)
    failed = compare(tmp_path / "failed", files, {"said/check.sh": "echo 2 + 2 = 5; false"})
    assert by_entry(failed, "base_status", "status", "verified", "time_ns") == {"a": ("ok", "wrong", False, None)}
    assert "2 + 2 = 5" in failed.results[0].message and exit_code(failed) == 1


def test_a_check_that_names_its_own_folder_has_not_changed(tmp_path):
    files = printing("a: 1.000 ms", check="['test', '-f', __file__]")
    assert by_entry(compare(tmp_path, files, {}), "verified", "check_changed") == {"a": (True, False)}


@pytest.mark.parametrize(
    ("script", "status", "said"),
    [
        ("echo usage is run FILE", "crashed", ["the pattern matches nothing", "usage is run FILE"]),
        ("echo start; echo a: 1,5 ms", "crashed", ["line 2", "'1,5' is not a number"]),
        ("echo a: 1.000 ms; echo oops >&2; kill -SEGV $$", "crashed", ["signal 11", "oops"]),
        ("yes", "crashed", ["limit of 16 MiB"]),
        ("echo waiting; sleep 1234.5 & wait", "timed_out", ["--timeout", "waiting"]),
        ("[ -e ran ] && exit 3; touch ran; echo a: 1.000 ms", "crashed", ["on a later call", "status 3"]),
    ],
    ids=["no-match", "no-number", "crash", "flood", "hang", "later"],
)
def test_a_failure_says_what_was_printed(tmp_path, script, status, said):
    timeout = 1 if status == "timed_out" else 60
    [result] = compare(tmp_path, printing("a: 1.000 ms"), {"said/run.sh": script}, timeout=timeout).results
    assert (result.case, result.status, result.time_ns) == ({"entry": "a"}, status, None)
    assert all(text in result.message for text in said), result.message
    assert ["sleep", "1234.5"] not in [process.info["cmdline"] for process in psutil.process_iter(["cmdline"])]


def test_results_that_do_not_parse_get_the_line_and_the_reason(tmp_path):
    script = 'case $1 in *list*) echo BM_a;; *) printf "{\\n  oops" > "${5#*=}";; esac'
    files = {"bench.py": bench_file("sh run.sh", format="'google-benchmark'"), "run.sh": script}
    [result] = run_files(tmp_path, files, "command").results
    assert result.status == "crashed" and "line 2, column 3: not valid JSON" in result.message


def test_a_failed_build_fails_the_entries_that_base_has(tmp_path):
    files = printing("a: 1.000 ms", "b: 2.000 ms", build="Build('sh make.sh')") | {"said/make.sh": "true"}
    report = compare(tmp_path, files, {"said/make.sh": "echo 'x.c:1: error: no'; seq 2000; false"})
    assert by_entry(report, "base_status", "status") == dict.fromkeys("ab", ("ok", "build_failed"))
    assert "x.c:1: error: no" in report.results[0].message


def test_both_sides_have_paths_and_environments_of_one_length(tmp_path):
    script = 'echo "length: $(env | grep -v ^STACK_PADDING | wc -c).000 ns"; echo "path: ${#PWD}.000 ns"'
    report = compare(tmp_path, printing() | {"said/run.sh": script}, {})
    assert by_entry(report, "change") == {"length": (0,), "path": (0,)}


def test_a_commands_own_time(tmp_path):
    files = {"bench.py": bench_file("./work", format="'wall'", build="Build('cp work.sh work; chmod +x work')")}
    [result] = run_files(tmp_path, files | {"work.sh": "sleep 0.05"}, "command").results
    assert result.case == {"entry": "./work"} and result.time_ns >= 50e6
    assert not (tmp_path / "work").exists()


def test_a_suite_that_is_removed_whole_names_its_entries(tmp_path):
    files = printing("a: 1.000 ms")
    assert by_entry(compare(tmp_path, files | {"README": ""}, dict.fromkeys(files)), "verdict") == {"a": ("removed",)}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "either a format"),
        ({"format": "'gbench'"}, "not 'gbench'"),
        ({"pattern": "'(?P<name>.*)'"}, "lacks (?P<value>"),
        ({"pattern": repr(PATTERN), "build": "'make'"}, "Build('make')"),
    ],
)
def test_a_mistake_in_a_suite_is_named(tmp_path, arguments, cause):
    [gap] = run_files(tmp_path, {"bench.py": bench_file("./x", **arguments)}, "command").gaps
    assert gap.error and gap.reason.startswith("bench.py:2:") and cause in gap.reason


def test_a_library_of_the_working_tree_does_not_serve_both_sides(tmp_path, monkeypatch):
    build = "cc -shared lib/ms.c -o lib/libms.so && cc main.c -Llib -lms -o main"
    repository = Repository(tmp_path / "repository")
    files = {
        "bench.py": bench_file("./main", pattern=repr(PATTERN), build=f"Build({build!r})"),
        "main.c": '#include <stdio.h>\nint ms(void);\nint main(void) { printf("a: %d.000 ms", ms()); }',
        "lib/ms.c": "int ms(void) { return 1; }",
        ".gitignore": "*.so\nmain",
    }
    repository.commit(files, "Add it")
    write_files(tmp_path / "repository", {"lib/ms.c": "int ms(void) { return 2; }"})
    monkeypatch.chdir(tmp_path / "repository")
    subprocess.run(build, shell=True, check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "repository/lib"))
    report = local.compare("HEAD", None, None, None, local.Request(Options(budget=20), ["command"]))
    assert by_entry(report, "verdict") == {"a": ("slower",)}
