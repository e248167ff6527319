"""A runner holds few copies of its buffers, and lets go of them and of the code that it loaded."""

import weakref
from pathlib import Path

import numpy as np
import pytest

from kernwatch.workers.backends.c.driver import CDriver
from kernwatch.workers.children.runner.__main__ import Runner
from kernwatch.workers.wire import messages as m
from kernwatch.workers.wire.channel import PULSE
from tests.repositories import write_files
from tests.workers import scale
from tests.workers.running import devices

NBYTES = 1 << 20


@pytest.fixture
def sizes(monkeypatch):
    """How many buffers' worth of the device's memory was held, after each allocation or release."""
    held, allocate = [0], CDriver.allocate

    def counted(driver, nbytes):
        memory = allocate(driver, nbytes)
        held.append(held[-1] + nbytes // NBYTES)
        weakref.finalize(memory, lambda: held.append(held[-1] - nbytes // NBYTES))
        return memory

    monkeypatch.setattr(CDriver, "allocate", counted)
    return held


def test_memory_and_code_are_freed(tmp_path, monkeypatch, sizes):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", "")
    monkeypatch.setattr("gc.freeze", lambda: None)
    write_files(tmp_path, scale.source() | {"pulse": "\0" * PULSE.size, "cache/empty": ""})
    runner, root = Runner(tmp_path), str(tmp_path)
    runner.open(m.Open(device=devices("c")[0], cache_dir=f"{root}/cache"))
    recipe = m.Recipe(source="scale/k.c", entry="k")
    artifact = runner.build(m.Compile(root=root, python_path=[], commit=None, recipe=recipe, scratch=root))
    count = m.Scalar(dtype="int32", hex=np.int32(NBYTES // 4).tobytes().hex())
    launch = m.Launch(recipe=recipe, args=[m.Pointer(buffer="x"), m.Pointer(buffer="y"), count], groups=[1])

    def buffers(value):
        np.full(NBYTES // 4, value, np.float32).tofile(tmp_path / str(value))
        x = m.Contents(role="input", nbytes=NBYTES, file=str(value))
        return {"x": x, "y": m.Contents(role="output", nbytes=NBYTES)}

    for case in (1, 2):
        parts = {"launches": [launch], "artifacts": [artifact], "buffers": buffers(case), "folder": root, "root": root}
        sides, unseen = [m.Side(id=index, **parts) for index in range(2)], m.Unseen(draw=1, buffers=buffers(3))
        (artifact,) = runner.verify(m.Verify(side=sides[0], unseen=unseen)).artifacts
        assert sizes[-1] == 2, "the starting contents, for the next variant"
        runner.arrange(m.Arrange(sides=sides, cache="warm", harmless_feedback=False))
        for _ in range(3):
            runner.time_block(m.TimeBlock(least_s=0))
            assert sizes[-1] == 5, "and the buffers, and the one answer that both sides gave"
        runner.verify_again(m.VerifyAgain(unseen=[unseen, unseen]))
        assert sizes[-1] == 2
    runner.arrange(m.Arrange(sides=[], cache="warm", harmless_feedback=False))
    assert (sizes[-1], max(sizes)) == (0, 7)
    assert not [line for line in Path("/proc/self/maps").read_text().splitlines() if root in line and "deleted" in line]
