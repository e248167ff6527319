"""Passwords and webhooks are encrypted in the database and its backups, and a lost key costs only them."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from kernwatch.service.access.projects import NewProject, ProjectChange, change_project, create_project
from kernwatch.service.context import open_service
from kernwatch.service.errors import InvalidError
from kernwatch.service.history.alerts.webhook import NewWebhook, read_webhook, set_webhook
from kernwatch.service.history.resealing import reseal_secrets
from kernwatch.service.repositories.passwords import repository_address, submodule_addresses
from kernwatch.service.settings import Settings
from kernwatch.service.store.backup import back_up, restore
from kernwatch.service.store.keys import load_keys
from kernwatch.service.store.tables import Project
from tests.service.live import make_settings, serve
from tests.service.pulls.github import GitHub, Grant

RELEASED = Path(__file__).parents[2] / "surface/stored/format-1"
REPOSITORY, HOOK = "https://me:hunter2%2F@git.invalid/a.git", "https://chat.invalid/hunter2"
SUBMODULES = ["https://hunter2@git.invalid/team", "ssh://git@git.invalid/other", "https://git.invalid/a.git"]
WHOLE = REPOSITORY, SUBMODULES, HOOK
OLD, NEW = "o" * 32, "n" * 32


def readable(settings):
    service = open_service(settings)
    reseal_secrets(service)
    with service.database.read() as session:
        project, keys = session.get_one(Project, 1), service.database.keys
    found = repository_address(keys, project), submodule_addresses(keys, project), read_webhook(service, 1).url
    service.database.engine.dispose()
    return found


def leaks(folder):
    return [file.name for file in folder.rglob("*") if file.is_file() and b"hunter2" in file.read_bytes()]


def filled(settings):
    service = open_service(settings)
    project = create_project(service, NewProject(name="p", repository=REPOSITORY, submodules_from=SUBMODULES))
    set_webhook(service, project, NewWebhook(url=HOOK, secret="hunter2"))
    return service, project


@pytest.mark.parametrize("how", ["in place", "sqlite", "postgresql"])
def test_what_the_first_release_stored_is_encrypted_and_still_works(tmp_path, how):
    data = tmp_path / "data"
    data.mkdir()
    file = data / "kernwatch.sqlite" if how == "in place" else tmp_path / "backup.sqlite"
    file.write_bytes(gzip.decompress((RELEASED / f"{file.name}.gz").read_bytes()))
    with closing(sqlite3.connect(file)) as old, old:
        old.execute("UPDATE projects SET repository = ?, submodules_from = ?", [REPOSITORY, json.dumps(SUBMODULES)])
        old.execute("INSERT INTO alert_webhooks (project_id, url, secret) VALUES (1, ?, 'hunter2')", [HOOK])
    settings = make_settings(data, "postgresql" if how == "postgresql" else "sqlite")
    if how != "in place":
        restore(settings, file)
    running = open_service(settings)
    back_up(settings, data / "new.backup")
    assert leaks(data) == []
    assert readable(settings) == WHOLE
    running.database.engine.dispose()


def test_a_backup_has_neither_the_secrets_nor_their_key(tmp_path):
    filled(settings := make_settings(tmp_path / "old"))
    back_up(settings, tmp_path / "backup")
    key = settings.secret_key_file.read_text()
    assert leaks(tmp_path) == [] and key.strip().encode() not in (tmp_path / "backup").read_bytes()
    assert settings.secret_key_file.stat().st_mode & 0o077 == 0
    restore(make_settings(tmp_path / "new"), tmp_path / "backup")
    assert "hunter2" not in str(readable(make_settings(tmp_path / "new")))
    assert readable(make_settings(tmp_path / "new", secret_key=key)) == WHOLE


def test_changing_one_field_keeps_the_passwords_of_the_others(tmp_path):
    service, project = filled(make_settings(tmp_path))
    change_project(service, project, ProjectChange(public=False))
    assert readable(service.settings) == WHOLE
    change_project(service, project, ProjectChange(repository="https://git.invalid/a.git"))
    assert readable(service.settings) == ("https://git.invalid/a.git", SUBMODULES, HOOK)


def test_a_start_with_a_new_key_and_the_old_one_moves_everything_to_the_new(tmp_path):
    filled(make_settings(tmp_path, secret_key=OLD))
    assert readable(make_settings(tmp_path, secret_key=f"{NEW}, {OLD}\n")) == WHOLE
    assert "hunter2" not in str(readable(make_settings(tmp_path, secret_key=OLD)))
    assert readable(make_settings(tmp_path, secret_key=NEW)) == WHOLE
    assert not (tmp_path / "secret-key").exists()


def test_replicas_that_share_only_the_admin_token_share_the_key_even_after_it_changes(tmp_path):
    def replica(name, token):
        return Settings(data_dir=tmp_path / name, database_url=f"sqlite:///{tmp_path}/shared", admin_token=token)

    filled(replica("a", "first"))
    assert [readable(replica(*each)) for each in (("b", "first"), ("b", "second"), ("c", "second"))] == [WHOLE] * 3


def test_a_key_file_as_an_editor_saves_it_and_a_key_that_is_too_short(tmp_path):
    sealed = load_keys(Settings(data_dir=tmp_path, secret_key=OLD)).seal("µ")
    (tmp_path / "secret-key").write_bytes(f"\ufeff{OLD} \r\n\r\n".encode())
    assert load_keys(Settings(data_dir=tmp_path)).unseal(sealed) == "µ"
    with pytest.raises(InvalidError, match="KERNWATCH_SECRET_KEY must have at least 32"):
        load_keys(Settings(data_dir=tmp_path, secret_key="short"))


def test_a_lost_key_costs_only_the_secrets(tmp_path, repository, caplog):
    with GitHub() as github:
        github.grants["hunter2"] = Grant("someone")
        github.repository("lab/kernels").git = repository
        address = f"{github.site}/lab/kernels.git".replace("://", "://x-access-token:hunter2@")
        service = open_service(make_settings(tmp_path / "data", secret_key=OLD))
        set_webhook(service, create_project(service, NewProject(name="p", repository=address)), NewWebhook(url=HOOK))

        with serve(make_settings(tmp_path / "data", secret_key=NEW)) as live:
            assert caplog.text.count("cannot be decrypted") == 2
            assert live.api.get("/projects/p").json()["repository"] == f"{github.site}/lab/kernels.git"
            assert "KERNWATCH_SECRET_KEY" in live.api.get("/projects/p/alert-webhook").json()["error"]
            refused = live.api.post("/projects/p/jobs", json={"head": "main"})
            assert refused.status_code == 424 and "cannot be decrypted" in refused.text
            live.api.patch("/projects/p", json={"repository": address}).raise_for_status()
            assert live.submit("p")
