"""Who may do what, and what bad input is told."""

import re

import pytest
from sqlalchemy import select

from kernwatch.service.store.tables import Token
from kernwatch.service.throttle import Throttle
from tests.service.simulated import GPU, result


def test_each_role_reaches_what_it_should(live, repository):
    public, private = live.project(repository), live.project(repository, public=False)
    job_id = live.submit(private)

    def statuses(token):
        client = live.client(token)
        listed = {project["name"] for project in client.get("/projects", params={"limit": 1000}).json()["items"]}
        answers = [
            client.get(f"/projects/{public}/jobs"),
            client.get(f"/jobs/{job_id}/report"),
            client.post(f"/projects/{public}/jobs", json={"head": "main"}),
            client.post(f"/jobs/{job_id}/cancel"),
            client.patch(f"/projects/{private}", json={"paths": ["scale"]}),
            client.patch(f"/projects/{private}", json={"repository": str(repository.path)}),
            client.post("/tokens", json={"role": "admin"}),
        ]
        assert (public in listed, private in listed) == (True, answers[1].is_success)
        return [answer.status_code for answer in answers]

    assert statuses(None) == [200, 404, 401, 401, 401, 401, 401]
    assert statuses(live.token("worker")) == [200, 404, 403, 403, 403, 403, 403]
    assert statuses(live.token("read")) == [200, 200, 403, 403, 403, 403, 403]
    assert statuses(live.token("submit")) == [200, 200, 201, 200, 403, 403, 403]
    assert statuses(live.token("submit", public)) == [200, 404, 201, 404, 403, 403, 403]
    assert statuses(live.token("admin", private)) == [200, 200, 403, 200, 200, 403, 403]
    assert statuses(live.token("admin")) == [200, 200, 201, 200, 200, 200, 201]


def test_only_an_admin_of_the_service_says_where_submodules_come_from(live):
    project = live.project()
    for client, status in [(live.client(live.token("admin", project)), 403), (live.api, 200)]:
        assert client.patch(f"/projects/{project}", json={"submodules_from": ["/srv"]}).status_code == status


def test_every_write_needs_a_token(live):
    anonymous, project = live.client(), live.project()
    for path, operations in live.app.openapi()["paths"].items():
        address = live.url + re.sub(r"\{\w+\}", "12345678", path.replace("/projects/{name}", f"/projects/{project}"))
        for method in operations.keys() - {"get"}:
            if "/webhooks/" not in path:  # These are signed instead.
                assert anonymous.request(method, address, json={}).status_code == 401, (method, path)


def test_a_token_is_stored_hashed_and_can_be_revoked(live):
    made = live.api.post("/tokens", json={"role": "worker", "name": "lab"}).json()
    with live.service.database.read() as session:
        assert made["token"] not in str(session.execute(select(Token.__table__)).all())
    assert made["token"] not in live.api.get("/tokens").text
    worker = live.worker(token=made["token"])

    live.api.delete(f"/tokens/{made['id']}").raise_for_status()
    assert worker.http.post(f"/workers/{worker.id}/claim", json={"hardware": "cpu"}).status_code == 401
    assert [each["online"] for each in live.api.get("/workers").json()["items"]] == [False]


def test_a_worker_reaches_only_its_own_tasks(live, repository):
    mine, theirs = live.project(repository, public=False), live.project(repository)
    limited, other = live.worker(token=live.token("worker", mine)), live.worker()
    live.submit(theirs)
    assert limited.claim() is None
    task = other.claim()
    assert limited.send(task, "finish").status_code == 404
    assert limited.http.get(f"/attempts/{task.attempt}/sources/{task.head.digest}").status_code == 404
    assert other.http.get(f"/attempts/{task.attempt}/sources/{'0' * 64}").status_code == 404
    assert limited.http.post(f"/workers/{other.id}/claim", json={"hardware": "cpu"}).status_code == 404
    assert limited.http.put(f"/workers/{other.id}", json=other.registration.model_dump()).status_code == 409
    assert limited.http.delete(f"/workers/{other.id}").status_code == 404
    assert [each["id"] for each in live.client().get("/workers").json()["items"]] == [other.id]
    live.submit(mine)
    assert limited.claim().project == mine


def test_impossible_results_are_refused(live, repository):
    worker = live.worker()
    job_id = live.submit(live.project(repository))
    task = worker.claim()
    for bad in (result(task, device=GPU.name), result(task, status="wrong", time_ns=5)):
        assert worker.send(task, "results", [result(task, case={}), bad]).status_code == 422
    assert live.report(job_id).results == []


def test_another_protocol_is_told_so_whatever_its_body(live):
    answer = live.client(live.token("worker")).put("/workers/from-the-future", json={"protocol": 99, "hosts": []})
    assert answer.status_code == 426
    assert "Upgrade the service" in answer.json()["detail"]


