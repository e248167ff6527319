import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.reports.examples import HEAD
from tests.service.live import database, live, serve  # noqa: F401
from tests.service.pulls.github import GitHub
from tests.service.pulls.lab import Lab, bot_settings


@pytest.fixture(scope="session")
def app_key():
    return rsa.generate_private_key(65537, 2048)


@pytest.fixture(scope="session")
def app_pem(app_key):
    layout = serialization.PrivateFormat.TraditionalOpenSSL
    return app_key.private_bytes(serialization.Encoding.PEM, layout, serialization.NoEncryption())


@pytest.fixture
def github(app_key):
    with GitHub(app_key.public_key()) as github:
        yield github


@pytest.fixture
def hosted(github):
    """A repository with pull request 1 open."""
    hosted = github.repository("lab/kernels")
    hosted.change_pull(1, "opened", HEAD)
    return hosted


@pytest.fixture(scope="module")
def linked_github():
    with GitHub() as github:
        yield github


@pytest.fixture(scope="module")
def running_service(database, linked_github, tmp_path_factory):  # noqa: F811
    with serve(bot_settings(tmp_path_factory.mktemp("service"), linked_github, database)) as running:
        yield running


@pytest.fixture
def lab(live, linked_github, tmp_path):  # noqa: F811
    lab = Lab(live, linked_github, tmp_path / "repository")
    yield lab
    live.api.delete(f"/projects/{lab.project}/link").raise_for_status()
