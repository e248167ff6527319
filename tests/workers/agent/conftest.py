import pytest

from tests.workers.agent.processes import Lab
from tests.workers.agent.scene import Scene


@pytest.fixture
def lab(tmp_path):
    with Lab(tmp_path) as lab:
        yield lab


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("service")) as lab:
        yield lab.service(max_attempts=2)


@pytest.fixture
def scene(lab, service):
    return Scene(lab, service)
