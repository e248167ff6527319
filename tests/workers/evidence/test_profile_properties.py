"""What a profiler wrote is what is read."""

import csv
import io
import mmap
import os
import struct
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernwatch.workers.evidence.profiles import events, nsight
from kernwatch.workers.evidence.profiles.profile import Mapped, Profile

pytestmark = pytest.mark.parser

WORDS, PROCESSES = st.integers(0, 2**64 - 1), st.integers(1, 2**22)
SAMPLES = st.tuples(PROCESSES, PROCESSES, WORDS)
MAPS = st.builds(
    Mapped, WORDS, WORDS, WORDS, st.binary(max_size=60).map(lambda name: os.fsdecode(name.split(b"\0")[0]))
)
METRIC = "smsp__inst_executed.sum"


def record(event):
    """As perf_event_open(2) lays out a mapping, a sample and a count of lost samples."""
    match event:
        case Mapped(start, size, offset, path):
            kind, body = 1, struct.pack("IIQQQ", 7, 7, start, size, offset) + os.fsencode(path) + b"\0"
        case (process, thread, address):
            kind, body = 9, struct.pack("QII", address, process, thread)
        case lost:
            kind, body = 2, struct.pack("QQ", 0, lost)
    body += bytes(-len(body) % 8)
    return struct.pack("IHH", kind, 0, 8 + len(body)) + body


@given(happened=st.lists(SAMPLES | MAPS | WORDS, max_size=30), laps=st.integers(1, 2**40), back=st.integers(0, 200))
def test_performance_events_are_read_once_wherever_the_ring_wraps(happened, laps, back):
    data, tail, profile = b"".join(map(record, happened)), laps * mmap.PAGESIZE - 8 * back, Profile()
    with mmap.mmap(-1, 2 * mmap.PAGESIZE) as ring:
        struct.pack_into("QQ", ring, 1024, tail + len(data), tail)
        for at, byte in enumerate(data, tail):
            ring[mmap.PAGESIZE + at % mmap.PAGESIZE] = byte
        for _ in range(2):
            events._drain(ring, profile)
    assert profile.samples == Counter(one for one in happened if type(one) is tuple)
    assert profile.maps.get(7, []) == [one for one in happened if isinstance(one, Mapped)]


@given(kernels=st.lists(st.tuples(st.text('a<>(), "*', min_size=1), st.none() | st.integers(0, 2**50)), max_size=5))
def test_each_kernel_has_its_own_figures_whatever_it_is_called(kernels):
    rows = [[at, name, "n/a" if count is None else f"{count:,}"] for at, (name, count) in enumerate(kernels)]
    csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL).writerows(
        [["ID", "Kernel Name", METRIC], ["", "", "inst"], *rows]
    )
    assert [one.get(METRIC) for one in nsight.read_figures(text.getvalue())] == [count for _, count in kernels]
