from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx
import pytest
from playwright.sync_api import expect

from kernwatch.dashboard import mount
from tests.dashboard.browser import chromium
from tests.repositories import Repository, scale_benchmark
from tests.service.history.lab import Lab
from tests.service.live import live, make_settings, serve  # noqa: F401

DEADLINE_MS = 90_000


@pytest.fixture(scope="module")
def database():
    return "sqlite"


@pytest.fixture(scope="module")
def running_service(database, tmp_path_factory):
    with serve(make_settings(tmp_path_factory.mktemp("service"), database), prepare=mount) as service:
        yield service


@pytest.fixture
def reader(running_service):
    """A client for pages that keeps cookies, and starts signed out."""
    with httpx.Client(base_url=running_service.url, follow_redirects=True, timeout=60) as client:
        yield client


@pytest.fixture
def repository(tmp_path):
    repository = Repository(tmp_path / "repository")
    repository.commit(scale_benchmark(), "Add scale")
    repository.commit(scale_benchmark(work=60), "Do more work")
    return repository


# Playwright keeps an event loop running in this thread, which must be gone before other folders' tests run.
@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=DEADLINE_MS)
    with chromium() as browser:
        yield browser


@pytest.fixture
def lab(live, tmp_path):  # noqa: F811
    return Lab(live, tmp_path / "lab")


@pytest.fixture
def page(browser):
    with _watched(browser, viewport={"width": 1280, "height": 900}) as page:
        yield page


@pytest.fixture
def phone(browser):
    with _watched(browser, viewport={"width": 390, "height": 844}, has_touch=True, is_mobile=True) as page:
        yield page


@contextmanager
def _watched(browser, **device):
    """Fails its test on any console error, script error, dialog or request that leaves this machine."""
    problems = []

    def check_message(message):
        # A refusal is a page like any other.
        refusal = "status of 4" in message.text and "/static/" not in message.location["url"]
        if message.type == "error" and not refusal:
            problems.append(message.text)

    def check_request(request):
        address = urlsplit(request.url)
        if address.scheme not in ("file", "data") and address.hostname != "127.0.0.1":
            problems.append(f"request to {request.url}")

    with browser.new_context(**device) as context:
        context.set_default_timeout(DEADLINE_MS)
        page = context.new_page()
        page.on("console", check_message)
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("dialog", lambda dialog: (problems.append(f"dialog {dialog.message}"), dialog.dismiss()))
        page.on("request", check_request)
        yield page
    assert problems == []
