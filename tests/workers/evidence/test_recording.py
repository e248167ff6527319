"""Both ways to sample a program."""

import subprocess

import pytest

from kernwatch.workers.evidence import native
from kernwatch.workers.evidence.profiles import events
from kernwatch.workers.evidence.profiles.profile import NoProfile
from kernwatch.workers.evidence.profiles.recording import recording

PROGRAM = """#include <time.h>
__attribute__((noinline)) void idle(void) { __asm__ volatile(""); }
__attribute__((noinline)) void spin(void) { for (volatile int i = 0; i < 1000000; i++); }
int main(void) { while (clock() < CLOCKS_PER_SEC / 4) idle(), spin(); }
"""


@pytest.mark.parametrize("events_refused", [False, True])
def test_the_samples_fall_in_the_function_that_runs(tmp_path, monkeypatch, events_refused):
    def refuse(*_):
        raise NoProfile

    program = tmp_path / "program"
    subprocess.run(["cc", "-O1", "-xc", "-", "-o", program], input=PROGRAM, text=True, check=True)
    if events_refused:
        monkeypatch.setattr(events, "sampling", refuse)
    with recording(None, 250_000, counters=False) as profile:
        subprocess.run([program], check=True)
    hits = native.hits(profile, lambda mapped: program if mapped.path == str(program) else None)
    [code] = native.sampled_code([hits], [[program]])
    assert max(code.functions.values(), key=lambda one: one.share).name == "spin"
