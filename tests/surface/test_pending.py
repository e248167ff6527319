"""Work that a release left pending is finished by every later version. The file in `pending/` is never rewritten.

It holds the data folder of a service that was killed, with DBOS's own database, and its two projects' repositories. In
one project, a bisection's first probe was done and the call that takes it in was running, job 4 was running under a
limit of 20 s, and job 5 was queued. In the other, a pull request was measured and its comment was waiting for a retry.
"""

import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from kernwatch.service.settings import Settings
from kernwatch.service.store.backup import back_up, restore
from tests.repositories import Repository
from tests.service.live import serve, wait_for
from tests.service.pulls.github import GitHub
from tests.service.pulls.lab import bot_settings
from tests.service.simulated import result

BISECTED = "pa4d1d0ac"


@pytest.mark.parametrize("how", ["in place", "restored to postgresql"])
def test_a_job_a_timer_a_bisection_and_a_comment_all_finish(tmp_path, how):
    with tarfile.open(Path(__file__).with_name("pending") / "release-1.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(tmp_path)
    with closing(sqlite3.connect(tmp_path / "data/kernwatch.sqlite")) as database, database:
        database.execute("UPDATE projects SET repository = replace(repository, '/tmp/pending', ?)", [str(tmp_path)])
    line = Repository(tmp_path / "history").git("rev-list", "--reverse", "main").split()
    pull_head = Repository(tmp_path / "pulls").git("rev-parse", "refs/pull/1/head")

    def measure(task):
        base, head = (1100 if line.index(source.commit) >= 5 else 1000 for source in (task.base, task.head))
        change = head / base - 1
        verdict = {"verdict": "slower" if change else "same", "interval": (change - 0.002, change + 0.002)}
        return [result(task, workload="w", time_ns=head, base_time_ns=base, change=change, **verdict)]

    with GitHub() as github:
        hosted = github.repository("Lab/Kernels-0")
        hosted.change_pull(1, "opened", pull_head)
        if how == "in place":
            settings = bot_settings(tmp_path / "data", github)
        else:
            back_up(Settings(data_dir=tmp_path / "data"), tmp_path / "backup.sqlite")
            settings = bot_settings(tmp_path / "restored", github, "postgresql")
            restore(settings, tmp_path / "backup.sqlite")

        with serve(settings) as live:
            assert live.wait(4)["message"] == "The job ran past its time limit of 20 s."
            with live.worker(measure, protocol=1).running():
                assert live.wait(5)["state"] == "done"
                bisection = f"/projects/{BISECTED}/bisections/1"
                wait_for(lambda: live.api.get(bisection).json()["state"] != "running")
            found = live.api.get(bisection).json()
            assert (found["state"], found["first_bad"]) == ("found", line[5])
            wait_for(lambda: hosted.status(pull_head)["state"])
            [comment] = hosted.bot_comments(1)
            assert "1 slower" in comment["body"]
