"""Bad deliveries, and a forge that fails."""

import re

import pytest
from sqlalchemy import update

from kernwatch.service.pulls.tables import Pull
from kernwatch.service.store.tables import now
from tests.service.live import wait_for


@pytest.fixture(scope="module")
def database():
    return "sqlite"


def poll_much_later(lab):
    with lab.live.service.database.write() as session:
        session.execute(update(Pull).values(checked_at=now(-86_400)))
    lab.poll()


def test_a_bad_signature_starts_nothing(lab):
    good = lab.hosted.change_pull(1, "opened", lab.commit())
    [(header, kind), _] = good["headers"].items()
    tampered = [good | {"content": good["content"] + b" "}] if lab.forge.name == "github" else []
    for bad in (lab.forge.signed(kind, good["content"], "another"), good | {"headers": {header: kind}}, *tampered):
        assert lab.send(bad).status_code == 401
    lab.live.settle()
    assert lab.jobs() == []


def test_with_no_secret_every_delivery_is_refused(lab, monkeypatch):
    monkeypatch.setattr(lab.live.service.settings, f"{lab.forge.name}_webhook_secret", None)
    assert lab.send(lab.forge.signed("ping", {}, "")).status_code == 401


def test_other_deliveries_are_answered_and_ignored(lab):
    elsewhere = lab.forge.repository("lab/unlinked").change_pull(1, "opened", lab.base)
    signed = lab.forge.signed
    for delivery in (signed("ping", {"zen": "x" * 2**21}), signed("star", {}), elsewhere):
        assert lab.send(delivery).json() == {"projects": []}
    malformed = lab.send(lab.hosted.change_pull(1, "opened", "--upload-pack=x"))
    assert malformed.status_code == 422 and re.search("head.sha|last_commit.id", malformed.text)


@pytest.mark.parametrize("same_second", [False, True])
def test_deliveries_out_of_order_end_at_the_newest_head(lab, same_second):
    older = lab.hosted.change_pull(1, "opened", lab.commit())
    fields = {"updated_at": lab.hosted.pulls[1]["updated_at"]} if same_second else {}
    newest = lab.commit()
    newer = lab.hosted.change_pull(1, "synchronize", newest, **fields)
    for delivery in (older, newer, older):
        lab.deliver(delivery)
    assert [job["head"] for job in lab.jobs() if job["state"] == "queued"] == [newest] and len(lab.jobs()) == 2


def test_a_commit_that_git_does_not_have_yet_is_waited_for(lab):
    head = lab.commit()
    hidden = lab.repository.path.rename(lab.repository.path.with_name("away"))
    lab.send(lab.hosted.change_pull(1, "opened", head))
    wait_for(lambda: lab.status(head) == lab.error)
    hidden.rename(lab.repository.path)
    wait_for(lambda: lab.status(head) == "pending")


def test_a_rate_limit_delays_the_comment(lab):
    head = lab.push()
    lab.forge.limit(1)
    lab.live.worker().drain()
    wait_for(lambda: lab.comment() and lab.status(head) == "success")
    assert lab.forge.requests_while_limited == 0


def test_server_errors_neither_lose_nor_double_the_comment(lab):
    head = lab.push()
    lab.forge.fail("POST .*/(comments|notes)", takes_effect=True)
    lab.forge.fail("POST .*/statuses", 500)
    lab.live.worker().drain()
    wait_for(lambda: lab.status(head) == "success")
    assert "1 same" in lab.comment()


def test_a_refused_comment_leaves_the_status_and_is_made_up_for(lab):
    head = lab.push()
    lab.forge.fail("POST .*/(comments|notes)", 403, times=100)
    lab.measure()
    assert (lab.status(head), lab.comment()) == ("success", "")
    link = lab.live.api.get(f"/projects/{lab.project}/link").json()
    assert "403" in link["problem"] and link["problem_at"]
    lab.forge.faults.clear()
    poll_much_later(lab)
    assert "1 same" in lab.comment()


@pytest.mark.parametrize(("forge_name", "delivered"), [("github", True), ("github", False), ("gitlab", False)])
def test_a_deleted_comment_is_posted_again(lab, delivered):
    lab.push()
    lab.measure()
    before = lab.comment()
    delivery = lab.hosted.delete_comment(lab.hosted.bot_comments(1)[0]["id"])
    if delivered:
        lab.deliver(delivery)
    else:
        poll_much_later(lab)
    assert lab.comment() == before


def test_a_pull_request_that_vanished_is_cancelled(lab):
    lab.push()
    del lab.hosted.pulls[1]
    poll_much_later(lab)
    assert lab.states() == ["cancelled"]


def test_a_link_is_checked_and_is_for_admins_of_the_service(lab):
    path, body = f"/projects/{lab.project}/link", {"forge": lab.forge.name, "repository": lab.hosted.name}
    assert lab.live.client(lab.live.token("admin", lab.project)).put(path, json=body).status_code == 403
    for change, cause in [
        ({"repository": "lab/absent"}, "404"),
        ({"repository": "lab/.."}, "/NAME"),
        ({"forge": "other"}, "gitlab"),
        ({"options": {"treshold": 2}}, "treshold"),
    ]:
        answer = lab.live.api.put(path, json=body | change)
        assert answer.status_code == 422 and cause in answer.text
