"""The action's own shell steps, given what a runner would give them. Installing is left to the environment."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.repositories import Repository, scale_benchmark
from tests.service.pulls.github import ACTIONS_TOKEN
from tests.service.pulls.lab import commit_to_pull
from tests.suites import PATTERN
from tests.workers.calls.doubling import BENCH, library

ACTION = yaml.safe_load((Path(__file__).parents[3] / "action.yml").read_text())
STEPS = {step["name"]: step for step in ACTION["runs"]["steps"]}


@pytest.fixture
def repository(tmp_path):
    repository = Repository(tmp_path / "repository")
    repository.commit(scale_benchmark())
    return repository


@pytest.fixture
def step(tmp_path, repository, github):
    (tmp_path / "kernwatch").mkdir()
    (tmp_path / "kernwatch/bin").symlink_to(Path(sys.executable).parent)
    runner = {
        "RUNNER_TEMP": str(tmp_path),
        "GITHUB_OUTPUT": str(tmp_path / "output"),
        "GITHUB_STEP_SUMMARY": str(tmp_path / "summary"),
        "GITHUB_EVENT_NAME": "pull_request",
        "GITHUB_REPOSITORY": "lab/kernels",
        "GITHUB_API_URL": github.url,
        "GITHUB_SERVER_URL": github.site,
    }

    def run(name, **variables):
        environment = os.environ | runner | dict.fromkeys(STEPS[name]["env"], "") | variables
        command = ["bash", "-e", "-o", "pipefail", "-c", STEPS[name]["run"]]
        return subprocess.run(command, cwd=repository.path, env=environment, capture_output=True, text=True)

    return run


def test_a_wrong_kernel_is_summarised_commented_on_and_fails_the_job(step, repository, hosted, tmp_path):
    base = repository.git("rev-parse", "main")
    head = commit_to_pull(repository, scale_benchmark(factor="3.0f"))
    repository.git("update-ref", "refs/remotes/origin/main", repository.commit({"other.txt": "main moves on"}))
    hosted.change_pull(1, "synchronize", head)

    compared = step("Compare", HEAD=head, BASE_BRANCH="main", ARGUMENTS="--backend\nc")
    assert compared.returncode == 0, compared.stderr
    outputs = dict(line.split("=", 1) for line in (tmp_path / "output").read_text().splitlines())
    summary = (tmp_path / "summary").read_text()
    assert "1 wrong" in summary and base[:10] in summary

    step("Comment", HEAD=head, REPORT=outputs["report"], KEY="default", RUN="7", GITHUB_TOKEN=ACTIONS_TOKEN)
    [comment] = hosted.bot_comments(1)
    assert comment["body"].splitlines()[0] == summary.splitlines()[0] and "/actions/runs/7" in comment["body"]
    assert step("Verdict", STATUS=outputs["status"]).returncode == 1


@pytest.mark.parametrize(("event", "cause"), [("pull_request_target", "secrets"), ("pull_request", "fetch-depth")])
def test_says_why_it_will_not_measure(step, event, cause):
    refused = step("Compare", HEAD="main", BASE_BRANCH="main", GITHUB_EVENT_NAME=event)
    assert refused.returncode == 2 and cause in refused.stdout


@pytest.mark.parametrize("event", ["merge_group", "push"])
def test_an_event_without_a_pull_request_gets_no_comment_and_does_not_fail(step, github, event):
    done = step("Comment", GITHUB_EVENT_NAME=event, REPORT="report.json", KEY="default", GITHUB_TOKEN=ACTIONS_TOKEN)
    assert (done.returncode, github.requests) == (0, []) and "no pull request" in done.stdout


def test_the_manuals_workflows_run_in_a_merge_queue_without_cancelling_its_entries():
    blocks = re.findall(r"(?s)```yaml\n(.*?)```", (Path(__file__).parents[3] / "docs/action.md").read_text())
    workflows = [yaml.load(block, yaml.BaseLoader) for block in blocks]
    measuring = [each for each in workflows if "pull_request" in each.get("on", ())]
    assert measuring and all("merge_group" in each["on"] for each in measuring)
    assert all("github.ref" in each["concurrency"]["group"] for each in measuring if "concurrency" in each)


def test_no_input_is_pasted_into_a_script_and_only_the_comment_gets_the_token():
    assert not any("${{" in step["run"] for step in STEPS.values())
    assert [name for name, step in STEPS.items() if re.search(r"\.token\b", str(step))] == ["Comment"]


def test_a_suite_is_given_by_inputs_that_may_hold_spaces(step, repository, tmp_path):
    base, head = (repository.commit({"my bench": f"echo 'dot: {time} ms'"}) for time in ("1.000", "2.000"))
    suite = {
        "SUITE_suite": "sh 'built bench'\n",
        "SUITE_pattern": PATTERN,
        "SUITE_build": "cp 'my bench' 'built bench'",
    }
    compared = step("Compare", HEAD=head, BASE=base, **suite)
    summary = (tmp_path / "summary").read_text()
    assert "1 slower" in summary and "Unverified" in summary, compared.stderr


def test_a_python_call_runs_in_the_interpreter_that_the_arguments_name(step, repository, tmp_path):
    base = repository.commit({"double/bench.py": BENCH, "mylib.py": library()})
    head = repository.commit({"mylib.py": library(factor=3)})
    compared = step("Compare", HEAD=head, BASE=base, ARGUMENTS=f"--backend python --python {sys.executable}")
    summary = (tmp_path / "summary").read_text()
    assert "1 wrong" in summary and "`double`" in summary, compared.stderr


def test_a_checkout_that_another_user_owns_is_measured(step, repository, tmp_path):
    repository.git("update-ref", "refs/remotes/origin/main", "main")
    head = repository.commit(scale_benchmark(factor="3.0f"))
    container = {"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1", "HOME": str(tmp_path), "GIT_CONFIG_NOSYSTEM": "1"}
    compared = step("Compare", HEAD=head, BASE_BRANCH="main", ARGUMENTS="--backend c", **container)
    assert compared.returncode == 0, compared.stdout
    assert "1 wrong" in (tmp_path / "summary").read_text()
    assert not (tmp_path / ".gitconfig").exists()


def test_a_checkout_made_without_git_is_not_called_a_missing_merge_base(step, repository, tmp_path):
    (repository.path / ".git").rename(tmp_path / "history")
    refused = step("Compare", HEAD="main", BASE_BRANCH="main")
    assert refused.returncode == 2 and "before actions/checkout" in refused.stdout


@pytest.mark.parametrize("disposable", ["true", "false"])
def test_strace_is_installed_only_where_the_system_is_thrown_away(step, disposable, tmp_path):
    (tools := tmp_path / "tools").mkdir()
    (tools / "bash").symlink_to(shutil.which("bash"))
    for name in ("apt-get", "sudo"):
        (tools / name).write_text('#!/bin/sh\necho "$*" >&2\n')
        (tools / name).chmod(0o755)
    done = step("Install strace", DISPOSABLE=disposable, PATH=str(tools))
    assert (done.returncode, "strace" in done.stderr) == (0, disposable == "true")
    assert "reuses no build" in done.stdout
