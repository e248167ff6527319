"""What every test shares: private caches and locks, and seeded property tests."""

import signal

import pytest
from hypothesis import settings

# A shell starts a background job with Ctrl-C ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_host(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KERNWATCH_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("KERNWATCH_LOCK_DIR", str(tmp_path_factory.mktemp("locks")))
        yield
