"""Every route against every kind of caller. A new route is held to these rules without being named."""

import re

import pytest

ADMIN_OF_PROJECT = (
    r"PATCH /projects/\{name\}$|.*/(link|alert-webhook)$|(PUT|DELETE) .*/branches/|POST .*/(renames|prune)$"
)
ADMIN_OF_SERVICE = (
    r"\w+ /tokens|PATCH /workers/|POST /projects$|DELETE /(pools/|projects/\{name\}$)|PUT .*/(link|alert-webhook)$"
)
WORKER = r"(?!PATCH /workers/)\w+ /(workers|attempts)/|PUT /pools"


@pytest.fixture(scope="module")
def database():
    return "sqlite"


@pytest.fixture
def reached(live, repository):
    """For a token, the routes of a private project, of its job and of the service that do not refuse it."""
    project = live.project(repository, public=False)
    job_id = live.submit(project)

    def reached(role, limited_to=None, among=""):
        client = live.client(role and live.token(role, project if limited_to == "it" else limited_to))
        found = set()
        for route in routes(live, among):
            method, path = route.split()
            path = path.replace("/projects/{name}", f"/projects/{project}").replace("/jobs/{id}", f"/jobs/{job_id}")
            answer = client.request(method, re.sub(r"\{\w+\}", "12345678", path), json={"?": 1})
            hidden = answer.status_code == 404 and re.search(f"no project named|no job {job_id}", answer.text)
            if answer.status_code not in (401, 403) and not hidden:
                found.add(route)
        return found

    return reached


def routes(live, pattern=""):
    paths = live.app.openapi()["paths"]
    named = (f"{method.upper()} {path.removeprefix('/api/v1')}" for path in paths for method in paths[path])
    return {route for route in named if re.match(pattern, route)}


def test_strangers_reach_nothing_of_a_private_project(live, reached):
    private = r"\w+ /(projects|jobs)/\{"
    assert len(routes(live, private)) > 30
    for caller in [(None, None), ("worker", None), ("worker", "it"), ("admin", live.project())]:
        assert reached(*caller, among=private) == set(), caller


def test_a_reader_changes_nothing(reached):
    assert reached("read", among="(?!GET)") == set()


def test_a_submitter_administers_nothing_and_is_no_worker(reached):
    assert reached("submit", among=f"{ADMIN_OF_PROJECT}|{ADMIN_OF_SERVICE}|{WORKER}") == set()


def test_an_admin_of_a_project_administers_only_that(live, reached):
    own = routes(live, ADMIN_OF_PROJECT) - routes(live, ADMIN_OF_SERVICE)
    assert reached("admin", "it", among=f"{ADMIN_OF_PROJECT}|{ADMIN_OF_SERVICE}") == own


def test_a_worker_changes_only_its_own(live, reached):
    assert reached("worker", among="(?!GET)") == routes(live, f"(?!GET){WORKER}")


def test_only_an_admin_of_the_service_removes_anothers_worker(live):
    worker = live.worker()
    for client, status in [(live.client(live.token("admin", live.project())), 404), (live.api, 204)]:
        assert client.delete(f"/workers/{worker.id}").status_code == status
