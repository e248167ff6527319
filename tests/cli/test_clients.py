"""The commands that talk to a service: how they find it, and what they make of its jobs."""

import os

import pytest
from typer.testing import CliRunner

from kernwatch.cli import connection, data_folder, main
from tests.repositories import Repository, scale_benchmark
from tests.workers.agent.processes import Lab, run


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """With job 1 done in one project, and jobs 2 and 3 queued in two."""
    with Lab(tmp_path_factory.mktemp("clients")) as lab:
        service = lab.service(".kernwatch", worker=True, lease_s=30)
        repository = Repository(lab.folder / "repository")
        repository.commit(scale_benchmark(), "First")
        repository.commit(scale_benchmark(work=80), "[bold]Slower \x1b[2J" + " and longer" * 15)
        for name in ("one", "two"):
            service.call("POST", "/projects", name=name, repository=str(repository.path), public=False)
        service.wait(service.submit("one", base="main~1", backends=["c"], options={"budget": 20}))
        for name in ("two", "one"):
            service.submit(name, labels=["absent"])
        yield service


@pytest.fixture
def kernwatch(service, monkeypatch):
    """From a folder two below the one where the service was started."""
    monkeypatch.chdir(service.lab.folder / "repository/scale")
    monkeypatch.setattr(connection, "LAUNCH_S", 0)
    return lambda *arguments, **environment: CliRunner().invoke(main.app, list(map(str, arguments)), env=environment)


@pytest.mark.parametrize(
    ("arguments", "jobs"),
    [
        ([], ["3 one queued", "2 two queued", "1 one done"]),
        (["one"], ["3 one queued", "1 one done"]),
        (["--state", "done"], ["1 one done"]),
        (["--limit", 2], ["3 one queued", "2 two queued"]),
    ],
)
def test_jobs_are_listed_newest_first_one_to_a_line(kernwatch, arguments, jobs):
    rows = kernwatch("job", "list", *arguments).stdout.splitlines()[1:]
    assert [" ".join(row.split()[:3]) for row in rows] == jobs
    assert all("[bold]Slower" in row and "\x1b" not in row for row in rows)


def test_a_jobs_report_comes_in_every_form_that_a_local_one_does(kernwatch, service, tmp_path):
    comment = kernwatch("job", "wait", 1, "--markdown", "--html", tmp_path / "page.html")
    assert comment.exit_code == 1
    assert comment.stdout.startswith("### ❌ kernwatch: 1 slower")
    assert f"{service.url}/jobs/1" in comment.stdout
    assert "+++ head" in (tmp_path / "page.html").read_text()
    assert "+++ head" in kernwatch("job", "wait", 1, "--diff").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--strict"], "add --wait"),
        (["--markdown"], "add --wait"),
        (["--wait", "--html", "absent/page.html"], "--html cannot write"),
        (["--threshold", "nan"], "--threshold: "),
        (["--time-limit", "nan"], "time_limit_s"),
    ],
)
def test_a_bad_submit_starts_no_job(kernwatch, arguments, message):
    done = kernwatch("submit", "one", "main", *arguments)
    assert (done.exit_code, message in done.stderr) == (2, True)
    assert len(kernwatch("job", "list").stdout.splitlines()) == 4


def test_an_address_that_no_running_service_stands_behind_gets_no_token(kernwatch, service, tmp_path):
    """As a crash leaves one, or as someone could commit one."""
    (tmp_path / data_folder.ADDRESS_FILE).write_text(service.url)
    secret = {"KERNWATCH_ADMIN_TOKEN": service.admin_token}
    assert "no service is running" in kernwatch("token", "list", "--data", tmp_path, **secret).stderr
    assert "needs a token" in kernwatch("token", "list", "--data", tmp_path, "--server", service.url, **secret).stderr


def test_another_users_data_folder_is_passed_over(kernwatch, service, monkeypatch):
    assert data_folder.find(None) == service.data
    monkeypatch.setattr(os, "geteuid", lambda: service.data.stat().st_uid + 1)
    assert "no service is running" in kernwatch("job", "list").stderr


def test_a_backup_is_of_the_nearest_data_folder(service, tmp_path):
    assert run("backup", tmp_path / "backup", cwd=service.lab.folder / "repository").stdout.startswith("Wrote")


def test_a_project_added_from_inside_a_repository_watches_the_whole_of_it(kernwatch, service):
    assert "there is no ./absent here" in kernwatch("project", "add", "inner", "./absent").stderr
    assert kernwatch("project", "add", "inner", ".").exit_code == 0
    assert service.call("GET", "/projects/inner")["repository"] == str(service.lab.folder / "repository")


def test_a_web_page_in_place_of_an_answer_is_named(kernwatch, service):
    done = kernwatch("project", "list", "--server", f"{service.url}/sign-in?next=")
    assert (done.exit_code, "gave a web page" in done.stderr) == (2, True)


def test_a_full_disk_is_one_line(service):
    done = run("job", "wait", 1, "--html", "/dev/full", cwd=service.lab.folder)
    assert (done.returncode, done.stderr) == (2, "kernwatch: No space left on device\n")


def test_a_bug_does_not_exit_as_a_regression_does(monkeypatch, capsys):
    monkeypatch.setattr(main, "app", lambda: 1 / 0)
    with pytest.raises(SystemExit, match="2"):
        main.main()
    assert "ZeroDivisionError" in capsys.readouterr().err
