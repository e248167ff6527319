"""From a GPU's activity records to a call's time and its table, on records that the test makes up."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernwatch.workers.backends.python.cupti import Activity
from kernwatch.workers.children.caller.clocks import Window, share_out, table
from kernwatch.workers.wire.channel import Failed


def call_at(start):
    """A copy that restores an input, then a call: two kernels that overlap, and a result that it waits for."""
    records = [
        ("copy", "device to device", 0, 90, 4096),
        ("fill", "with 0xb7", 100, 101, 3),
        ("sync", "device", 95, 105, None),
        ("kernel", "long", 200, 400, None),
        ("kernel", "short", 350, 450, None),
        ("copy", "device to host", 500, 510, 4),
        ("sync", "stream", 460, 520, None),
        ("sync", "device", 530, 540, None),
        ("fill", "with 0xe7", 600, 601, 3),
        ("sync", "device", 590, 610, None),
    ]
    return [
        Activity(
            kind, name, start + begin, start + end, start + order, nbytes, (32, 0, 8, 128) if kind == "kernel" else None
        )
        for order, (kind, name, begin, end, nbytes) in enumerate(records)
    ]


def test_a_call_gets_its_own_work_and_none_of_the_clocks():
    windows, late = [Window(1), Window(1)], Activity("kernel", "late", 9000, 9001, 9000)
    assert share_out([late, *call_at(2000), *call_at(1000)], windows) == [late]
    assert [window.device_ns for window in windows] == [260, 260]
    assert [(row.kind, row.name, row.count, row.time_ns, row.bytes, row.registers) for row in table(windows)] == [
        ("kernel", "long", 1, 200, None, 32),
        ("kernel", "short", 1, 100, None, 32),
        ("sync", "stream", 1, 60, None, None),
        ("copy", "device to host", 1, 10, 4, None),
    ]


def test_lost_records_give_no_time():
    with pytest.raises(Failed, match="lost records"):
        share_out(call_at(1000), [Window(1), Window(1)])


@given(st.lists(st.tuples(st.integers(1, 60), st.integers(1, 20))))
def test_device_time_is_the_time_for_which_anything_runs(spans):
    window = Window(1, [Activity("kernel", "", start, start + length, 0) for start, length in spans])
    assert window.device_ns == len({tick for start, length in spans for tick in range(start, start + length)})
