"""Real services and databases that die or freeze while a real worker is in the middle of a task."""

import re
import shutil
from importlib.resources import files

import httpx
import psycopg
import pytest
from alembic.script import ScriptDirectory

from tests.service.postgres import Postgres
from tests.workers.agent.processes import eventually
from tests.workers.agent.relay import Relay
from tests.workers.agent.scene import Scene


@pytest.fixture(scope="module")
def postgres():
    server = Postgres()
    yield server
    server.remove()


def test_a_killed_service_goes_on_with_its_jobs(lab):
    scene = Scene(lab, lab.service())
    worker = scene.worker()
    running, queued = scene.hold(), scene.submit()
    scene.service.process.end()
    scene.open_gate()
    worker.await_event("the service does not answer")

    scene.service.start()
    scene.assert_complete(running, scene.first)
    scene.assert_complete(queued)
    assert scene.service.task(running)["attempts"] == 1


def test_a_database_restart_loses_nothing(lab, postgres):
    scene = Scene(lab, lab.service(database_url=postgres.new_database()))
    worker = scene.worker()
    job = scene.hold()
    postgres.stop()
    scene.open_gate()
    worker.await_event("the service does not answer")
    assert httpx.get(f"{scene.service.url}/healthz", timeout=60).status_code == 503
    assert "kernwatch_database_up 0.0" in httpx.get(f"{scene.service.url}/metrics", timeout=60).text

    postgres.start()
    scene.assert_complete(job, scene.first)
    assert_background_work_runs(scene)


def assert_background_work_runs(scene):
    """Only the periodic sweep notices a dead worker, and its timer dates from before the fault."""
    scene.gate.unlink()
    job = scene.hold()
    for process in scene.lab.processes:
        if "worker" in process.args:
            process.end()
    eventually(lambda: "The worker was silent" in scene.service.log(job))


def test_work_moves_from_a_frozen_replica_and_then_from_a_dead_one(lab, postgres):
    url = postgres.new_database()
    one, other = lab.service("one", database_url=url), lab.service("other", database_url=url)
    scene = Scene(lab, one)
    with Relay(one.port) as balancer:
        scene.worker(url=balancer.url)
        job = scene.hold()
        one.process.freeze()
        balancer.port, scene.service = other.port, other
        scene.open_gate()
        scene.assert_complete(job, scene.first)
        report = other.report(job)
        eventually(lambda: "kernwatch_replicas 1.0" in httpx.get(f"{other.url}/metrics", timeout=60).text)

        one.process.thaw()
        eventually(lambda: "kernwatch_replicas 2.0" in httpx.get(f"{one.url}/metrics", timeout=60).text)
        assert one.report(job) == report

        scene.gate.unlink()
        job = scene.hold()
        other.process.end()
        balancer.port, scene.service = one.port, one
        scene.open_gate()
        scene.assert_complete(job, scene.first)
        assert_background_work_runs(scene)


NEXT_MIGRATION = """
import sqlalchemy
from alembic import op

revision, down_revision = "next", "{head}"

def upgrade():
    op.add_column("tasks", sqlalchemy.Column("added", sqlalchemy.Text))
"""


def test_an_upgrade_keeps_running_jobs_queued_jobs_and_timers(lab, postgres):
    url = postgres.new_database()
    scene = Scene(lab, lab.service(database_url=url))
    scene.worker()
    running, queued = scene.hold(), scene.submit()
    scene.service.process.terminate()
    assert scene.service.process.wait() == 0

    # The next release: a new migration, and workflows whose source differs, which DBOS takes as a new version.
    release = shutil.copytree(files("kernwatch.service"), lab.folder / "release/kernwatch/service")
    head = ScriptDirectory(str(release / "store/migrations")).get_current_head()
    (release / "store/migrations/versions/next.py").write_text(NEXT_MIGRATION.format(head=head))
    source, changed = re.subn(r"(def run_call\(.*\n)", r"\1    pass\n", (release / "calls/workflows.py").read_text())
    assert changed
    (release / "calls/workflows.py").write_text(source)
    scene.service.start(PYTHONPATH=lab.folder / "release")
    with psycopg.connect(url) as connection:
        assert connection.execute("SELECT added FROM tasks").fetchall() == [(None,), (None,)]

    scene.open_gate()
    scene.assert_complete(running, scene.first)
    scene.assert_complete(queued)
    assert_background_work_runs(scene)
