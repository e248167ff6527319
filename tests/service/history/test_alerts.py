import hmac
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from kernwatch.service.history.polling import poll
from tests.service.history.lab import BROKEN, one_database, unpaired


def test_alerts_at_one_commit_are_triaged_together_and_close_when_the_time_comes_back(lab):
    lab.cases = [1, 2]
    bad, good = lab.commits([1200, 1001])
    lab.run(lab.first, bad)
    assert lab.call("PATCH", "/alerts", {"state": "acknowledged", "note": "On it"}, group=bad[:9]) == {"count": 2}
    assert lab.alerts("group", "state", "note") == [(bad, "acknowledged", "On it")] * 2
    lab.run(bad, good)
    assert lab.alerts("state", "closed_by", "note", verdict="slower") == [("closed", good, "On it")] * 2
    assert lab.items("/alerts", state=["open", "acknowledged"]) == []


def test_a_dismissed_alert_does_not_return_and_hides_no_other(lab):
    one, two, three = lab.commits([1000, 1200, 1500])
    lab.call("PUT", "/branches/main", {"poll": False, "bisect": False})
    lab.run(lab.first, two)
    (alert,) = lab.items("/alerts")
    lab.call("PATCH", f"/alerts/{alert['id']}", {"state": "dismissed", "note": "Worth it"})
    for pair in [(lab.first, two), (one, two), (two, three), (lab.first, three)]:
        lab.run(*pair)
    assert lab.alerts("base", "commit", "state") == [(one, two, "dismissed"), (two, three, "open")]
    reopened = lab.call("PATCH", f"/alerts/{alert['id']}", {"state": "open"})
    assert (reopened["state"], reopened["note"]) == ("open", "Worth it")


@one_database
def test_a_paired_run_settles_an_alert_from_unpaired_results(lab):
    line = [lab.first, *lab.commits([1000] * 19)]
    for at, commit in enumerate(line):
        lab.drift = (1 if at < 10 else 1.5) + at % 3 / 1000
        lab.live.submit(lab.name, commit)
        lab.worker.drain()
    lab.work()
    assert lab.alerts("commit", "kind") == [(line[10], "unpaired")]
    lab.run(line[9], line[10])
    assert lab.items("/alerts") == []


def test_who_may_do_what(lab):
    lab.store(unpaired([1] * 20 + [2] * 20))
    (alert,) = lab.items("/alerts")
    root = f"/projects/{lab.name}"
    reader, submitter, own_admin = (
        lab.live.client(lab.live.token(role, lab.name)) for role in ("read", "submit", "admin")
    )
    triage, hook = {"state": "dismissed"}, {"url": "http://127.0.0.1/never-called"}
    assert reader.patch(f"{root}/alerts/{alert['id']}", json=triage).status_code == 403
    assert submitter.patch(f"{root}/alerts/{alert['id']}", json=triage).status_code == 200
    assert submitter.put(f"{root}/branches/main", json={}).status_code == 403
    assert own_admin.put(f"{root}/alert-webhook", json=hook).status_code == 403
    assert reader.get(f"{root}/alert-webhook").status_code == 403

    other = f"/projects/{lab.live.project()}"
    for path in (f"alerts/{alert['id']}", f"series/{alert['series_id']}", f"series/{alert['series_id']}/points"):
        assert lab.live.api.get(f"{other}/{path}").status_code == 404
    lab.call("PATCH", "", {"public": False})
    assert lab.live.client().get(f"{root}/series").status_code == 404


@pytest.fixture
def receiver():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if server.status == 200:
                server.received.append((self.headers["X-Kernwatch-Signature-256"], body))
            self.send_response(server.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.status = [], 200
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_webhook_gets_each_new_group_once_even_after_an_outage(lab, receiver):
    lab.cases = [1, 2]
    earlier, bad = lab.commits([1100, 1320])
    lab.run(lab.first, earlier)
    lab.call("PUT", "/alert-webhook", {"url": f"http://127.0.0.1:{receiver.server_port}/hook", "secret": "s"})
    receiver.status = 500
    lab.run(earlier, bad)
    assert lab.call("GET", "/alert-webhook")["error"] == "The webhook answered 500."

    receiver.status = 200
    for _ in range(2):
        poll(lab.live.service)
        lab.live.settle()
    ((signature, body),) = receiver.received
    assert signature == "sha256=" + hmac.new(b"s", body, "sha256").hexdigest()
    sent = json.loads(body)
    assert sent["text"] == f"{lab.name}: scale is slower (+20.0%) at {bad[:10]}, and 1 more"
    assert [alert["commit"] for alert in sent["alerts"]] == [bad, bad]

    broken = lab.commit(BROKEN)
    lab.run(bad, broken)
    lab.run(bad, broken)
    sent = json.loads(receiver.received[-1][1])
    assert (len(receiver.received), sent["alerts"], sent["failures"][0]["message"]) == (2, [], "no such type")
    assert sent["text"] == f"{lab.name}: scale fails (build failed) at {broken[:10]}, and 1 more"
    lab.call("DELETE", "/alert-webhook")
    assert "no alert webhook" in lab.refusal("GET", "/alert-webhook")
