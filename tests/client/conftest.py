import pytest

from tests.service.live import database, live, running_service  # noqa: F401


@pytest.fixture
def project(live):  # noqa: F811
    return live.project()
