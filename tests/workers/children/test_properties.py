"""What holds for any log of strace, and for any output of a checker."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernwatch.workers.children.checker.tools import Checker
from kernwatch.workers.children.runner.cache.trace import Unknown, read_log
from tests.damage import damaged_text

pytestmark = pytest.mark.parser

CALLS = {
    "found": ('openat(AT_FDCWD<{folder}>, "{name}", O_RDONLY|O_CLOEXEC', ") = 3<{folder}>"),
    "missed": ('access("{name}", X_OK', ") = -1 ENOENT (No such file or directory)"),
    "made": ('openat(AT_FDCWD<{folder}>, "{name}", O_WRONLY|O_CREAT|O_TRUNC, 0666', ") = 4<{folder}>"),
    "changed": ('unlink("{name}"', ")    = 0"),
}
USES = st.lists(st.tuples(st.text('a "<>,=)\n\\é', min_size=1), st.sampled_from(list(CALLS)), st.booleans()))


def escaped(text):
    return "".join(f"\\x{byte:02x}" for byte in text.encode())


def log_of(uses):
    """Each call is a process's own, and an interrupted one ends after all the others."""
    lines, later = [f'1 access("{escaped("/dev/kernwatch-begin")}", F_OK) = -1 ENOENT (No such file)'], []
    for process, (name, use, interrupted) in enumerate(uses, 2):
        start, end = (part.format(folder=escaped("/w"), name=escaped(name)) for part in CALLS[use])
        lines += [f"1 vfork() = {process}", f"{process}  {start}{' <unfinished ...>' if interrupted else end}"]
        later += [f"{process}  <... call resumed>{end}"] * interrupted + [f"{process}  +++ exited with 0 +++"]
    return "\n".join([*lines, *later, f'1 access("{escaped("/dev/kernwatch-end")}", F_OK) = -1 ENOENT'])


@given(USES, st.data())
def test_a_trace_gives_every_path_in_order_and_a_cut_one_is_not_believed(uses, data):
    log = log_of(uses)
    assert list(read_log(log, "1", "/w"))[1:] == [(f"/w/{name}", use) for name, use, _ in uses]
    with pytest.raises(Unknown):
        list(read_log(log[: data.draw(st.integers(0, log.rindex("F_OK")))], "1", "/w"))


@given(damaged_text("==7==ERROR: Invalid read at pc 0x7f thread T0\n  #0 0x4f in k k.c:3\nallocated by\n  #0 m.c:1\n"))
def test_a_finding_is_reported_whatever_surrounds_it(output):
    finding = Checker(name="tool", start="Invalid read", detail="#0").finding(output)
    assert (finding is not None) == ("Invalid read" in output)
    assert finding is None or finding.startswith("tool: ")
