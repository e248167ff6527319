"""Each side meets its own counterpart and its own files, under the stricter side's rules."""

import pytest

from kernwatch.reports.outcome import exit_code
from tests.workers import scale
from tests.workers.running import compare_files, run_files

LAX = "bench.check(lambda case, inputs, actual, expected: close(actual['y'], expected['y']))\n"
CLOSE = "def close(a, b): return np.allclose(a, b, {})"


@pytest.mark.parametrize(("before", "after"), [("", "threshold=90"), ("threshold=90", "")])
def test_the_stricter_threshold_applies_and_the_change_is_said(tmp_path, before, after):
    (result,) = compare_files(tmp_path, scale.files(benchmark=before), scale.bench(benchmark=after)).results
    assert result.threshold == 0.01
    assert result.notes[0].startswith(f"the threshold changed from {90 if before else 1}% to {90 if after else 1}%")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"benchmark": "rtol=0.1"}),
        ({}, {"more": LAX + CLOSE.format(0.1)}),
        ({"more": LAX + CLOSE.format(0.001)}, {"more": LAX + CLOSE.format(0.1)}),
    ],
    ids=["tolerance", "new check", "the check's helper"],
)
def test_head_cannot_loosen_the_check_that_it_is_held_to(tmp_path, before, after):
    (result,) = compare_files(tmp_path, scale.files(**before), scale.files(body="y[i] = 2.1f * x[i];", **after)).results
    assert (result.base_status, result.status, result.time_ns) == ("ok", "wrong", None)
    assert result.message.endswith("base's stricter one applies")


def test_a_looser_tolerance_alone_is_marked_and_another_problem_has_its_own(tmp_path):
    (alone,) = compare_files(tmp_path, scale.files(), scale.bench(benchmark="rtol=0.1")).results
    assert (alone.status, alone.verdict, alone.check_changed) == ("ok", "same", True)
    head = scale.files(body="y[i] = 3.1f * x[i];", expected="3 * x", benchmark="rtol=0.1")
    assert compare_files(tmp_path, scale.files(), head).results[0].verdict == "workload_changed"


@pytest.mark.parametrize(
    ("after", "rows"), [([80, 0], [(80, 80, "same"), (0, 0, "same")]), ([80], [(80, 80, "same"), (None, 0, "removed")])]
)
def test_each_variant_of_a_reordered_axis_meets_itself(tmp_path, after, rows):
    base = scale.files(body=scale.slow("STEPS"), axes={"steps": [0, 80]})
    results = compare_files(tmp_path, base, scale.bench(axes={"steps": after})).results
    assert [((one.base_variant or {}).get("steps"), one.variant["steps"], one.verdict) for one in results] == rows


def test_each_side_reads_its_own_data_file(tmp_path):
    read = 'static int f; if (!f) { FILE *p = fopen("scale/factor", "r"); fscanf(p, "%d", &f); fclose(p); }'
    base = scale.files(body=f"{read} y[i] = f * x[i];", prefix="#include <stdio.h>\n") | {"scale/factor": "2"}
    (result,) = compare_files(tmp_path, base, {"scale/factor": "3"}).results
    assert (result.base_status, result.status, result.newly_failing) == ("ok", "wrong", True)
    # Both are right only if each reads its own while they take turns.
    (result,) = compare_files(tmp_path, base, {"scale/factor": "3"} | scale.bench(expected="3 * x")).results
    assert (result.base_status, result.status, result.identical) == ("ok", "ok", False)
    assert result.base_samples_ns


def test_a_variant_with_a_mistake_in_its_arguments_fails_alone(tmp_path):
    arguments = '[Buffer("x"), 3, Buffer("z"), Buffer("x")][variant.kind]'
    report = run_files(tmp_path, scale.files(axes={"kind": [1, 0, 2, 3]}, x=arguments))
    assert [result.status for result in report.results] == ["build_failed", "ok", "build_failed", "ok"]
    assert report.results[0].message.startswith("scale/bench.py:18: TypeError: args[0] is a Python int")
    assert "Buffer('z') is neither an input" in report.results[2].message
    assert (report.gaps, exit_code(report), report.results[3].time_ns > 0) == ([], 1, True)
