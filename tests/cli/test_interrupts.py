"""Ctrl-C, a closed terminal and a full disk lose no result and leave nothing behind."""

import json
import os
import pty
import signal
import subprocess
import time

import psutil
import pytest

from tests.cli.test_local_commands import KERNWATCH, C
from tests.repositories import Repository
from tests.workers import scale


@pytest.mark.parametrize(
    ("number", "command"),
    [(signal.SIGINT, ["run"]), (signal.SIGTERM, ["compare", "HEAD"]), (signal.SIGHUP, ["compare", "HEAD", "HEAD"])],
)
def test_a_signal_gives_the_results_so_far_and_leaves_no_process_and_no_file(tmp_path, number, command):
    marker, scratch, page = tmp_path / "started", tmp_path / "scratch", tmp_path / "report.html"
    scratch.mkdir()
    stalls = f'build=Build("touch {marker}; sleep 100") if variant.kind == 2 else None'
    Repository(tmp_path / "repository").commit(
        scale.files(body=scale.slow("KIND"), axes={"kind": [0, 1, 2]}, kernel=stalls)
    )
    argv = [KERNWATCH, *command, *C, "--json", "--html", page]
    window, terminal = pty.openpty()
    options = {"cwd": tmp_path / "repository", "env": os.environ | {"TMPDIR": str(scratch)}}
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=terminal, **options) as process:
        while not marker.exists():
            assert process.poll() is None
            time.sleep(0.05)
        children = psutil.Process(process.pid).children(recursive=True)
        if number == signal.SIGHUP:
            os.close(window)
        process.send_signal(number)
        report = json.loads(process.stdout.read())
        assert process.wait(30) == 128 + number
    for descriptor in (terminal, window)[: 1 if number == signal.SIGHUP else 2]:
        os.close(descriptor)
    assert report["partial"]
    assert [(row["variant"]["kind"], row["time_ns"] > 0) for row in report["results"]] == [(0, True), (1, True)]
    assert "interrupted, so partial" in page.read_text()
    assert len(children) >= 3
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in psutil.wait_procs(children, timeout=5)[1])
    assert list(scratch.iterdir()) == []


def test_a_full_temporary_folder_is_no_failure_of_the_kernel(tmp_path):
    Repository(tmp_path / "repository").commit(scale.files(cases=[{"n": 1 << 20}]))
    small = ["bwrap", "--dev-bind", "/", "/", "--size", str(6 << 20), "--tmpfs", tmp_path / "small"]
    argv = [*small, "--setenv", "TMPDIR", tmp_path / "small", KERNWATCH, "compare", "HEAD", *C, "--json"]
    done = subprocess.run(argv, cwd=tmp_path / "repository", capture_output=True, text=True)
    report = json.loads(done.stdout)
    assert (done.returncode, report["results"], report["gaps"][0]["host"]) == (2, [], True)
    assert "is full" in done.stderr
