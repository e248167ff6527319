"""`pytest --fresh-seeds SECONDS`: each property test runs again and again, on new examples, for that long."""

import time
from functools import wraps

import pytest
from hypothesis import settings


class FreshSeeds:
    def __init__(self, seconds):
        self.seconds = seconds
        settings.register_profile("fresh", settings.default, derandomize=False, max_examples=200, print_blob=True)
        settings.load_profile("fresh")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item):
        if not (handle := getattr(item.obj, "hypothesis", None)):
            return (yield)
        body, examples = handle.inner_test, 0
        began, deadline = time.process_time(), time.monotonic() + self.seconds

        @wraps(body)
        def counted(*args, **kwargs):
            nonlocal examples
            examples += 1
            body(*args, **kwargs)

        handle.inner_test = counted
        try:
            yield
            while time.monotonic() < deadline:
                item.runtest()
        finally:
            handle.inner_test = body
            item.user_properties += [("examples", examples), ("seconds", time.process_time() - began)]

    def pytest_collection_modifyitems(self, items):
        for item in items:
            item.add_marker(pytest.mark.timeout(self.seconds + 600))

    def pytest_terminal_summary(self, terminalreporter):
        terminalreporter.section("examples, and seconds of processor time")
        for report in terminalreporter.getreports("passed") + terminalreporter.getreports("failed"):
            if done := dict(report.user_properties):
                terminalreporter.line(f"{done['examples']:>9,} {done['seconds']:6.1f}  {report.nodeid}")
