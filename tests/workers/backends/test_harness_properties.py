"""Whatever a benchmark program lists or prints, its harness gives readings or a failure."""

import json
import re
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernwatch.workers.backends.command.google_benchmark import GoogleBenchmark
from kernwatch.workers.backends.command.harness import FIRST_EFFORT, Ran
from kernwatch.workers.backends.command.nvbench import NVBench
from kernwatch.workers.backends.command.pytest_benchmark import PytestBenchmark
from kernwatch.workers.backends.command.whole import Printed
from kernwatch.workers.wire.channel import Failed
from kernwatch.workers.wire.programs import Readings
from tests.damage import damaged_document, damaged_text
from tests.formats.files import DOCUMENTS

pytestmark = pytest.mark.parser

AXES = [{"name": "T", "values": [{"input_string": "F32"}]}, {"name": "Elements", "values": [{"input_string": "64"}]}]
OUTCOMES = '<r><testcase classname="test_a" name="test_b"><failure message="assert 1"/></testcase></r>'
HARNESSES = {
    "google-benchmark": (GoogleBenchmark, "BM_copy/64\nBM_lost\nBM_avx\n"),
    "nvbench": (NVBench, json.dumps({"benchmarks": [{"name": "scan", "axes": AXES}]})),
    "pytest-benchmark": (PytestBenchmark, "test_a.py::test_sort[10]\ntest_a.py::test_b\n\n2 tests collected\n"),
}


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("harness")


def drive(harness):
    """The pipeline would refuse an answer that is not valid, and so lose every entry."""
    with suppress(Failed):
        listed = harness.entries()
        found = harness.run_apart(list(listed), FIRST_EFFORT) if listed else {}
        answer = Readings(entries=listed | found, selectable=True, counts_samples=True, seconds=1, opened_gpu=False)
        assert Readings.model_validate_json(answer.model_dump_json()) == answer


@pytest.mark.parametrize("name", HARNESSES)
@given(data=st.data())
def test_a_damaged_listing_or_results_file(scratch, name, data):
    kind, listing = HARNESSES[name]
    listing, outcomes = (data.draw(st.just(text) | damaged_text(text)) for text in (listing, OUTCOMES))
    results = json.dumps(data.draw(damaged_document(DOCUMENTS[name])))

    def launch(argv, **limits):
        Path(scratch, "results.json").write_text(results)
        Path(scratch, "outcomes.xml").write_text(outcomes, encoding="utf-8")
        return Ran(0, listing, "", 1, 1)

    drive(kind(["./bench"], launch, scratch))


@given(damaged_text("sum: 1.25e-3 ms\nscan: 1,024.5 GB/s\n"))
def test_damaged_output(scratch, text):
    pattern = r"^(?P<name>\w+): (?P<value>\S+) (?P<unit>\S+)$"
    drive(Printed("./bench", lambda command: Ran(0, text, "", 1, 1), scratch, pattern))


@given(st.lists(st.text("a/<>.[]\\()*+?{}|^$-", min_size=1, max_size=5), min_size=1, unique=True))
def test_google_benchmarks_filter_names_one_entry_alone(scratch, names):
    def launch(argv, **limits):
        filters.extend(word.partition("=")[2] for word in argv if word.startswith("--benchmark_filter="))
        return Ran(0, "\n".join(names), "Failed to match any benchmarks", 1, 1)

    filters = []
    GoogleBenchmark(["./bench"], launch, scratch).run(names[:1], FIRST_EFFORT)
    assert [name for name in names if re.search(filters[0], name)] == names[:1]
