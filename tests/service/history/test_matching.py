"""Windows that slide along a series must not change what was found behind them."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from kernwatch.service.history.alerts.failures import failing_runs, reconcile_failures
from kernwatch.service.history.alerts.matching import assess, match, needs_more
from kernwatch.service.history.series.index import PairedChange
from kernwatch.service.history.series.windows import Reading, Window
from kernwatch.service.history.tables import Alert, Failure

BLANK = Reading(*[None] * len(Reading._fields))._replace(status="ok", value=1000.0)
CHAIN = [PairedChange(at - 1, at, 0, 1e-8, "same", 0.01, at) for at in range(2, 30)]


def window(start, links, end=30):
    readings = [BLANK._replace(position=at) for at in range(start, end)]
    return Window(readings, [link for link in links if start <= link.head < end], set(), start > 1, end < 30)


def refuted(seen, alert):
    last = seen.readings[-1].position
    return match(assess(seen, range(last - 1, last + 1), settled=(), higher_is_better=False), [alert])[1] == [alert]


@pytest.mark.parametrize("span", [(3, 30), (1, 8)], ids=["start", "end"])
def test_an_alert_stands_when_the_comparison_that_placed_it_leaves_the_window(span):
    links = [link._replace(variance=0.1, verdict="inconclusive") if link.head == 6 else link for link in CHAIN]
    pin = PairedChange(1, 11, 0.5, 1e-6, "slower", 0.01, 99)
    (found,) = assess(window(1, [*links, pin]), range(1, 12), settled=(), higher_is_better=False).findings
    assert (found.base, found.head) == (5, 6)
    alert = Alert(id=1, kind=found.kind, base_position=5, position=6, shift=found.shift, job_id=found.job_id)
    assert not refuted(window(span[0], [*links, pin], span[1]), alert)
    assert refuted(window(1, [*links, pin, pin._replace(shift=0, verdict="same", job_id=100)]), alert)


def test_an_unpaired_alert_before_a_short_window_stands():
    assert not refuted(window(20, CHAIN), Alert(id=1, kind="unpaired", base_position=5, position=6, shift=0.5))


def test_a_short_window_does_only_for_a_paired_commit_at_the_tip():
    tip, pin = range(28, 30), PairedChange(1, 29, 0, 1e-8, "same", 0.01, 99)
    assert not needs_more(window(20, CHAIN), tip)
    assert needs_more(window(20, CHAIN), range(24, 26))
    assert needs_more(window(20, [*CHAIN, pin]), tip)
    assert not needs_more(window(20, CHAIN[:-3] + CHAIN[-2:]), tip)
    assert needs_more(window(20, CHAIN[-2:]), tip)


@example([(1, True), (2, True), (3, True), (4, False), (1, False)])
@given(st.lists(st.tuples(st.integers(1, 14), st.booleans()), max_size=40))
def test_failures_found_a_few_commits_at_a_time_are_those_of_the_whole_series(arrivals):
    """Commits are measured in any order, and again with another outcome."""
    series, stored = {}, []
    for position, fails in arrivals:
        series[position] = BLANK._replace(position=position, status="wrong" if fails else "ok")
        readings = [series[at] for at in sorted(series)]
        at = readings.index(series[position])
        near = Window(readings[max(at - 2, 0) : at + 3], [], set(), at >= 2, at + 3 <= len(readings))
        for run, known in reconcile_failures(near, stored):
            failure = known or Failure(triage="open")
            failure.position = run.first.position
            if known is None:
                failure.set_state(ended=run.after is not None, by=run.after)
                stored.append(failure)
        found = sorted(
            (each.position, each.closed_position) for each in stored if each.closed_position or not each.ended
        )
        assert found == [(run.first.position, run.after) for run in failing_runs(Window(readings, [], set()))]
