import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernwatch.formats import documents
from kernwatch.formats.entries import BadFile, Skipped
from kernwatch.formats.units import normalise
from kernwatch.reports.models import MAX_NAME, MAX_SAMPLES
from tests.damage import damaged_document
from tests.formats.files import DOCUMENTS, A, B, action_run, aggregate, data_js, repetition

JANUARY_5 = 1_704_412_800


def test_google_benchmark(read):
    lost, avx, entry = read("google-benchmark", DOCUMENTS["google-benchmark"], commit=A)
    assert (entry.benchmark, entry.value, entry.unit, entry.timestamp) == ("BM_copy/64", 2500, "ns", JANUARY_5)
    assert entry.samples == [2500, 9500, 2000]
    assert lost == Skipped("benchmarks[5]", "BM_lost", "failed: device lost")
    assert avx.reason == "skipped: no AVX"


def test_aggregates_alone_give_the_median_and_no_samples(read):
    rows = [aggregate("BM", kind, time) for kind, time in [("mean", 5), ("median", 3), ("stddev", 1), ("cv", 0.2)]]
    (entry,) = read("google-benchmark", {"benchmarks": rows}, commit=A)
    assert (entry.benchmark, entry.value, entry.samples) == ("BM", 3000, [])


def test_old_aggregates_are_known_by_name_but_a_benchmark_may_end_in_mean(read):
    times = [("BM", 1), ("BM", 3), ("BM_mean", 2), ("BM_stddev", 1.4), ("BM_running_mean", 7)]
    rows = [{"name": name, "real_time": time} for name, time in times]
    entries = read("google-benchmark", {"benchmarks": rows}, commit=A)
    assert [(entry.benchmark, entry.value) for entry in entries] == [("BM", 2), ("BM_running_mean", 7)]


def test_counters_that_are_not_finite_do_no_harm(read):
    text = '{"benchmarks": [{"name": "a: -NaN", "real_time": 4, "x": -NaN, "y":-NaN, "z": -Infinity}]}'
    (entry,) = read("google-benchmark", text, commit=A)
    assert (entry.benchmark, entry.value) == ("a: -NaN", 4)


def test_long_names_stay_apart(read):
    rows = [repetition("BM<" + "x" * 500 + end, 1) for end in "ab"]
    first, second = read("google-benchmark", {"benchmarks": rows}, commit=A)
    assert first.benchmark != second.benchmark
    assert len(first.benchmark) == MAX_NAME


def test_nvbench_keeps_devices_apart_whatever_the_option(read):
    first, second, skipped = read("nvbench", DOCUMENTS["nvbench"], commit=A, device="ci")
    assert [(entry.device, entry.value) for entry in (first, second)] == [("GPU A", 2e6), ("GPU B", 4e6)]
    assert (first.benchmark, first.case, first.cache) == ("scan", {"T": "F32", "Elements": 64}, "cold")
    assert (skipped.benchmark, skipped.reason) == ("scan T=F32,Elements=99", "skipped: too large")


def test_pytest_benchmark_names_its_own_commit_unless_told(read):
    (entry,) = read("pytest-benchmark", DOCUMENTS["pytest-benchmark"])
    assert (entry.benchmark, entry.value, entry.samples) == ("test_a.py::test_sort[10]", 25e7, [125e6, 25e7, 1125e6])
    assert (entry.commit, entry.timestamp) == (B, JANUARY_5)
    (entry,) = read("pytest-benchmark", DOCUMENTS["pytest-benchmark"], commit=A, timestamp="1700000000")
    assert (entry.commit, entry.timestamp) == (A, 1_700_000_000)


def test_a_dirty_tree_is_not_its_commit(read):
    with pytest.raises(BadFile, match="set the option commit"):
        read("pytest-benchmark", DOCUMENTS["pytest-benchmark"] | {"commit_info": {"id": B, "dirty": True}})


def test_many_rounds_are_thinned_evenly(read):
    benchmark = {"name": "t", "stats": {"median": 1, "data": list(range(1, 3 * MAX_SAMPLES))}}
    (entry,) = read("pytest-benchmark", {"benchmarks": [benchmark]}, commit=A)
    assert entry.samples == [seconds * 1e9 for seconds in range(1, 3 * MAX_SAMPLES, 3)]


def test_bencher(read):
    assert [(e.metric, e.value, e.unit, e.better) for e in read("bencher", DOCUMENTS["bencher"], commit=A)] == [
        ("time", 88.5, "ns", "lower"),
        ("throughput", 1200, "ops/s", "higher"),
        ("Leaked Bytes", 0, "Leaked Bytes", "lower"),
    ]


@pytest.mark.parametrize(("option", "points"), [(None, "lower"), ("higher", "higher")])
def test_the_action_takes_direction_from_units_then_the_option(read, option, points):
    entries = read("github-action-benchmark", DOCUMENTS["github-action-benchmark"], commit=A, better=option)
    expected = [(1.5e6, "ns", "lower"), (70, "req/s", "higher"), (12, "points", points)]
    assert [(entry.value, entry.unit, entry.better) for entry in entries] == expected


