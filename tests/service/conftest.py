import pytest

from tests.repositories import Repository, scale_benchmark
from tests.service.live import database, live, running_service  # noqa: F401


@pytest.fixture
def repository(tmp_path):
    """Two commits of one benchmark."""
    repository = Repository(tmp_path / "repository")
    repository.commit(scale_benchmark(), "Add scale")
    repository.commit(scale_benchmark(work=40), "Do more work")
    return repository
