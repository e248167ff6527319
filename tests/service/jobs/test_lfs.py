"""Files in Git LFS reach workers, through the real git-lfs."""

import json
import shutil
import threading
from base64 import b64encode
from hashlib import sha256
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from kernwatch.service.context import open_service
from kernwatch.service.settings import Settings
from tests.repositories import Repository
from tests.service.jobs.test_sources import describe, files, project_of


@pytest.fixture
def service(tmp_path):
    return open_service(Settings(data_dir=tmp_path / "data"))


def commit_in_lfs(repository, contents):
    repository.git("lfs", "install", "--local", "--skip-repo")
    repository.git("lfs", "track", "*.bin")
    return repository.commit(contents)


def stored(service):
    return sorted(file.read_text() for file in service.settings.data_dir.glob("mirrors/**/lfs/objects/*/*/*"))


def test_each_commit_gets_its_own_files_under_the_paths_on_any_replica(service, repository, tmp_path):
    commit_in_lfs(library := Repository(tmp_path / "library"), {"table.bin": "table"})
    repository.add_submodule("../library", "scale/library")
    commit_in_lfs(repository, {"scale/w, [1].bin": "one\r\n", "docs/film.bin": "film"})
    repository.commit({"scale/w, [1].bin": "two"})
    project = project_of(repository, ["scale"], [str(library.path)])
    sources = describe(service, project, "main", "main~1")
    assert (sources.head.left_out, stored(service)) == ("", ["one\n", "table", "two"])

    replica = open_service(Settings(data_dir=tmp_path / "replica"))
    head, base = (files(replica, project, source, sources) for source in (sources.head, sources.base))
    assert (head["scale/w, [1].bin"], base["scale/w, [1].bin"]) == ("two", "one\r\n")
    assert head["scale/library/table.bin"] == "table"


def test_past_the_limit_none_is_fetched_and_a_job_keeps_what_it_was_given(service, repository):
    commit_in_lfs(repository, {"scale/a.bin": "a" * 600, "scale/b.bin": "b" * 600})
    project, service.settings.max_lfs_bytes = project_of(repository), 1199
    sources = describe(service, project)
    assert "'scale/b.bin'. They have 1,200 bytes, and KERNWATCH_MAX_LFS_BYTES is 1,199" in sources.head.left_out
    assert stored(service) == []
    service.settings.max_lfs_bytes = 1200
    assert "scale/a.bin" in files(service, project, describe(service, project).head)
    assert "scale/a.bin" not in files(service, project, sources.head, sources)


def test_an_object_that_was_not_pushed_is_named_and_tried_again(service, repository, tmp_path):
    commit_in_lfs(repository, {"scale/a.bin": "a", "scale/b.bin": "b"})
    [kept] = repository.path.glob(f".git/lfs/objects/*/*/{sha256(b'b').hexdigest()}")
    kept.rename(tmp_path / "away")
    sources = describe(service, project := project_of(repository))
    assert sources.head.left_out.startswith("Files in Git LFS: 'scale/b.bin'. git lfs failed")
    (tmp_path / "away").rename(kept)
    assert files(service, project, describe(service, project).head)["scale/b.bin"] == "b"
    assert [name for name in files(service, project, sources.head, sources) if ".bin" in name] == ["scale/a.bin"]


def test_a_service_without_git_lfs_says_so(service, repository, tmp_path, monkeypatch):
    commit_in_lfs(repository, {"scale/a.bin": "a"})
    (tmp_path / "git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "Install git-lfs" in describe(service, project_of(repository)).head.left_out


@pytest.fixture
def host(repository):
    """Serves the repository and its LFS objects for a password, and notes each path that is asked for."""

    class Handler(SimpleHTTPRequestHandler):
        def allowed(self):
            server.paths.append(self.path)
            if self.headers["Authorization"] == f"Basic {b64encode(b'me:hunter2').decode()}":
                return True
            self.send_response(401)
            self.send_header("WWW-Authenticate", "Basic")
            self.end_headers()
            return False

        def do_GET(self):
            if self.allowed():
                super().do_GET()

        def do_POST(self):
            objects = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["objects"]
            if self.allowed():
                for each in objects:
                    oid = each["oid"]
                    href = f"{server.url}/.git/lfs/objects/{oid[:2]}/{oid[2:4]}/{oid}"
                    each["actions"] = {"download": {"href": href}}
                self.send_response(200)
                self.send_header("Content-Type", "application/vnd.git-lfs+json")
                self.end_headers()
                self.wfile.write(json.dumps({"objects": objects}).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), lambda *given: Handler(*given, directory=repository.path)) as server:
        server.url, server.paths = f"http://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_the_projects_password_is_used_and_a_committed_address_is_not(service, repository, host):
    commit_in_lfs(repository, {"scale/a.bin": "private", ".lfsconfig": f"[lfs]\nurl = {host.url}/elsewhere\n"})
    repository.git("update-server-info")
    project = project_of(repository)
    project.repository = f"{host.url}/.git".replace("://", "://me:hunter2@")
    assert files(service, project, describe(service, project).head)["scale/a.bin"] == "private"
    assert "/.git/info/lfs/objects/batch" in host.paths and not any("elsewhere" in path for path in host.paths)
