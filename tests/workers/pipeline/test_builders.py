"""Builds that run side by side, ahead of the timing."""

import os
import subprocess

from kernwatch.workers.pipeline.kernels.runners import Runners
from tests.repositories import write_files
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


def test_many_quick_variants_are_cached_once_they_are_wanted_again(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0})
    monkeypatch.setenv("KERNWATCH_CACHE_DIR", str(tmp_path / "cache"))
    write_files(tmp_path / "k", scale.files(axes={"unused": list(range(9))}))
    subprocess.run(["gcc", "-shared", "k.c", "-o", "k.so"], cwd=tmp_path / "k/scale", check=True)
    ready_made = scale.bench(axes={"unused": list(range(9))}, source="'k.so'")  # quick on any machine

    kept = []
    for _ in range(3):
        assert [result.status for result in run_files(tmp_path / "k", ready_made).results] == ["ok"] * 9
        kept.append(len(list((tmp_path / "cache").rglob("*.tar"))))
    assert kept == [6, 9, 9]
