"""The client, against the rules that are GitLab's alone."""

import json
import time
from contextlib import nullcontext, suppress
from datetime import UTC, datetime, timedelta
from itertools import count
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from kernwatch.reports.markup import code_block
from kernwatch.service.forges.contract import Event, Forbidden, Missing, Push, StatusLost, Unavailable
from kernwatch.service.forges.gitlab.connection import with_token
from kernwatch.service.forges.gitlab.webhooks import is_genuine, read_delivery
from tests.damage import damaged_document
from tests.reports.examples import HEAD
from tests.service.pulls.gitlab import FORK_ID, Hosted, stamp
from tests.service.pulls.standin import BOT_TOKEN

MERGE, OTHER = "d" * 40, "e" * 40


@pytest.fixture
def forge_name():
    return "gitlab"


@pytest.fixture
def hosted(stand_in):
    return stand_in.hosted


@pytest.fixture
def forge(stand_in, hosted):
    return with_token(stand_in.url, BOT_TOKEN, hosted.name)


def read(delivery):
    found = read_delivery(delivery["headers"]["X-Gitlab-Event"], delivery["content"])
    return found and found[1]


@pytest.mark.parametrize("ending", ["", "/", "/api/v4/"])
def test_the_sites_address_does_for_the_apis(stand_in, ending):
    assert with_token(stand_in.site + ending, BOT_TOKEN, "lab/kernels").pull(1).head == HEAD


@pytest.mark.parametrize(("kind", "sha"), [("head", None), ("merge", MERGE), ("train", MERGE)])
def test_the_status_joins_the_head_pipeline_once_and_does_not_replace_it(forge, hosted, kind, sha):
    hosted.run_pipeline(1, kind, sha)
    for _ in range(2):
        forge.set_status(HEAD, "k", "success", "1 same", None, [1])
    assert (hosted.gate(1), len(hosted.pipelines), len(hosted.statuses)) == ("success", 1, 1)


def test_the_status_stays_out_of_an_earlier_heads_pipeline(forge, hosted):
    hosted.run_pipeline(1, "merge", MERGE)
    hosted.change_pull(1, "synchronize", OTHER)
    forge.set_status(OTHER, "k", "error", "nothing was measured", None, [1])
    assert (hosted.status(MERGE)["state"], hosted.status(OTHER)["status"]) == (None, "failed")


def test_a_third_text_for_an_unfinished_status_is_no_fault(forge, hosted):
    for text in "abc":
        forge.set_status(HEAD, "k", "pending", text, f"https://dashboard.invalid/{'x' * 300}", [1])
    assert hosted.gate(1) == "pending"


@pytest.mark.parametrize(("project_id", "gate"), [(FORK_ID, None), (None, "failure")], ids=["fork's", "parent's"])
def test_a_forks_status_gates_only_a_pipeline_that_we_may_write_to(forge, hosted, project_id, gate):
    hosted.change_pull(1, "synchronize", HEAD, fork=True)
    hosted.run_pipeline(1, project_id=project_id)
    for _ in range(2):
        forge.set_status(HEAD, "k", "failure", "1 slower", None, [1])
    assert (hosted.status(HEAD)["state"], hosted.gate(1), len(hosted.statuses)) == ("failure", gate, 1)


@pytest.mark.parametrize(("status", "error"), [(409, Unavailable), (403, Forbidden)])
def test_a_busy_status_is_tried_again_and_a_refused_one_is_not(forge, stand_in, status, error):
    stand_in.fail("POST .*/statuses", status)
    with pytest.raises(error):
        forge.set_status(HEAD, "k", "pending", "measuring", None, [1])


def test_a_compilers_output_is_never_a_quick_action(forge, hosted):
    forge.put_comment(1, "k", code_block("error\n```\n/merge\n/close", 1000))
    assert hosted.quick_actions == [] and "/merge" in hosted.bot_comments(1)[0]["body"]


