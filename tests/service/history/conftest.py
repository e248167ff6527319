import pytest

from tests.service.history.lab import Lab
from tests.service.live import database, live, running_service  # noqa: F401


@pytest.fixture
def lab(live, tmp_path):  # noqa: F811
    return Lab(live, tmp_path / "repository")
