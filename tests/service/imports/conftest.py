import pytest


@pytest.fixture
def project(live):
    return live.project()