def test_the_actions_history(read):
    linux = [action_run(A, 5, "cargo", 12, "ns/iter"), action_run(B, 6, "cargo", None, "ns/iter")]
    text = data_js(Linux=linux, macOS=[action_run(B, 6, "customBiggerIsBetter", 3, "points")])
    first, skipped, last = read("github-action-benchmark", "\N{BYTE ORDER MARK}" + text + ";\n", commit="other")
    assert (first.commit, first.timestamp, first.subject) == (A, JANUARY_5, "Tile the loop")
    assert (first.value, first.unit, first.device) == (12, "ns", "Linux")
    assert skipped.place == "entries.Linux[1].benches[0]"
    assert (last.commit, last.better, last.device) == (B, "higher", "macOS")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", DOCUMENTS)
def test_as_powershell_saves_it(read, name, encoding):
    saved = json.dumps(DOCUMENTS[name], indent=1).replace("\n", "\r\n").encode(encoding)
    assert read(name, saved, commit=A) == read(name, DOCUMENTS[name], commit=A)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"benchmarks": [\n{"name": "a",', "line 2, column 14: not valid JSON .* the end of the file"),
        (b'{\n"benchmarks": "\xe9"}', "line 2: not utf-8"),
        ("[" * 70 + "]" * 70, "more than 64 levels"),
        ("[" * 200_000, "more than 64 levels"),
        ("1" * 9000, "thousands of digits"),
        ([], "the top level should be an object; check that this is Google Benchmark"),
        ({"benchmarks": []}, "no results"),
        ({"benchmarks": [{"name": "a"}]}, r"benchmarks\[0\] \('a'\) has no real_time"),
        ({"benchmarks": [repetition("a", 1), repetition("b", "fast")]}, r"benchmarks\[1\].real_time is 'fast'"),
        ({"benchmarks": [repetition("a", True)]}, "is not a number"),
        ({"benchmarks": [repetition("a", 1, "parsecs")]}, "time_unit is 'parsecs'"),
        ({"context": {"date": "03/04/19 10:00"}, "benchmarks": []}, "context.date: .* option dates"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_file_is_refused_with_place_and_cause(read, content, message):
    with pytest.raises(BadFile, match=message):
        read("google-benchmark", content, commit=A)


def test_size_limit(read, monkeypatch):
    monkeypatch.setattr(documents, "MAX_JSON_BYTES", 1 << 20)
    with pytest.raises(BadFile, match="may hold 1 MiB"):
        read("bencher", " " * (1 << 20) + "{}", commit=A)


@pytest.mark.parametrize("name", DOCUMENTS)
def test_another_tools_file_is_refused(read, name):
    for other in DOCUMENTS.keys() - {name}:
        with pytest.raises(BadFile):
            read(name, DOCUMENTS[other], commit=A)


@pytest.mark.parser
@pytest.mark.parametrize("name", DOCUMENTS)
@given(data=st.data())
def test_a_damaged_document_is_refused_or_gives_sound_entries(read, name, data):
    document = data.draw(damaged_document(DOCUMENTS[name]))
    with suppress(BadFile):
        for entry in read(name, document, commit=A):
            assert 0 < len(entry.benchmark.encode().decode()) <= MAX_NAME or isinstance(entry, Skipped)
            assert isinstance(entry, Skipped) or (abs(entry.value) < 1e100 and (entry.unit != "ns" or entry.value > 0))


@pytest.mark.parametrize(
    ("written", "name", "scale", "rate"),
    [
        *((spelling, "ns", 1e3, False) for spelling in ["us", "µs", "μs", "usecs", "Microseconds", "us/op", "µs."]),
        ("s", "ns", 1e9, False),
        ("ms/token", "ns/token", 1e6, False),
        ("ops/ms", "ops/s", 1e3, True),
        ("bytes_per_second", "GB/s", 1e-9, True),
        ("MiB/sec", "GB/s", 2**20 / 1e9, True),
        ("Mb/s", "Mb/s", 1, True),
        ("TFLOPS", "GFLOP/s", 1e3, True),
        ("GFLOP/s", "GFLOP/s", 1, True),
        ("fps", "fps", 1, True),
        ("B/op", "B/op", 1, False),
    ],
)
def test_units(written, name, scale, rate):
    assert normalise(written) == (name, pytest.approx(scale), rate)
    assert normalise(name) == (name, 1, rate)


def test_a_name_in_terminal_colours_joins_the_plain_names_series(read):
    bench = {"name": "\x1b[1;32mgemm\x1b[0m", "value": 1, "unit": "\x1b[33mms\x1b[m"}
    (entry,) = read("github-action-benchmark", [bench], commit="a")
    assert (entry.benchmark, entry.value, entry.unit) == ("gemm", 1e6, "ns")


@pytest.mark.parametrize(
    ("content", "cause"),
    [("", "the file is empty"), ([{"name": "a", "value": 1, "unit": None}], r"\[0\].unit is null")],
)
def test_nothing_is_called_nothing(read, content, cause):
    with pytest.raises(BadFile, match=cause):
        read("github-action-benchmark", content, commit="a")
