import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from sqlalchemy import select

from kernwatch.service.store.tables import Call, now
from tests.reports.examples import HEAD
from tests.service.live import database, live, serve, wait_for  # noqa: F401
from tests.service.pulls.github import GitHub
from tests.service.pulls.gitlab import GitLab
from tests.service.pulls.lab import Lab, bot_settings, forge_settings

FORGES = {"github": GitHub, "gitlab": GitLab}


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


@pytest.fixture(params=FORGES)
def forge_name(request):
    """A test that suits one forge only takes this from `only`."""
    return request.param


@pytest.fixture
def stand_in(forge_name):
    with FORGES[forge_name]() as forge:
        forge.hosted = forge.repository("lab/kernels")
        forge.hosted.change_pull(1, "opened", HEAD)
        yield forge


@pytest.fixture(scope="module")
def linked_forges():
    with GitHub() as github, GitLab() as gitlab:
        yield {"github": github, "gitlab": gitlab}


@pytest.fixture(scope="module")
def running_service(database, linked_forges, tmp_path_factory):  # noqa: F811
    github, gitlab = linked_forges.values()
    with serve(bot_settings(tmp_path_factory.mktemp("service"), github, database, **forge_settings(gitlab))) as running:

        def has_polled():
            with running.service.database.read() as session:
                return session.scalar(select(Call.id).where(Call.periodic == "pulls.poll", Call.due_at > now()))

        wait_for(has_polled)  # or the poll at start may find the first test's pull request
        yield running


@pytest.fixture
def lab(live, linked_forges, forge_name, tmp_path):  # noqa: F811
    lab = Lab(live, linked_forges[forge_name], tmp_path / "repository")
    yield lab
    live.api.delete(f"/projects/{lab.project}/link").raise_for_status()
