"""Confirming flags, the times that are reported, and crowded CPU drivers."""

import numpy as np
import pytest

from kernwatch.reports.statistics import LOOKS
from kernwatch.workers.children.runner.crowding import Crowding
from kernwatch.workers.pipeline.pace import Pace
from kernwatch.workers.wire.messages import Block
from tests.workers import scale
from tests.workers.running import compare_files, run_files

PROCESS = """
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
static int in_first_process(const char *path) {
    static int first;
    if (!first) {
        FILE *log = fopen(path, "a+");
        fprintf(log, "%d\\n", getpid());
        rewind(log);
        fscanf(log, "%d", &first);
        fclose(log);
    }
    return first == getpid();
}
"""


def test_each_flag_is_confirmed_in_a_process_of_its_own_and_times_follow_the_baseline(tmp_path):
    log = tmp_path / "log"
    bodies = {steps: f'if (i == 0) in_first_process("{log}"); {scale.slow(steps)}' for steps in (20, 200, 400, 600)}
    baseline, *others = run_files(tmp_path, scale.choices("c", bodies, PROCESS), budget=20).results
    assert [other.verdict for other in others] == ["slower"] * 3
    assert len(set(log.read_text().split())) == 1 + 3
    for other in others:
        uneven = any("only some calls" in note for note in other.notes)
        assert uneven or other.time_ns == pytest.approx(baseline.time_ns * (1 + other.change))


@pytest.mark.parametrize(("ending", "message"), [("abort()", "signal 6"), ("exit(0)", "exited with status 0")])
def test_a_crash_in_the_confirming_process_is_pinned_on_its_kernel(tmp_path, ending, message):
    bodies = {
        "baseline": scale.slow(20),
        "crashes": f'if (i == 0 && !in_first_process("{tmp_path / "log"}")) {ending}; {scale.slow(200)}',
        "slower": scale.slow(300),
    }
    results = scale.by_name(bodies, run_files(tmp_path, scale.choices("c", bodies, PROCESS), budget=20))
    assert (results["crashes"].status, results["crashes"].time_ns) == ("crashed", None)
    assert message in results["crashes"].message
    assert results["slower"].verdict == "slower"


def test_a_change_in_one_process_alone_is_not_flagged(tmp_path):
    """Both sides are one source, so that nothing else differs."""
    choose = f'static int steps; if (i == 0) steps = in_first_process("{tmp_path / "log"}") && SLOW ? 200 : 20;'
    body = choose + scale.slow("steps")
    base = scale.files(body=body, prefix=f"{PROCESS}volatile int SLOW = 0;\n")
    head = scale.source(body=body, prefix=f"{PROCESS}volatile int SLOW = 1;\n")
    (result,) = compare_files(tmp_path, base, head, threshold=50, budget=20).results
    assert result.verdict == "same"


@pytest.mark.parametrize("budget", [6, 60])
@pytest.mark.parametrize("between_loads", [0, 0.1])
def test_an_open_verdict_starts_with_short_blocks_and_uses_its_budget(budget, between_loads):
    rng, pace, blocks, lengths = np.random.default_rng(0), Pace("cpu", budget), [], []
    while len(blocks) < LOOKS[-1] and (spent := sum(lengths) + 0.002 * len(blocks)) < budget:
        lengths.append(pace.next_block_s(blocks, spent))
        samples = 1000 * np.exp(rng.normal(0, between_loads, (2, 1)) + rng.normal(0, 0.01, (2, 8)))
        blocks.append(Block(samples=samples.tolist(), tick_ns=0, outputs=[[], []]))
    assert set(lengths[:48]) == {0.006}
    assert 0.9 * budget < spent < 1.1 * budget


def test_damage_that_either_side_may_have_done_is_heads_to_explain(tmp_path):
    marker = tmp_path / "marker"
    once = f'static int calls; if (i == 0 && ++calls == 6 && access("{marker}", 0))'
    once += f'{{ fclose(fopen("{marker}", "w")); x[n] = 0; }}'
    (result,) = compare_files(tmp_path, scale.files(), scale.source(body=scale.STORE + once, prefix=PROCESS)).results
    assert (result.status, result.base_status, result.newly_failing) == ("wrong", "ok", True)
    assert "one of the two sides" in result.message


def test_one_opencl_program_can_be_launched_twice_by_each_side(tmp_path):
    twice = "\nbench._kernels['opencl'] = lambda case, variant: [kernel(case, variant)] * 2"
    report = run_files(
        tmp_path, scale.files("opencl", axes={"unused": [0, 1]}, more=twice), "opencl", measure_identical=True
    )
    assert [result.status for result in report.results] == ["ok", "ok"]
    assert report.results[1].base_samples_ns


def test_an_opencl_group_that_the_kernel_cannot_take_is_unsupported(tmp_path):
    files = scale.files("opencl", prefix="__attribute__((reqd_work_group_size(32, 1, 1))) ")
    (result,) = run_files(tmp_path, files, "opencl").results
    assert (result.status, result.message) == (
        "unsupported",
        "this device cannot run this kernel in groups of this size",
    )


def crowding_after(base, head):
    """One undisturbed block, in which every launch used 200 ns of processor time."""
    crowding = Crowding(2)
    assert crowding.uncrowded([base, head], [[200] * len(base)] * 2) == [base, head]
    return crowding


def test_a_side_that_never_had_the_cores_is_compared_by_processor_time():
    samples = crowding_after([100] * 10, [100] * 10).uncrowded([[100, 180], [206, 190]], [[200, 200], [206, 206]])
    assert samples == [pytest.approx([100, 100]), pytest.approx([103, 103])]


def test_a_block_with_few_crowded_launches_stays_as_measured():
    samples = [[100, 180, 101, 102], [206, 104, 104, 103]]
    assert crowding_after([100] * 10, [100] * 10).uncrowded(samples, [[200] * 4] * 2) == samples


def test_a_block_in_which_half_the_launches_were_crowded_is_compared_by_processor_time():
    samples = crowding_after([100] * 10, [100] * 10).uncrowded([[100, 180], [206, 104]], [[200, 200], [208, 208]])
    assert samples == [pytest.approx([100, 100]), pytest.approx([104, 104])]


def test_one_lucky_launch_does_not_make_a_side_more_parallel():
    samples = Crowding(2).uncrowded([[100, 200, 220, 300], [204, 310, 200, 420]], [[200] * 4, [204] * 4])
    assert np.divide(samples[1], samples[0]) == pytest.approx(1.02)


def test_a_side_that_is_less_parallel_is_not_taken_for_crowded():
    samples = [[100, 100], [400, 400]]
    assert crowding_after([100] * 10, [200] * 10).uncrowded(samples, [[200, 200]] * 2) == samples