def test_a_note_is_found_although_it_did_not_touch_its_merge_request(forge, hosted):
    hosted.change_pull(1, "edited", updated_at=stamp(time.time() - 30))
    moment = datetime.now(UTC) - timedelta(seconds=1)
    hosted.say(1, "maintainer", "/kernwatch run")
    hosted.say(1, "maintainer", "changed the title", system=True)
    assert [comment.body for comment in forge.comments_since(moment)] == ["/kernwatch run"]


def test_a_merge_request_without_a_commit_is_not_there_yet(forge, hosted):
    assert read(hosted.change_pull(2, "opened")) is None
    assert [pull.number for pull in forge.open_pulls()] == [1]
    with pytest.raises(Missing):
        forge.pull(2)


@pytest.mark.parametrize(("state", "is_open"), [("opened", True), ("locked", True), ("merged", False)])
def test_a_webhook_and_the_api_agree(forge, hosted, state, is_open):
    sent = read(hosted.change_pull(1, "edited", state=state, source_project_id=None))
    assert sent == forge.pull(1) and (sent.open, sent.fork) == (is_open, True)


def test_a_draft_is_known_by_its_older_name_too(hosted):
    delivery = hosted.change_pull(1, "edited", draft=True)
    assert read(delivery | {"content": delivery["content"].replace(b'"draft"', b'"work_in_progress"')}).draft


@pytest.mark.parametrize("written", ["2030-01-02 05:04:05 +0200", "2030-01-02T03:04:05.678Z"])
def test_every_way_to_write_a_time_reads_the_same(hosted, written):
    delivery = hosted.change_pull(1, "edited", updated_at="2030-01-02T03:04:05.000Z")
    other = delivery["content"].replace(b"2030-01-02 03:04:05 UTC", written.encode())
    assert other != delivery["content"] and read(delivery | {"content": other}) == read(delivery)


def test_only_a_new_note_by_a_person_on_a_merge_request_is_an_event(hosted):
    assert read(hosted.say(1, "maintainer", "/kernwatch run")).author == "maintainer"
    for number, fields in [(5, {}), (1, {"action": "update"}), (1, {"system": True})]:
        assert read(hosted.say(number, "maintainer", "/kernwatch run", **fields)) is None


def test_pushes_to_living_branches_and_pipelines_of_others_are_events(hosted):
    assert [read(hosted.push("a/b", after)) for after in (HEAD, "0" * 40)] == [Push("a/b"), None]
    assert read(hosted.run_pipeline(1, "merge", MERGE)) == StatusLost(MERGE, 1)
    assert read(hosted.delivery("Pipeline Hook", object_attributes={"sha": HEAD, "source": "external"})) is None


def test_a_signing_token_matches_the_example_of_standard_webhooks():
    secret, body = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", b'{"test": 2432232314}'
    headers = {
        "webhook-id": "msg_p5jXN8AQM9LWM0D4loKWxJek",
        "webhook-timestamp": "1614265330",
        "webhook-signature": "v1,é v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=",
    }
    assert is_genuine(secret, body, headers)
    assert not any(
        [is_genuine(secret, body + b" ", headers), is_genuine(secret, body, {}), is_genuine("whsec_a", body, headers)]
    )


@pytest.mark.parser
@given(st.data())
def test_a_damaged_delivery_is_an_event_or_a_validation_error(data):
    project = Hosted(SimpleNamespace(ids=count(1), lock=nullcontext()), "lab/kernels")
    whole = [project.change_pull(1, "opened", HEAD), project.say(1, "maintainer", "/kernwatch run")]
    delivery = [*whole, project.push("main", HEAD), project.run_pipeline(1)][data.draw(st.integers(0, 3))]
    body = json.dumps(data.draw(damaged_document(json.loads(delivery["content"])))).encode()
    with suppress(ValidationError):
        assert isinstance(read(delivery | {"content": body}), Event | None)
