"""The script of the template for GitLab CI, given what a runner would give it. The installer is a stand-in."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.repositories import Repository
from tests.service.pulls.lab import commit_to_pull
from tests.service.pulls.standin import BOT_TOKEN
from tests.suites import PATTERN

ROOT = Path(__file__).parents[3]
HEADER, JOBS = yaml.safe_load_all((ROOT / "ci/gitlab.yml").read_text())
INPUTS, [JOB] = HEADER["spec"]["inputs"], JOBS.values()
SUITE = {"suite": "sh 'built bench'\n", "pattern": PATTERN, "build": "cp 'my bench' 'built bench'"}


@pytest.fixture
def forge_name():
    return "gitlab"


@pytest.fixture
def pipeline(stand_in, tmp_path):
    """Runs the job on a merge commit, for a merge request that doubles a time."""
    repository = Repository(tmp_path / "repository")
    base = repository.commit({"my bench": "echo 'dot: 1.000 ms'"})
    head = commit_to_pull(repository, {"my bench": "echo 'dot: 2.000 ms'"}, ref=stand_in.pull_ref)
    target = repository.commit({"other.txt": "main moves on"})
    repository.git("merge", "--quiet", "--no-edit", head)
    stand_in.hosted.change_pull(1, "synchronize", head)
    source = Repository(tmp_path / "source")
    version = source.commit({"scripts/install-in-ci": f'ln -s "{Path(sys.executable).parents[1]}" "$1"'})
    source.commit({"scripts/install-in-ci": "exit 9"})
    runner = {
        "GIT_TEST_ASSUME_DIFFERENT_OWNER": "1",
        "CI_API_V4_URL": stand_in.url,
        "CI_JOB_URL": f"{stand_in.site}/lab/kernels/-/jobs/7",
        "CI_COMMIT_SHA": repository.git("rev-parse", "main"),
        "CI_MERGE_REQUEST_IID": "1",
        "CI_MERGE_REQUEST_PROJECT_PATH": "lab/kernels",
        "CI_MERGE_REQUEST_EVENT_TYPE": "merged_result",
        "CI_MERGE_REQUEST_DIFF_BASE_SHA": base,
        "CI_MERGE_REQUEST_SOURCE_BRANCH_SHA": head,
        "CI_MERGE_REQUEST_TARGET_BRANCH_SHA": target,
        "GITLAB_TOKEN": BOT_TOKEN,
    }

    def run(**variables):
        inputs = {name: each.get("default") for name, each in INPUTS.items()} | SUITE
        inputs |= {"source": source.path.as_uri(), "version": version}
        for name, value in JOB["variables"].items():
            text = value["value"] if isinstance(value, dict) else value
            runner[name] = re.sub(r"\$\[\[ inputs\.(\w+) \]\]", lambda found: inputs[found[1]] or "", text)
        environment = os.environ | runner | variables
        command = ["bash", "-e", "-o", "pipefail", "-c", "\n".join(JOB["script"])]
        return subprocess.run(command, cwd=repository.path, env=environment, capture_output=True, text=True)

    run.base, run.head, run.target, run.folder = base, head, target, repository.path
    return run


def test_a_regression_is_logged_noted_kept_and_fails_the_job(pipeline, stand_in):
    done = pipeline()
    assert done.returncode == 1 and "1 slower" in done.stdout, done.stderr
    [note] = stand_in.hosted.bot_comments(1)
    assert all(text in note["body"] for text in ("1 slower", pipeline.base[:10], pipeline.head[:10], "/-/jobs/7"))
    assert all((pipeline.folder / path).stat().st_size for path in JOB["artifacts"]["paths"])


def test_a_merge_train_is_compared_with_what_is_ahead_and_gets_no_note(pipeline, stand_in):
    done = pipeline(CI_MERGE_REQUEST_EVENT_TYPE="merge_train")
    assert (done.returncode, stand_in.requests) == (1, []) and pipeline.target[:10] in done.stdout


def test_without_a_token_it_says_so_and_still_gives_the_verdict(pipeline):
    done = pipeline(GITLAB_TOKEN="", INPUT_base=pipeline.head)
    assert done.returncode == 0 and "GITLAB_TOKEN is not set" in done.stdout, done.stderr


def test_outside_a_merge_request_it_asks_for_a_base(pipeline):
    done = pipeline(CI_MERGE_REQUEST_DIFF_BASE_SHA="")
    assert done.returncode == 2 and "'base'" in done.stdout


def test_every_input_is_used_and_documented_and_none_is_pasted_into_the_script():
    assert set(re.findall(r"inputs\.(\w+)", str(JOBS))) == set(INPUTS) and "$[[" not in str(JOB["script"])
    manual = (ROOT / "docs/gitlab.md").read_text()
    assert [name for name in INPUTS if f"`{name}`" not in manual] == []
