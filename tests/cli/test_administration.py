"""The commands that set a service up."""

import shlex

import pytest
from typer.testing import CliRunner

from kernwatch.cli import main
from tests.repositories import Repository, scale_benchmark
from tests.service.live import live, serve  # noqa: F401
from tests.service.pulls.github import GitHub
from tests.service.pulls.lab import bot_settings, commit_to_pull, slower


@pytest.fixture(scope="module")
def github():
    with GitHub() as github:
        yield github


@pytest.fixture(scope="module")
def running_service(github, tmp_path_factory):
    with serve(bot_settings(tmp_path_factory.mktemp("service"), github)) as service:
        yield service


@pytest.fixture
def repository(tmp_path):
    repository = Repository(tmp_path / "repository")
    for work in (20, 30, 40):
        repository.commit(scale_benchmark("kernels/scale", work=work))
    return repository


@pytest.fixture
def kernwatch(live):  # noqa: F811
    def run(line, answer=None, status=0):
        environment = {"KERNWATCH_SERVER": live.url, "KERNWATCH_TOKEN": live.admin_token}
        done = CliRunner().invoke(main.app, shlex.split(line), answer, environment)
        assert done.exit_code == status, done.output
        return " ".join(done.output.split())

    return run


def test_a_project_is_changed_and_removed(live, kernwatch, repository):  # noqa: F811
    name = live.project(repository, paths=["docs"])
    assert kernwatch(f"project benchmarks {name}") == "name folder"
    kernwatch(f"project edit {name} --private --path ''")
    stored = live.project_row(name)
    assert (stored.public, stored.paths, stored.repository) == (False, [], str(repository.path))
    assert kernwatch(f"project benchmarks {name}") == "name folder scale kernels/scale"

    for answer in ("n\n", ""):
        assert "nothing was done" in kernwatch(f"project remove {name}", answer, status=2)
    kernwatch(f"project remove {name}", "y\n")
    assert name not in kernwatch("project list")


def test_a_branch_is_followed(live, kernwatch, repository):  # noqa: F811
    name = live.project(repository)
    repository.git("branch", "release/1#2")
    kernwatch(f"branch follow {name} release/1#2 --backend c --max-commits 3 --no-bisect")
    _, branch = live.api.get(f"/projects/{name}/branches").json()["items"]
    assert (branch["backends"], branch["max_commits"], branch["bisect"]) == (["c"], 3, False)
    assert "release/1#2 yes" in kernwatch(f"branch list {name}")
    assert kernwatch(f"branch backfill {name} release/1#2 main~2") == "Jobs ordered: 3"
    kernwatch(f"branch unfollow {name} release/1#2 --yes")
    assert "release" not in kernwatch(f"branch list {name}")


def test_the_bots_status_says_what_worked_last(live, github, kernwatch, repository):  # noqa: F811
    name, hosted = live.project(repository), github.repository("lab/kernels")
    kernwatch(f"bot link {name} lab/kernels --strict")
    assert "webhook delivery none yet comment or status none yet" in kernwatch(f"bot status {name}")

    worker = live.worker(slower)

    def push():
        live.api.post("/webhooks/github", **hosted.change_pull(1, "synchronize", commit_to_pull(repository)))
        live.settle()
        worker.drain()
        live.settle()
        return kernwatch(f"bot status {name}")

    github.fail("POST /repos/lab/kernels/issues/1/comments", 403, times=100)
    status = push()
    assert ("webhook delivery worked" in status, "comment or status failed" in status) == (True, True)
    github.faults.clear()
    assert "comment or status worked" in push()
    kernwatch(f"bot unlink {name} --yes")
    assert "not linked" in kernwatch(f"bot status {name}", status=2)


def test_workers_are_added_drained_and_removed(live, kernwatch):  # noqa: F811
    setting, *command = shlex.split(kernwatch("fleet add box --label quiet"))
    assert command == ["kernwatch", "worker", "--server", live.url, "--name", "box", "--label", "quiet"]
    worker = live.worker(token=setting.removeprefix("KERNWATCH_TOKEN="), name="box")
    assert worker.http.patch(f"/workers/{worker.id}", json={"draining": True}).status_code == 403
    assert kernwatch("fleet drain box") == "box is drained"
    worker.register()
    assert "box drained" in kernwatch("fleet list")
    assert kernwatch("fleet resume box") == "box is online"

    assert "there are: 'box'" in kernwatch("fleet drain bxo", status=2)
    live.worker(name="box")
    assert worker.id in kernwatch("fleet remove box --yes", status=2)
    kernwatch(f"fleet remove {worker.id} --yes")
    assert worker.id not in kernwatch("fleet list")
