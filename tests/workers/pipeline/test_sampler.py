"""The stopping rule, fed blocks whose times a test chooses, on a clock that only blocks move."""

import math
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from kernwatch.reports.models import Device
from kernwatch.reports.statistics import LOOKS
from kernwatch.workers.host.child import ChildFailed
from kernwatch.workers.pipeline import timing
from kernwatch.workers.pipeline.candidate import Candidate
from kernwatch.workers.pipeline.source import BlockSource
from kernwatch.workers.wire.messages import Samples


class Chosen(BlockSource):
    """`change(block's number, whether it is in the second process)` gives a log ratio or a failure, after 1 s."""

    device = Device(backend="c", name="Chosen", hardware="cpu")

    def __init__(self, change):
        self.change, self.clock, self.fresh = change, 0, []
        self._fresh = False

    def blocks(self, wanted):
        return {sides: self._block(sides) for sides in wanted}

    def _block(self, sides):
        change = self.change(self.clock, self._fresh)
        self.clock += 1
        self.fresh.append(self._fresh)
        if isinstance(change, ChildFailed):
            return change
        # No two blocks tie.
        times = [1000.0, 1000 * math.exp(change + (-1) ** self.clock * self.clock * 1e-7)]
        return Samples(samples=[[time] * 4 for time in times[: len(sides)]], tick_ns=0)

    @contextmanager
    def afresh(self):
        self._fresh = True
        yield


@pytest.fixture
def sample(monkeypatch):
    def sample(change, *, sides=2, entries=1, threshold=0.01, share=1.0, budget_s=1000):
        source = Chosen(change if callable(change) else lambda number, fresh: change)
        monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: source.clock))
        method = timing.Method("warm", False, threshold, share, False, budget_s, 30)
        wanted = [tuple(Candidate(variant={}) for _ in range(sides)) for _ in range(entries)]
        timings = timing.Sampler(source, method, wanted).run()
        first = timings.get(wanted[0])
        estimate = first and first.estimate
        return SimpleNamespace(
            verdict=estimate and estimate.verdict, estimate=estimate, timing=first, fresh=source.fresh, sides=wanted[0]
        )

    return sample


@pytest.mark.parametrize(
    ("ratio", "threshold", "verdict"),
    [
        (1.009, 0.01, "same"),
        (1.011, 0.01, "slower"),
        (0.991, 0.01, "same"),
        (0.989, 0.01, "faster"),
        (1.04, 0.05, "same"),
    ],
)
def test_the_threshold_divides_the_verdicts(sample, ratio, threshold, verdict):
    done = sample(math.log(ratio), threshold=threshold)
    assert (done.verdict, done.estimate.change) == (verdict, pytest.approx(ratio - 1, abs=1e-5))


def test_equal_kernels_stop_at_the_first_look_in_one_process(sample):
    assert sample(0).fresh == [False] * LOOKS[0]


@pytest.mark.parametrize("ratio", [0.5, 2])
def test_a_flag_needs_eight_blocks_from_a_second_process(sample, ratio):
    done = sample(math.log(ratio))
    assert done.fresh == [False] * 8 + [True] * 8
    assert done.estimate.interval == pytest.approx((ratio - 1, ratio - 1), abs=1e-4)


@pytest.mark.parametrize("second", [0.002, -0.012], ids=["under the threshold", "the other way"])
def test_a_second_process_that_sees_something_else_confirms_nothing(sample, second):
    def change(number, fresh):
        return second if fresh else 0.5

    assert sample(change, budget_s=8).verdict != "slower"


def test_a_second_process_that_is_unsure_confirms_nothing(sample):
    unsure = [0.3, 0.3, 0.3, -0.05, 0.3, -0.06, 0.3, -0.07]
    done = sample(lambda number, fresh: unsure[number % 8] if fresh else 0.3, budget_s=8)
    assert (done.verdict, len(done.fresh)) == ("inconclusive", 16)


def test_a_larger_report_needs_more_blocks_for_a_flag(sample):
    assert [len(sample(0.1, share=share).fresh) for share in (1, 0.01, 0.001, 0.00005)] == [16, 24, 24, 32]


def test_a_wide_interval_around_no_change_is_not_the_same(sample):
    for change in (-0.008, 0.008):
        done = sample(lambda number, fresh, change=change: change + (-1) ** number * 0.006, budget_s=12)
        assert done.verdict == "inconclusive"


def test_an_open_comparison_ends_at_its_budget_or_at_the_last_look(sample):
    runs = [
        sample(lambda number, fresh: 0.3 * math.sin(2.4 * number), budget_s=budget_s) for budget_s in (2, 20.5, 1000)
    ]
    assert [(done.verdict, len(done.fresh)) for done in runs] == [("inconclusive", n) for n in (8, 20, LOOKS[-1])]


def test_comparisons_that_share_rounds_each_have_their_own_budget(sample):
    done = sample(lambda number, fresh: (-1) ** (number // 2) * 0.3, entries=2, budget_s=20.5)
    assert len(done.timing.blocks) == 20


def test_a_kernel_alone_takes_three_blocks_or_its_budget(sample):
    assert [len(sample(0, sides=1, budget_s=budget_s).fresh) for budget_s in (100, 1)] == [3, 1]


@pytest.mark.parametrize(
    ("status", "side", "statuses"),
    [
        ("wrong", 0, ["wrong", "ok"]),
        ("crashed", 1, ["ok", "crashed"]),
        ("wrong", 2, ["ok", "wrong"]),
        ("unsupported", 2, ["unsupported"] * 2),
    ],
)
def test_a_failure_in_a_late_block_leaves_no_time_and_is_put_on_its_side(sample, status, side, statuses):
    done = sample(lambda number, fresh: ChildFailed(status, "it broke", side) if number == 12 else 0.1)
    assert (done.timing, [each.status for each in done.sides]) == (None, statuses)
