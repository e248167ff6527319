import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import MetaData, select

from kernwatch.service.errors import InvalidError
from kernwatch.service.store.backup import back_up, restore
from kernwatch.service.store.database import Database
from tests.repositories import Repository, scale_benchmark
from tests.service.live import make_settings, serve
from tests.service.simulated import result
from tests.workers.agent.processes import run


def contents(settings):
    database, metadata = Database(settings), MetaData()
    with database.engine.connect() as connection:
        metadata.reflect(connection)
        rows = {t.name: connection.execute(select(t).order_by(*t.primary_key)).all() for t in metadata.sorted_tables}
    database.engine.dispose()
    return rows


@pytest.mark.parametrize(("source", "target"), [("sqlite", "postgresql"), ("postgresql", "sqlite")])
def test_a_running_service_is_restored_on_the_other_database_and_goes_on(tmp_path, source, target):
    repository = Repository(tmp_path / "repository")
    repository.commit(scale_benchmark(), "Add µ 'scale'")
    old, new = make_settings(tmp_path / "old", source), make_settings(tmp_path / "new", target)
    with serve(old) as live:
        project, token = live.project(repository), live.token("submit")
        worker = live.worker(lambda task: [result(task, samples_ns=[999.5, 1000.5], block_sizes=[2])])
        done = live.submit(project)
        worker.drain()
        live.wait(done)
        live.settle()
        report, pending = live.report(done), live.submit(project)
        back_up(old, tmp_path / "live.backup")
    assert report.results[0].samples_ns
    assert (tmp_path / "live.backup").stat().st_mode & 0o077 == 0

    back_up(old, tmp_path / "still.backup")
    for database in (source, target):
        copy = make_settings(tmp_path / database, database)
        restore(copy, tmp_path / "still.backup")
        assert contents(copy) == contents(old)

    restore(new, tmp_path / "live.backup")
    with serve(new) as live:
        assert live.report(done) == report
        added = live.client(token).post(f"/projects/{project}/jobs", json={"head": "main"}).json()["id"]
        assert added > pending
        live.worker().drain()
        assert [live.wait(job)["state"] for job in (pending, added)] == ["done", "done"]
        live.settle()
    with pytest.raises(InvalidError, match="in use"):
        restore(new, tmp_path / "live.backup")


def test_the_commands_and_their_refusals(tmp_path, service):
    project = service.call("POST", "/projects", name="kept")["name"]
    file, data = tmp_path / "a 100% backup", tmp_path / "data"
    assert run("backup", file, "--data", service.data).returncode == 0
    assert "exists already" in run("backup", file, "--data", service.data).stderr
    assert "There is no database" in run("backup", tmp_path / "other", "--data", tmp_path).stderr
    assert list(tmp_path.iterdir()) == [file]

    whole, bad = file.read_bytes(), tmp_path / "bad"
    for content, message in [(whole[: len(whole) // 2], "damaged"), (b"text" * 99, "damaged"), (b"", "no kernwatch")]:
        bad.write_bytes(content)
        with pytest.raises(InvalidError, match=message):
            restore(make_settings(data), bad)
    bad.write_bytes(whole)
    with closing(sqlite3.connect(bad)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(InvalidError, match="newer kernwatch"):
        restore(make_settings(data), bad)

    assert run("restore", file, "--data", data).returncode == 0
    assert [row.name for row in contents(make_settings(data))["projects"]] == [project]
