import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.bot.github import GitHub
from tests.bot.reports import HEAD


@pytest.fixture(scope="session")
def app_key():
    return rsa.generate_private_key(65537, 2048)


@pytest.fixture(scope="session")
def app_pem(app_key):
    layout = serialization.PrivateFormat.TraditionalOpenSSL
    return app_key.private_bytes(serialization.Encoding.PEM, layout, serialization.NoEncryption()).decode()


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
