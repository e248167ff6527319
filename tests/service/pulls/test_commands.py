"""Commands in comments."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernwatch.service.jobs.requests import JobRequest
from kernwatch.service.pulls.commands import Accept, Refused, Run, command_text, parse_command
from tests.repositories import scale_benchmark
from tests.service.pulls.lab import slower
from tests.service.simulated import one_result, result


@pytest.fixture(scope="module")
def database():
    return "sqlite"


@pytest.mark.parametrize(
    ("body", "command"),
    [
        ("\n /Kernwatch  RUN\r\nthanks", Run()),
        ("/kernwatch run a* --case=n=64 --full", Run({"benchmarks": ["a*"], "cases": ["n=64"]}, full=True)),
        ("/kernwatch run —device “RTX 4090”", Run({"devices": ["RTX 4090"]})),
        ("/kernwatch accept `ABCDEF1` it's safer", Accept("abcdef1", "it's safer")),
    ],
)
def test_commands_as_people_type_them(body, command):
    assert parse_command(command_text(body)) == command


@pytest.mark.parametrize("body", ["> /kernwatch run", "Try\n/kernwatch run", "`/kernwatch run`", "/kernwatcher run"])
def test_a_mention_of_a_command_is_none(body):
    assert command_text(body) is None


@pytest.mark.parser
@given(st.lists(st.sampled_from(["run", "accept", "--case", "--backend", "'", "=", "c", "n=1"]) | st.text()))
def test_any_text_is_a_command_or_a_refusal(words):
    with suppress(Refused):
        command = parse_command(" ".join(words))
        assert not isinstance(command, Run) or command.narrow(JobRequest(head="main")).head == "main"


def test_a_fork_runs_only_the_approved_commit_and_only_in_a_sandbox(lab):
    first = lab.push(fork=True)
    assert f"/kernwatch approve {first}" in lab.comment() and lab.status(first) == "pending"
    for text, login, cause in [
        (f"/kernwatch approve {first}", "stranger", "write permission"),
        (f"/kernwatch approve {first[:12]}", "maintainer", "whole SHA"),
        ("/kernwatch run", "maintainer", "approved first"),
    ]:
        lab.say(text, login)
        assert cause in lab.comment() and lab.jobs() == []
    lab.say(f"/kernwatch approve {first}")
    assert lab.measure(sandboxed=False) == []
    assert len(lab.measure(sandboxed=True)) == 1 and lab.status(first) == "success"
    second = lab.push(fork=True)
    assert f"/kernwatch approve {second}" in lab.comment() and len(lab.jobs()) == 1


def test_a_push_that_races_an_approval_does_not_run(lab):
    read = lab.push(fork=True)
    undelivered = lab.commit()
    lab.hosted.change_pull(1, "synchronize", undelivered, fork=True)
    lab.say(f"/kernwatch approve {read}")
    assert lab.jobs() == [] and f"The head is now `{undelivered}`" in lab.comment()


def test_cancel_leaves_a_status_that_does_not_pass(lab):
    head = lab.push()
    lab.say("/kernwatch cancel", "reader")
    assert lab.states() == ["queued"]
    lab.say("/kernwatch cancel")
    assert (lab.states(), lab.status(head)) == (["cancelled"], lab.error)
    assert "Cancelled by maintainer" in lab.comment()


def test_a_run_with_filters_replaces_only_its_own_rows(lab):
    head = lab.push(scale_benchmark("other"))
    lab.measure(slower)
    lab.say("/kernwatch run scale --case n=1024 --device simulated")
    assert lab.status(head) == "pending"
    done = lab.measure(lambda task: one_result(task) if task.options.wants_benchmark(task.folders.path) else [])
    assert done[0].options.cases == ["n=1024"] and lab.jobs()[-1]["devices"] == ["simulated"]
    assert "1 slower, 1 same" in lab.comment() and lab.status(head) == "failure"


def test_a_part_alone_does_not_pass(lab):
    head = lab.push(draft=True)
    lab.say("/kernwatch run scale")
    lab.measure()
    assert "1 same" in lab.comment() and lab.status(head) == "pending"


def test_a_bad_filter_is_explained(lab):
    lab.push(draft=True)
    lab.say("/kernwatch run --backend metal")
    assert "`metal` is not valid" in lab.comment() and lab.jobs() == []


def test_an_accepted_regression_passes_for_that_commit_only(lab):
    head = lab.push()
    lab.say(f"/kernwatch accept {head} in advance")
    lab.measure(slower)
    lab.say(f"/kernwatch accept {head}")
    assert lab.status(head) == "failure" and "a reason" in lab.comment()
    lab.say(f"/kernwatch accept {head[:7]} fixes a race, says @all")
    assert lab.status(head) == "success" and "by `maintainer`: `fixes a race, says @all`" in lab.comment()
    later = lab.push()
    lab.measure(slower)
    assert lab.status(later) == "failure"


def test_a_wrong_kernel_cannot_be_accepted(lab):
    head = lab.push()
    lab.measure(lambda task: [*slower(task), result(task, case={"n": 1}, status="wrong")])
    lab.say(f"/kernwatch accept {head} who cares")
    assert lab.status(head) == "failure" and "never a failing kernel" in lab.comment()


def test_a_run_that_cannot_start_says_so_and_keeps_the_verdict(lab):
    head = lab.push()
    lab.measure(slower)
    lab.repository.path.rename(lab.repository.path.with_name("away"))
    lab.say("/kernwatch run")
    assert "git fetch failed" in lab.comment() and lab.status(head) == "failure"
