"""Builds that run side by side, ahead of the timing."""

import os

from kernwatch.workers.pipeline.kernels.runners import Runners
from tests.workers import scale
from tests.workers.running import run_files


def test_processes_are_started_for_builds_only_when_the_cache_lacks_them(tmp_path, monkeypatch):
    started, start = [], Runners._start
    monkeypatch.setattr(Runners, "_start", lambda runners: started.append(runners) or start(runners))
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 1})
    monkeypatch.setenv("KERNWATCH_CACHE_DIR", str(tmp_path / "cache"))
    files = scale.files(axes={"unused": list(range(6))})

    for runners in (3, 1):
        started.clear()
        report = run_files(tmp_path / f"with-{runners}", files)
        assert [result.status for result in report.results] == ["ok"] * 6
        assert len(set(started)) == runners