def test_bad_jobs_are_told_why(live, repository):
    project = live.project(repository)
    for body, words in [
        ({"head": "nothing"}, "no commit 'nothing'"),
        ({"head": "main", "base": "f" * 40}, f"no commit '{'f' * 40}'"),
        ({"head": "--output=/tmp/x"}, "does not name a commit"),
        ({"head": "main:scale"}, "does not name a commit"),
        ({"head": "main\nmain"}, "does not name a commit"),
        ({"head": "main", "backends": ["metal"]}, "'command', not 'metal'"),
        ({"head": "main", "backend": "c"}, "backend: Extra inputs"),
        ({"head": "main", "options": {"treshold": 2}}, "has no 'treshold'"),
        ({}, "head: Field required"),
    ]:
        answer = live.api.post(f"/projects/{project}/jobs", json=body)
        assert (answer.status_code, words in answer.json()["detail"]) == (422, True), answer.text
    assert "no project named 'nope'" in live.api.post("/projects/nope/jobs", json={"head": "main"}).text
    assert "has no repository" in live.api.post(f"/projects/{live.project()}/jobs", json={"head": "main"}).text


def test_bad_projects_are_told_why(live, tmp_path):
    for body, status, words in [
        ({"name": live.project()}, 409, "exists already"),
        ({"name": "../up"}, 422, "name:"),
        ({"repository": "--upload-pack=true"}, 422, "must be an https"),
        ({"repository": "ext::true"}, 422, "must be an https"),
        ({"repository": "ssh://-oProxyCommand=true/x"}, 422, "must be an https"),
        ({"repository": "https://me:pass/word@example.invalid/a"}, 422, "percent-encoded"),
        ({"submodules_from": ["ext::true"]}, 422, "must be an https"),
        ({"repository": "relative/path"}, 422, "absolute path"),
        ({"repository": str(tmp_path)}, 422, "cannot read a git repository"),
        ({"paths": ["../secrets"]}, 422, "inside the repository"),
    ]:
        answer = live.api.post("/projects", json={"name": "bad"} | body)
        assert (answer.status_code, words in answer.json()["detail"]) == (status, True), answer.text


@pytest.mark.parametrize(
    ("content", "status"),
    [
        pytest.param(lambda: b"{", 422, id="cut short"),
        pytest.param(lambda: b"\xff\xfe{", 400, id="not text"),
        pytest.param(lambda: b"[" * 100_000, 400, id="deep"),
        pytest.param(lambda: rb'{"role": "read", "name": "\ud800"}', 422, id="half a character"),
        pytest.param(lambda: rb'{"role": "read", "name": "\u0000"}', 422, id="NUL"),
        pytest.param(lambda: b" " * (2**20 + 1), 413, id="large"),
        pytest.param(lambda: iter([b" " * 2**19] * 3), 413, id="large with no length"),
    ],
)
def test_malformed_bodies(live, content, status):
    answer = live.api.post("/tokens", content=content(), headers={"Content-Type": "application/json"})
    assert answer.status_code == status
    assert isinstance(answer.json()["detail"], str)


def test_a_forgotten_content_type_is_named(live):
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    assert "Content-Type" in live.api.post("/tokens", content=b'{"role": "read"}', headers=headers).json()["detail"]


def test_limits_on_sources_and_open_jobs(live, repository, monkeypatch):
    project = live.project(repository)
    live.submit(project)
    for setting, status in [("max_source_bytes", 413), ("max_open_jobs", 429)]:
        monkeypatch.setattr(live.service.settings, setting, 1)
        assert live.api.post(f"/projects/{project}/jobs", json={"head": "main"}).status_code == status


def test_guessing_tokens_is_cut_short_and_known_tokens_go_on(live, monkeypatch):
    monkeypatch.setattr(live.service, "unknown_tokens", Throttle(3, "unknown tokens"))
    worker, unused = live.worker(), live.token("read")
    answers = [live.client(token).get("/projects") for token in ["one", "two", "three", "four", unused]]
    assert [answer.status_code for answer in answers] == [401, 401, 401, 429, 429]
    assert 0 < int(answers[-1].headers["Retry-After"]) <= 60
    assert worker.claim() is None and live.client().get("/projects").is_success
    # As a proxy on this host names its client.
    assert live.client(unused).get("/projects", headers={"X-Forwarded-For": "192.0.2.7"}).is_success


def test_a_projects_submissions_are_limited_and_a_repeat_is_free(live, repository, monkeypatch):
    monkeypatch.setattr(live.service, "submissions", Throttle(2, "jobs"))
    project = live.project(repository)
    first, _ = live.submit(project, idempotency_key="k"), live.submit(project)
    refused = live.api.post(f"/projects/{project}/jobs", json={"head": "main"})
    assert (refused.status_code, "2 jobs a minute" in refused.text) == (429, True)
    assert live.submit(project, idempotency_key="k") == first != live.submit(live.project(repository))


def test_deleting_a_project_takes_its_jobs_and_tokens(live, repository):
    project, worker = live.project(repository), live.worker()
    job_id, reader = live.submit(project), live.client(live.token("read", project))
    worker.drain()
    live.settle()
    assert live.client(live.token("admin", project)).delete(f"/projects/{project}").status_code == 403
    live.api.delete(f"/projects/{project}").raise_for_status()
    assert (live.api.get(f"/jobs/{job_id}").status_code, reader.get("/projects").status_code) == (404, 401)


def test_only_an_admin_gives_a_trusted_job_its_own_commands(live, repository):
    project, options = live.project(repository), {"suite": {"command": "true", "format": "wall"}}

    def status(role, trusted):
        body = {"head": "main", "options": options, "trusted": trusted}
        return live.client(live.token(role)).post(f"/projects/{project}/jobs", json=body).status_code

    assert [status("submit", True), status("submit", False), status("admin", True)] == [403, 201, 201]
