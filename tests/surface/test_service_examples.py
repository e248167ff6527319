"""The manual's curl and Python examples, run as they are printed against a real service."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.formats.files import DOCUMENTS
from tests.repositories import Repository, scale_benchmark
from tests.service.live import serve
from tests.service.pulls.github import GitHub
from tests.service.pulls.lab import bot_settings, slower

DOCS = Path(__file__).parents[2] / "docs"


def example(language, words):
    """The first block in the manual that has these words."""
    pages = (page.read_text() for page in sorted(DOCS.glob("*.md")))
    blocks = (block for page in pages for block in re.findall(rf"(?s)```{language}\n(.*?)```", page))
    return next(block for block in blocks if words in block)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    repository = Repository(tmp_path_factory.mktemp("repository"))
    repository.commit(scale_benchmark("gemm"))
    repository.commit(scale_benchmark("gemm", work=40))
    repository.git("branch", "my-branch")
    return repository


@pytest.fixture(scope="module")
def live(repository):
    with GitHub() as github, serve(bot_settings(repository.path / ".kernwatch", github)) as live:
        github.repository("OWNER/NAME")
        (repository.path / ".kernwatch/address").write_text(live.url)
        yield live


@pytest.fixture
def worker(live):
    with live.worker(slower, devices=[{"backend": "opencl", "name": "A GPU", "hardware": "gpu"}]).running():
        yield


@pytest.fixture
def run(live, repository):
    def run(program, script):
        """Only the service's address and data folder differ."""
        script = script.replace("http://127.0.0.1:8000", live.url).replace("/var/lib/kernwatch", ".kernwatch")
        environment = os.environ | {"KERNWATCH_SERVER": live.url, "KERNWATCH_TOKEN": live.admin_token, "no_proxy": "*"}
        done = subprocess.run([*program, script], cwd=repository.path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture
def answers(run):
    def answers(script):
        """What each of the script's curl commands printed."""
        one_a_line = 'curl() { command curl "$@"; echo; }\n'
        printed = [json.loads(line) for line in run(["bash", "-ec"], one_a_line + script).splitlines()]
        assert [answer for answer in printed if "detail" in answer] == []
        return printed

    return answers


def test_the_first_job(live, answers, worker):
    script = example("sh", "api /projects/kernels/jobs")
    script = re.sub(r"(?m)^kernwatch serve .*", "", script)
    health, project, job, *_ = answers(script)
    assert (health, project["name"], live.wait(job["id"])["state"]) == ({"status": "ok"}, "kernels", "done")
    *_, report = answers(re.sub(r"(?m)^api /projects.*", "", script).replace("/jobs/1", f"/jobs/{job['id']}"))
    assert [each["verdict"] for each in report["results"]] == ["slower"]
    live.api.delete("/projects/kernels").raise_for_status()


def test_following_a_branch(live, answers, tmp_path):
    repository = Repository(tmp_path)
    repository.commit(scale_benchmark())
    for _ in range(50):
        repository.git("commit", "--quiet", "--allow-empty", "--message", "Change nothing")
    live.project(repository, name="demo")
    branch, _backfill, alerts, failures = answers(example("sh", "api PUT  /branches/main"))[:4]
    assert (branch["name"], "items" in alerts, failures["items"]) == ("main", True, [])
    live.api.delete("/projects/demo").raise_for_status()


def test_linking_a_repository(live, answers, repository):
    script = example("sh", "api PUT /projects/kernels/link")
    _, link = answers(script.replace("https://github.com/OWNER/NAME.git", str(repository.path)))
    assert link["repository"] == "owner/name"
    live.api.delete("/projects/kernels").raise_for_status()


def test_an_import(live, answers, repository):
    live.project(name="engine")
    (repository.path / "run.json").write_text(json.dumps(DOCUMENTS["nvbench"]))
    [answer] = answers(example("sh", "--data-binary @run.json"))
    assert answer["imported"] > 0
    live.api.delete("/projects/engine").raise_for_status()


def test_the_python_client(live, run, repository, worker):
    live.wait(live.submit(live.project(repository, name="engine"), base="main~1"))
    live.settle()
    report, _, points = run([sys.executable, "-c"], example("python", "with Client() as client")).partition("value\n")
    assert "gemm" in report and "1250" in points
    live.api.delete("/projects/engine").raise_for_status()
