"""What holds for the client of every forge."""

import subprocess
from base64 import b64encode
from datetime import UTC, datetime

import pytest

from kernwatch.service.forges.contract import Missing, Unauthorized, Unavailable
from kernwatch.service.forges.registry import FORGES
from tests.reports.examples import HEAD
from tests.service.pulls.standin import BOT_TOKEN


@pytest.fixture
def hosted(stand_in):
    return stand_in.hosted


@pytest.fixture
def forge(stand_in, hosted):
    return FORGES[stand_in.name].with_token(stand_in.url, BOT_TOKEN, hosted.name)


def test_lists_every_open_pull_request_as_it_reads_one(forge, hosted):
    for number in range(2, 230):
        hosted.change_pull(number, "opened", HEAD, base="next", fork=number == 2, draft=number == 3)
    hosted.change_pull(4, "closed", state="closed")
    listed = {pull.number: pull for pull in forge.open_pulls()}
    assert len(listed) == 228 and not forge.pull(4).open
    assert [(listed[n].fork, listed[n].draft, listed[n].base_branch) for n in (1, 2, 3)] == [
        (False, False, "main"),
        (True, False, "next"),
        (False, True, "next"),
    ]
    assert forge.pull(2) == listed[2]


def test_says_what_is_missing_and_what_is_not_allowed(forge, stand_in):
    with pytest.raises(Missing):
        forge.pull(2)
    stand_in.grants.clear()
    with pytest.raises(Unauthorized):
        forge.pull(1)


def test_takes_no_copy_of_its_marker_for_its_own_comment(forge, hosted):
    for _ in range(130):
        hosted.say(1, "stranger", "A copy\n<!-- kernwatch:k -->")
    assert forge.put_comment(1, "k", "first") == forge.put_comment(1, "k", "second")
    assert [comment["body"] for comment in hosted.bot_comments(1)] == ["second\n<!-- kernwatch:k -->"]


def test_leaves_other_keys_and_quotations_alone(forge, hosted):
    hosted.say(1, "perf-bot", "> results\n> <!-- kernwatch:k -->")
    forge.put_comment(1, "other", "theirs\n<!-- kernwatch:k -->\n")
    forge.put_comment(1, "k", "ours")
    assert len(hosted.bot_comments(1)) == 3


@pytest.mark.parametrize("status", [502, None], ids=["bad gateway", "cut"])
def test_a_post_whose_answer_was_lost_is_not_doubled(forge, stand_in, hosted, status):
    stand_in.fail("POST", status, takes_effect=True)
    with pytest.raises(Unavailable):
        forge.put_comment(1, "k", "text")
    assert [forge.put_comment(1, "k", "text")] == list(hosted.comments)


def test_a_double_left_by_a_race_is_removed(forge, hosted):
    for _ in range(2):
        hosted.say(1, "perf-bot", "old\n<!-- kernwatch:k -->")
    assert [forge.put_comment(1, "k", "new")] == list(hosted.comments)


def test_a_deleted_comment_is_posted_again(forge, hosted):
    first = forge.put_comment(1, "k", "text")
    hosted.delete_comment(first)
    assert [forge.put_comment(1, "k", "text", first)] == list(hosted.comments)


@pytest.mark.parametrize(("style", "wait"), [("retry-after", 500), ("reset", 500), ("unnamed", 60)])
def test_sends_nothing_during_a_rate_limit(forge, stand_in, style, wait):
    stand_in.limit(500, style)
    for _ in range(2):
        with pytest.raises(Unavailable) as caught:
            forge.pull(1)
        assert caught.value.wait == pytest.approx(wait, abs=20)
    assert stand_in.requests_while_limited == 0


def test_write_permission_is_asked_of_the_repository(forge):
    people = ["owner", "maintainer", "reader", "stranger", "blocked", "nobody", "owner/permission?"]
    assert [person for person in people if forge.can_write(person)] == ["owner", "maintainer"]


def test_a_status_goes_through_every_change_and_is_made_to_fit(forge, hosted):
    for state, text in [("pending", "a"), ("pending", "b"), ("failure", "c" * 999), ("success", "d"), ("pending", "e")]:
        for _ in range(2):
            forge.set_status(HEAD, "k", state, text, "https://dashboard.invalid/", [1])
        assert (hosted.status(HEAD)["state"], hosted.status(HEAD)["description"][0]) == (state, text[0])


def test_listed_comments_leave_out_issues_and_edits(forge, hosted):
    for text in ("first", "second"):
        hosted.say(1, "maintainer", text)
    hosted.say(5, "maintainer", "on an issue")
    hosted.say(1, "maintainer", "edited")
    hosted.comments[max(hosted.comments)]["updated_at"] = "2999-01-01T00:00:00Z"
    assert [comment.body for comment in forge.comments_since(datetime(2020, 1, 1, tzinfo=UTC))] == ["first", "second"]
    assert forge.comments_since(datetime(3000, 1, 1, tzinfo=UTC)) == []


def test_git_is_given_the_token_for_this_site_only(forge, stand_in):
    address = f"{stand_in.site}/lab/kernels.git"
    [setting] = ["=".join(item) for item in forge.git_config(address).items()]
    header = subprocess.check_output(["git", "-c", setting, "config", "--get-urlmatch", "http.extraHeader", address])
    assert header.split()[-1] == b64encode(f"{stand_in.git_user}:{BOT_TOKEN}".encode())
    assert forge.git_config(f"{stand_in.site}0/lab/kernels.git") == forge.git_config("/srv/kernels") == {}
