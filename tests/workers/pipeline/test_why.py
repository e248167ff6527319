"""Reasons, from a change in a source to its result. Every change is several-fold, so no verdict depends on the load."""

import shutil

import pytest

from kernwatch.workers.host.child import ChildFailed
from kernwatch.workers.pipeline.kernels.rig import Rig
from tests import suites
from tests.workers import scale
from tests.workers.calls import doubling
from tests.workers.running import BACKENDS, compare_files, run_files

CHAIN = "float v = x[i], w = v + 1.0f; for (int s = 0; s < n >> 2; s++) v = {}; y[i] = v < 9.0f ? 2.0f * x[i] : v;"
QUICK, DIVIDING = CHAIN.format("v * 0.25f + w"), CHAIN.format("w / (w + w / (w + w / (w + w / (w + v))))")


def changed(root, backend, before=QUICK, after=DIVIDING, **options):
    base, head = scale.files(backend, before), scale.source(backend, after)
    [result] = compare_files(root, base, head, backend, budget=6, **options).results
    return result


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_first_reason_names_the_function_and_the_cause(tmp_path, backend):
    result = changed(tmp_path, backend)
    first = result.why[0]
    assert (result.verdict, first.kind) == ("slower", "division"), result.why
    assert first.text.startswith("`main`: " if backend == "vulkan" else "`k`: ") and "(none before)" in first.text
    assert "div" in result.hot_loop.text.lower() and "div" not in result.base_hot_loop.text.lower()
    assert all(reason.kind != "unavailable" for reason in result.why)


def test_explain_gives_a_source_line_and_a_gain_is_told_the_right_way_round(tmp_path):
    base = scale.files("c", DIVIDING, prefix="\n\n", kernel='flags=["-g"]')
    [result] = compare_files(tmp_path, base, scale.source("c", QUICK), budget=6, explain=True).results
    assert (result.verdict, result.why[0].text) == ("faster", "`k`: its hot loop has no divisions (4 before).")
    assert any(reason.text.endswith("fall on `k.c:3` before.") for reason in result.why), result.why


def test_explain_samples_a_cuda_kernel_or_says_why_not(tmp_path):
    result = changed(tmp_path, "cuda", explain=True)
    assert result.why[0].kind == "division", result.why
    assert "MUFU" in result.hot_loop.text or "Nsight Compute" in result.why[-1].text
    assert shutil.which("ncu") or "not installed" in result.why[-1].text


def test_a_variant_is_compared_with_the_baseline_and_not_with_before(tmp_path):
    baseline, variant = run_files(tmp_path, scale.choices("c", {"quick": QUICK, "slow": DIVIDING}), budget=6).results
    assert not baseline.why and "4 divisions (none in the baseline)" in variant.why[0].text


def test_a_failure_to_gather_evidence_leaves_the_verdict(tmp_path, monkeypatch):
    def fail(*_):
        raise ChildFailed("crashed", "the `profiler` fell over\nand more", 0)

    monkeypatch.setattr(Rig, "evidence", fail)
    result = changed(tmp_path, "c")
    assert (result.status, result.verdict, result.hot_loop) == ("ok", "slower", None)
    assert [reason.kind for reason in result.why] == ["unknown", "unavailable"]
    assert result.why[1].text == "Not available: some of the evidence (`the 'profiler' fell over`)."


def test_a_call_is_put_down_to_its_new_line(tmp_path):
    base = {"double/bench.py": doubling.BENCH, "mylib.py": "def double(x):\n    return 2 * x\n"}
    head = {"mylib.py": "def double(x):\n    sorted(x.tolist() * 8)\n    return 2 * x\n"}
    [result] = doubling.compare(tmp_path, base, head).results
    assert (result.verdict, result.why[0].function) == ("slower", "double")
    assert "now runs the line `sorted(x.tolist() * 8)` at `mylib.py:2`" in result.why[0].text


def test_a_program_that_only_prints_another_figure_has_no_cause(tmp_path):
    base, head = suites.printing("dot: 1.000 ms", "sum: 1.000 ms"), suites.printing("dot: 2.000 ms", "sum: 1.000 ms")
    results = suites.by_entry(compare_files(tmp_path, base, head, "command"), "verdict", "why")
    assert results["sum"] == ("same", [])
    [reason] = results["dot"][1]
    assert reason.kind == "unknown" and reason.text.startswith("Nothing that was measured accounts for the change")
