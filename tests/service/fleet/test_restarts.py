"""The database across restarts, restores and upgrades."""

import shutil
import time

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from kernwatch.service.calls.durable import defer, durable
from kernwatch.service.context import open_service
from kernwatch.service.errors import InvalidError
from kernwatch.service.settings import Settings
from kernwatch.service.store.database import Database
from kernwatch.service.store.tables import Base
from tests.service.live import make_settings, serve, wait_for
from tests.service.simulated import result

calls = []


@durable("tests.after_restart")
def after_restart(service):
    calls.append(service)


def test_the_migrations_make_the_tables_that_the_code_declares(database, tmp_path):
    engine = open_service(make_settings(tmp_path, database)).database.engine
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []
    engine.dispose()


def test_a_database_from_a_newer_version_is_refused(tmp_path):
    with open_service(make_settings(tmp_path)).database.write() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(InvalidError, match="newer kernwatch"):
        open_service(make_settings(tmp_path))


@pytest.mark.parametrize("url", ["mysql://host/name", "host/name", "sqlite://", "postgresql://user:secret@host:port/x"])
def test_an_unusable_database_url_is_explained(url):
    with pytest.raises(InvalidError, match="KERNWATCH_DATABASE_URL must look like"):
        Database(Settings(database_url=url))


def test_work_outlives_a_long_outage_and_the_loss_of_all_but_our_tables(database, tmp_path, repository):
    settings = make_settings(tmp_path / "data", database, lease_s=3)
    with serve(settings) as before:
        worker = before.worker()
        authorization = dict(worker.http.headers)
        job_id = before.submit(before.project(repository))
        task = worker.claim()
        worker.send(task, "results", [result(task, case={"n": 1})])
        with before.service.database.write() as session:
            defer(before.service, session, after_restart, delay_s=3)
    assert settings.admin_token_file.stat().st_mode & 0o077 == 0

    shutil.rmtree(settings.data_dir / "mirrors")
    for file in settings.data_dir.glob("workflows.sqlite*"):
        file.unlink()
    if database == "postgresql":
        with before.service.database.write() as session:
            session.execute(text("DROP SCHEMA dbos CASCADE"))
    time.sleep(settings.lease_s)

    with serve(settings) as after:
        assert after.admin_token == before.admin_token
        worker.http = after.client()
        worker.http.headers.update(authorization)

        def resumed():
            assert worker.send(task, "heartbeat").json() == {"cancel": False}
            return after.service in calls

        wait_for(resumed)
        assert "scale/bench.py" in worker.files(task, task.head)
        worker.send(task, "finish", [result(task, case={"n": 2})]).raise_for_status()
        assert (after.job(job_id)["state"], len(after.report(job_id).results)) == ("done", 2)
