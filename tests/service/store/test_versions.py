"""A git or a database that is too old is named, before anything fails in a stranger way."""

import shutil
import sqlite3

import pytest

from kernwatch.reports.versions import too_old
from kernwatch.service.context import open_service
from kernwatch.service.errors import InvalidError
from kernwatch.service.store import database as databases
from kernwatch.workers.checkouts.git import GitError, resolve
from tests.service.live import make_settings


@pytest.mark.parametrize(
    ("found", "old"),
    [("2.9.5", True), ("git version 2.32.7", True), ("2.33", False), ("2.39.3 (Apple Git-146)", False), ("3.0", False)],
)
def test_versions_are_compared_as_numbers(found, old):
    assert bool(too_old("git", found, "2.33")) == old


def test_an_old_or_missing_git(tmp_path, monkeypatch):
    shell = shutil.which("sh")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InvalidError, match=r"install git 2\.33"):
        open_service(make_settings(tmp_path / "data"))
    (tmp_path / "git").write_text(f'#!{shell}\n[ "$1" = version ] && echo git version 2.25.1\n')
    (tmp_path / "git").chmod(0o755)
    with pytest.raises(InvalidError, match=r"git 2\.33 or newer is needed, and this is 2\.25\.1"):
        open_service(make_settings(tmp_path / "data"))
    with pytest.raises(GitError, match=r"git 2\.30 or newer is needed"):
        resolve(tmp_path, "HEAD")


def test_an_old_database(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")
    with pytest.raises(InvalidError, match=r"SQLite 3\.35 or newer is needed, and this is 3\.34\.1"):
        open_service(make_settings(tmp_path))
    monkeypatch.setattr(databases, "MIN_POSTGRESQL", "99")
    with pytest.raises(InvalidError, match=r"PostgreSQL 99 or newer is needed, and this is \d\d\."):
        open_service(make_settings(tmp_path, "postgresql"))
