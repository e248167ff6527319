"""A password in a repository's address is used, and never shown."""

import logging
from contextlib import suppress

import psutil
import pytest

from kernwatch.service.errors import RepositoryError
from kernwatch.service.repositories.addresses import remote_config
from kernwatch.service.repositories.git import git
from tests.repositories import Repository
from tests.service.pulls.github import GitHub, Grant

PASSWORD, ENCODED = "hunter2/@ $(x)'", "hunter2%2F@%20$(x)'"


@pytest.fixture(scope="module")
def database():
    return "sqlite"


class WatchfulGitHub(GitHub):
    """Notes what `ps` shows of the service's processes while they fetch."""

    command_lines = ""

    def git_file(self, *request):
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                self.command_lines += " ".join(child.cmdline())
        return super().git_file(*request)


def test_a_password_fetches_a_repository_and_its_submodule_and_is_shown_nowhere(
    live, repository, tmp_path, caplog, monkeypatch
):
    caplog.set_level(logging.DEBUG, "kernwatch")
    library = Repository(tmp_path / "library.git")
    library.commit({"a.h": "private"})
    repository.add_submodule("../library.git", "library")
    (tmp_path / "gitconfig").write_text(f"[credential]\nhelper = store --file {tmp_path / 'stored'}\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    with WatchfulGitHub() as github:
        github.grants[PASSWORD] = Grant("someone")
        github.repository("lab/kernels").git, github.repository("lab/library").git = repository, library
        owner = f"{github.site}/lab".replace("://", f"://x-access-token:{ENCODED}@")
        project = live.project(public=True, submodules_from=[owner])
        changed = live.api.patch(f"/projects/{project}", json={"repository": f"{owner}/kernels.git"})
        assert changed.json()["repository"] == f"{github.site}/lab/kernels.git"

        worker, job_id = live.worker(), live.submit(project)
        task = worker.claim()
        assert worker.files(task, task.head)["library/a.h"] == b"private"
        del github.grants[PASSWORD]
        refused = live.api.post(f"/projects/{project}/jobs", json={"head": "main"})
        assert (refused.status_code, "Authentication failed" in refused.text) == (424, True)

    paths = "/projects", f"/jobs/{job_id}", f"/jobs/{job_id}/logs", f"{live.url}/metrics"
    shown = [live.api.get(path).raise_for_status().text for path in paths]
    shown += [changed.text, refused.text, task.model_dump_json(), caplog.text, github.command_lines]
    shown.append(repr(live.service.mirror(live.project_row(project))))
    assert "remote-http" in github.command_lines
    assert [text for text in shown if "hunter2" in text] == []
    files = [file for file in (live.service.settings.data_dir / "mirrors").rglob("*") if file.is_file()]
    assert not any(b"hunter2" in file.read_bytes() for file in files) and not (tmp_path / "stored").exists()


@pytest.mark.parametrize("login", ["token:", "user:kept-by-a-helper"])
def test_a_user_alone_is_a_token_unless_a_helper_has_its_password(login, tmp_path, monkeypatch):
    user, _, password = login.partition(":")
    (tmp_path / "stored").write_text(f"https://user:{password}@example.invalid\n")
    (tmp_path / "gitconfig").write_text(f"[credential]\nhelper = store --file {tmp_path / 'stored'}\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    config = remote_config(f"https://{user}@example.invalid/a.git")

    def offered(url):
        return git(tmp_path, "credential", "fill", timeout_s=60, config=config, stdin=f"url={url}\n".encode()).decode()

    assert f"username={user}\npassword={password}\n" in offered(config["remote.origin.url"])
    with pytest.raises(RepositoryError, match="could not read Username"):
        offered("https://other.invalid/a.git")
