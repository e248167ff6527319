"""`kernwatch comment`."""

import subprocess
import sys

import pytest
from typer.testing import CliRunner

from kernwatch.cli.main import app
from kernwatch.reports.markdown import render_comment
from tests.reports.examples import HEAD, changed, compared
from tests.service.pulls.github import ACTIONS_TOKEN, BOT_TOKEN, FORK_TOKEN
from tests.service.pulls.gitlab import READ_TOKEN
from tests.service.pulls.lab import only

REPORT = compared(changed("µ-saxpy", 0.25))
WHERE = ("--repo", "lab/kernels", "--pr", "1")


@pytest.fixture
def path(tmp_path, github, monkeypatch):
    monkeypatch.setenv("GITHUB_API_URL", github.url)
    monkeypatch.setenv("GITHUB_TOKEN", ACTIONS_TOKEN)
    path = tmp_path / "report.json"
    path.write_text(REPORT.model_dump_json())
    return path


def comment(*arguments, **options):
    return CliRunner().invoke(app, ["comment", *map(str, arguments)], **options)


def test_posts_what_markdown_prints_then_edits_it(path, hosted):
    assert comment(path, *WHERE).exit_code == 0
    [first] = hosted.bot_comments(1)
    assert first["body"].startswith(render_comment(REPORT))
    assert comment("-", *WHERE, input=compared(changed("gemm", -0.5)).model_dump_json()).exit_code == 0
    [second] = hosted.bot_comments(1)
    assert second["id"] == first["id"] and "gemm" in second["body"]


def test_posts_on_either_forge_only_for_the_present_head(path, stand_in):
    variables = {
        f"{stand_in.name.upper()}_{name}": value for name, value in [("API_URL", stand_in.url), ("TOKEN", BOT_TOKEN)]
    }
    for head, count in [("c" * 40, 0), (HEAD, 1), (HEAD, 1)]:
        result = comment(path, *WHERE, "--forge", stand_in.name, "--head", head, env=variables)
        assert (result.exit_code, len(stand_in.hosted.bot_comments(1))) == (0, count)


@only("gitlab")
@pytest.mark.parametrize(("token", "cause"), [("", "CI_JOB_TOKEN"), (READ_TOKEN, "`api`"), ("old", "Unauthorized")])
def test_says_why_it_could_not_post_on_gitlab(path, stand_in, token, cause):
    result = comment(path, *WHERE, "--forge", "gitlab", env={"CI_API_V4_URL": stand_in.url, "GITLAB_TOKEN": token})
    assert result.exit_code == 2 and cause in result.output


def test_a_report_too_long_for_a_comment_is_still_posted(path, hosted):
    path.write_text(compared(*(changed(f"kernel-{i}", 0.1 + i / 1e4) for i in range(2000))).model_dump_json())
    assert comment(path, *WHERE, "--key", "k" * 100).exit_code == 0
    assert "kernel-1999" in hosted.bot_comments(1)[0]["body"]


def test_a_slow_job_does_not_overwrite_a_newer_push(path, hosted):
    result = comment(path, *WHERE, "--head", "c" * 40)
    assert (result.exit_code, hosted.bot_comments(1)) == (0, [])
    assert "Not posted" in result.output


def test_finds_the_pull_request_by_its_head(path, hosted):
    hosted.change_pull(2, "opened", "c" * 40)
    assert comment(path, "--repo", "lab/kernels", "--head", HEAD).exit_code == 0
    assert [len(hosted.bot_comments(number)) for number in (1, 2)] == [1, 0]


def test_waits_out_a_fault_without_doubling(path, github, hosted):
    github.fail("POST .*/comments", takes_effect=True)
    assert comment(path, *WHERE).exit_code == 0
    assert len(hosted.bot_comments(1)) == 1


def test_gives_up_at_once_on_a_limit_longer_than_it_may_wait(path, github, hosted):
    github.limit(3000)
    result = comment(path, *WHERE)
    assert result.exit_code == 2 and "--retry-for" in result.output


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_reads_what_windows_writes(path, encoding):
    path.write_text(REPORT.model_dump_json(indent=1), encoding, newline="\r\n")
    assert comment(path, "--dry-run").output == render_comment(REPORT)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "not JSON"),
        ("[" * 100_000, "not JSON"),
        ('{"version": 2, "results": []}', "version"),
        ('{"results": [{"benchmark": "x"}]}', "results.0.case"),
    ],
    ids=["empty", "deep", "version", "field"],
)
def test_a_bad_report_is_named_and_nothing_is_sent(path, github, content, cause):
    path.write_text(content)
    result = comment(path, *WHERE)
    assert (result.exit_code, github.requests) == (2, [])
    assert cause in result.output


@pytest.mark.parametrize(
    ("arguments", "token", "cause"),
    [
        (WHERE, FORK_TOKEN, "fork"),
        (WHERE, "", "Set GITHUB_TOKEN"),
        (WHERE, "two\nlines", "Copy it again"),
        (WHERE, "expired", "Bad credentials"),
        (("--repo", "lab/kernels", "--pr", "9"), ACTIONS_TOKEN, "Check --repo and --pr"),
        (("--repo", "lab/..", "--pr", "1"), ACTIONS_TOKEN, "OWNER/NAME"),
        (("--repo", "lab/kernels"), ACTIONS_TOKEN, "--pr"),
        ((*WHERE, "--key", "--> @all"), ACTIONS_TOKEN, "--key"),
    ],
)
def test_says_why_it_could_not_post(path, hosted, arguments, token, cause):
    result = comment(path, *arguments, env={"GITHUB_TOKEN": token})
    assert (result.exit_code, hosted.bot_comments(1)) == (2, [])
    assert cause in result.output


def test_needs_only_the_base_install(path, hosted):
    absent = ["fastapi", "starlette", "sqlalchemy", "jwt", "dbos", "pandas", "scipy", "jinja2"]
    program = f"import sys; sys.modules.update(dict.fromkeys({absent})); from kernwatch.cli.main import main; main()"
    subprocess.run([sys.executable, "-c", program, "comment", path, *WHERE], check=True)
    assert len(hosted.bot_comments(1)) == 1
