"""A side that is slow on only a few calls must not pass for the same, or for faster."""

from collections import Counter

import numpy as np
import pytest

from kernwatch.workers.pipeline.timing import Method, _Tally
from kernwatch.workers.wire.messages import Samples
from tests.workers import scale
from tests.workers.running import compare_files, devices

METHOD = Method(
    cache="warm", harmless_feedback=False, threshold=0.01, share=1 / 40, measure_identical=True, budget_s=6, timeout_s=1
)


def at_random(rng, calls):
    return np.where(rng.random(calls) < 0.04, 8, 1)


def every_25th(rng, calls):
    return np.where(np.arange(1, calls + 1) % 25, 1, 8)


def never(rng, calls):
    return np.ones(calls)


def stalled(rng, calls):
    return np.where(rng.random(calls) < 0.01, 1 + 3 * rng.random(calls), 1)


def decide(rng, call_s, base, head, change=0.0, sharing=1):
    """The real stopping rule and pace, on a simulated clock. sharing: how many processes take turns on the core."""
    tally = _Tally(devices("c")[0], METHOD)
    while True:
        calls = 2 * max(1, round(tally.next_block_s() / sharing / call_s / 4))
        sides = [base(rng, calls), head(rng, calls) * (1 + change)]
        times = np.array(sides) * call_s * np.exp(rng.normal(0, 0.003, (2, calls)))
        if tally.add(Samples(samples=(times * 1e9).tolist(), tick_ns=0, calls=1), sharing * (times.sum() + 4 * call_s)):
            return tally.timing


@pytest.mark.parametrize("change", [0, -0.05])
@pytest.mark.parametrize("slow", [at_random, every_25th])
@pytest.mark.parametrize("call_s", [1e-4, 1e-3, 1e-2])
def test_a_quarter_more_time_in_a_few_calls_is_neither_same_nor_faster(call_s, slow, change):
    rng = np.random.default_rng(1)
    verdicts = Counter(decide(rng, call_s, never, slow, change).estimate.verdict for _ in range(20))
    assert verdicts["same"] + verdicts["faster"] <= (slow is at_random)  # 150 calls can all be quick by chance
    assert call_s > 1e-3 or verdicts["slower"] >= 16


def test_a_long_block_that_a_busy_machine_cut_short_is_asked_for_again():
    rng = np.random.default_rng(4)
    verdicts = {decide(rng, 1e-3, never, every_25th, sharing=8).estimate.verdict for _ in range(10)}
    assert verdicts <= {"slower", "inconclusive"}


def test_where_the_budget_ends_first_the_mean_is_reported():
    estimate = decide(np.random.default_rng(2), 1e-2, never, every_25th).estimate
    assert estimate.verdict == "inconclusive"
    assert estimate.mean_change == pytest.approx(0.22, abs=0.07)


@pytest.mark.parametrize("call_s", [1e-4, 1e-3, 1e-2, 0.2])
def test_stalls_that_hit_both_sides_alike_leave_equal_kernels_the_same(call_s):
    rng = np.random.default_rng(3)
    verdicts = Counter(decide(rng, call_s, stalled, stalled).estimate.verdict for _ in range(40))
    assert verdicts["same"] >= 37
    assert verdicts["slower"] + verdicts["faster"] == 0


def test_a_real_kernel_that_is_slow_on_every_25th_call(tmp_path):
    def body(factor):
        count = f"static int calls, steps; if (i == 0) steps = ++calls % 25 ? 200 : 200 * {factor};"
        return count + scale.slow("steps")

    (result,) = compare_files(tmp_path, scale.files(body=body(1)), scale.source(body=body(16)), budget=10).results
    assert result.verdict in ("slower", "inconclusive")
    assert result.verdict == "inconclusive" or result.change > 0.2
