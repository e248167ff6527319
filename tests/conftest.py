"""What every test shares: private caches and locks, and seeded property tests."""

import gc
import signal

import pytest
from hypothesis import settings

from tests.fresh_seeds import FreshSeeds

# A shell starts a background job with Ctrl-C ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

gc.set_threshold(50_000)  # as the command does

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--fresh-seeds", type=float, metavar="SECONDS", help="Give each property test new examples.")


def pytest_configure(config):
    config.addinivalue_line("markers", "parser: a property test of code that reads a file or a tool's output")
    if seconds := config.getoption("--fresh-seeds"):
        config.pluginmanager.register(FreshSeeds(seconds))


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks all that the tests have imported


@pytest.fixture(scope="session", autouse=True)
def private_host(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KERNWATCH_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("KERNWATCH_LOCK_DIR", str(tmp_path_factory.mktemp("locks")))
        # Loading a file of certificates costs each HTTP client 30 ms. A folder is read only when one is needed.
        patch.delenv("SSL_CERT_FILE", raising=False)
        patch.setenv("SSL_CERT_DIR", "/etc/ssl/certs")
        yield
