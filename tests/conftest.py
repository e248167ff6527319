"""What every test shares: private caches and locks, and seeded property tests."""

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_host(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KERNWATCH_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("KERNWATCH_LOCK_DIR", str(tmp_path_factory.mktemp("locks")))
        yield
