import re

import pytest

from kernwatch.service.throttle import Throttle
from tests.service.history.lab import Lab


def sign_in(reader, token):
    """The key that this session's forms carry."""
    answer = reader.post("/sign-in", data={"token": f" {token}\n", "next": "/fleet"})
    return re.search(r'name="form_key" value="(\w+)"', answer.text)[1]


@pytest.fixture
def job(live, repository):
    return live.submit(live.project(repository))


def test_a_private_project_needs_its_token(live, reader, repository):
    name = live.project(repository, public=False)
    job = live.submit(name)
    paths = [f"/jobs/{job}", f"/jobs?project={name}", f"/api/v1/jobs/{job}/report"]
    paths += [f"/projects/{name}{page}" for page in ("", "/series", "/alerts", "/compare", "/variants", "/jobs/new")]

    for token in (None, live.token("read", live.project())):
        if token:
            sign_in(reader, token)
        assert {path: reader.get(path).status_code for path in paths} == dict.fromkeys(paths, 404)
        assert name not in reader.get("/").text + reader.get("/jobs").text

    key = sign_in(reader, live.token("read", name))
    assert {path: reader.get(path).status_code for path in paths} == dict.fromkeys(paths, 200)
    reader.post("/sign-out", data={"form_key": key})
    assert reader.get(paths[0]).status_code == 404


def test_a_throttled_visitor_still_gets_pages(live, reader, monkeypatch):
    monkeypatch.setattr(live.service, "unknown_tokens", Throttle(1, "unknown tokens"))
    answers = [reader.get(path, headers={"Authorization": "Bearer stale"}) for path in ("/", "/sign-in", "/jobs/0")]
    assert [answer.status_code for answer in answers[1:]] == [200, 404]
    assert all(answer.headers["content-type"].startswith("text/html") for answer in answers[1:])


def test_an_action_needs_the_role_the_form_key_and_this_site(live, reader, job):
    def cancel(key, **headers):
        return reader.post(f"/jobs/{job}/cancel", data={"form_key": key}, headers=headers).status_code

    assert cancel("") == 401
    readers_key = sign_in(reader, live.token("read"))
    assert cancel(readers_key) == 403
    key = sign_in(reader, live.token("submit"))
    assert [cancel(""), cancel("µ"), cancel(readers_key)] == [403] * 3
    assert [cancel(key, origin=origin) for origin in ("http://127.0.0.1:1", "null")] == [403] * 2
    assert cancel(key, **{"sec-fetch-site": "same-site"}) == 403
    assert reader.post(f"/api/v1/jobs/{job}/cancel").status_code == 401
    assert live.job(job)["state"] == "queued"

    assert cancel(key, origin=live.url) == 200
    assert live.job(job)["state"] == "cancelled"


def test_a_refused_job_form_keeps_what_was_typed_and_a_repeated_one_starts_one_job(live, reader, repository):
    path = f"/projects/{live.project(repository)}/jobs/new"
    form = {"form_key": sign_in(reader, live.token("submit")), "nonce": "1", "head": "main", "backends": "c"}
    for mistake, reason in (({"head": "mian"}, "mian"), ({"cases": "64"}, "must look like name=value")):
        answer = reader.post(path, data=form | mistake)
        assert answer.is_client_error
        assert reason in re.search(r'role="alert">(.+?)</p>', answer.text)[1]
        assert 'value="c" checked' in answer.text

    form |= {"cases": "m=4,k=8; m=2", "benchmarks": "scale, other*"}
    first, second = (reader.post(path, data=form).url.path for _ in range(2))
    assert first == second
    options = live.api.get(first).json()["options"]
    assert (options["cases"], options["benchmarks"]) == (["m=4,k=8", "m=2"], ["scale", "other*"])


def test_an_alert_on_another_branch_is_bisected_and_the_bisection_cancelled(live, reader, tmp_path):
    lab = Lab(live, tmp_path / "lab")
    lab.repository.git("checkout", "--quiet", "-b", "next")
    tip = lab.commits([1000, 1500, 1500])[-1]
    lab.repository.git("checkout", "--quiet", "main")
    lab.follow("next", poll=False, bisect=False)
    lab.run(lab.first, tip)
    root = f"/projects/{lab.name}"
    assert "+50.0%" in reader.get(root, params={"branch": "next"}).text
    assert "+50.0%" not in reader.get(root).text

    path = f"{root}/alerts/{lab.items('/alerts')[0]['id']}/bisect"
    assert reader.post(path, data={"form_key": sign_in(reader, live.token("read"))}).status_code == 403
    form = {"form_key": sign_in(reader, live.token("submit"))}
    bisection = reader.post(path, data=form).raise_for_status().url.path
    assert "Cancelled on request." in reader.post(f"{bisection}/cancel", data=form).text


def test_signing_in_is_refused_with_a_reason(live, reader):
    for token, reason in (("nonsense", "unknown or was revoked"), (live.token("worker"), "a worker")):
        answer = reader.post("/sign-in", data={"token": token})
        assert (answer.status_code, reason in answer.text) == (401, True)
    from_elsewhere = reader.post("/sign-in", data={"token": live.admin_token}, headers={"origin": "http://127.0.0.1:1"})
    assert from_elsewhere.status_code == 403
    assert not reader.cookies


@pytest.mark.parametrize("target", ["//127.0.0.1:1", "/\\127.0.0.1:1", "http://127.0.0.1:1", "/\t/127.0.0.1:1"])
def test_signing_in_never_leads_to_another_site(live, reader, target):
    answer = reader.post("/sign-in", data={"token": live.admin_token, "next": target}, follow_redirects=False)
    assert answer.headers["location"] == "/"
    assert {"HttpOnly", "SameSite=lax"} <= set(answer.headers["set-cookie"].split("; "))


def test_revoking_a_token_signs_its_holder_out(live, reader):
    token = live.api.post("/tokens", json={"role": "submit"}).json()
    sign_in(reader, token["token"])
    live.api.delete(f"/tokens/{token['id']}").raise_for_status()
    assert "Sign out" not in reader.get("/fleet").raise_for_status().text


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("/nowhere", "There is no page at /nowhere"),
        ("/jobs/987654", "There is no job 987654"),
        ("/jobs/latest", "There is no page at"),
        ("/jobs/99999999999999999999999", "There is no page at"),
        ("/projects/absent/variants", "There is no project named"),
        ("/static/..%2Fassets.py", "There is no page at"),
    ],
)
def test_a_missing_page_says_so(reader, path, reason):
    answer = reader.get(path)
    assert (answer.status_code, answer.headers["content-type"]) == (404, "text/html; charset=utf-8")
    assert reason in answer.text


def test_the_api_stays_as_it_was(live, reader):
    assert live.api.get("/nowhere").json() == {"detail": "Not Found"}
    paths = reader.get("/openapi.json").json()["paths"]
    assert {path for path in paths if not path.startswith("/api/")} == {"/healthz", "/metrics"}


def test_assets_come_from_the_service_and_are_kept(reader):
    page = reader.get("/fleet")
    assert "default-src 'none'" in page.headers["content-security-policy"]
    assert "script-src 'self';" in page.headers["content-security-policy"]
    plotly = reader.get(re.search(r'data-plotly="(.+?)"', page.text)[1])
    assert "plotly.js v" in plotly.text[:100]
    assert len(plotly.content) < 2 << 20
    assert (plotly.headers["content-encoding"], "immutable" in plotly.headers["cache-control"]) == ("gzip", True)
    assert 'rel="preload"' not in page.text, "a page with no chart must not fetch plotly.js"
