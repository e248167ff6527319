"""What tells benchmarks apart in a file, and which way is better."""

import pytest

from kernwatch.formats.entries import Skipped
from kernwatch.formats.quantities import conversion
from kernwatch.formats.units import normalise
from kernwatch.reports.models import MAX_NAME
from tests.formats.files import DOCUMENTS, A, action_run, data_js, repetition

RATES = "GOPS MOPS kOPS TOPS PFLOPS EFLOP/s MIPS GUPS MLUPS GTEPS THz MBps Tbps fps rpm tok/s/gpu GFLOPS/W B/cycle IPC"
COSTS = "B/op allocs/op cycles cycles/byte steps loops MB ms/s s/it W J/op % instructions ops/op"


def test_rates_are_higher_is_better_and_nothing_else_is():
    assert [unit for unit in RATES.split() if not normalise(unit).rate] == []
    assert [unit for unit in COSTS.split() if normalise(unit).rate] == []


@pytest.mark.parametrize(
    ("unit", "target", "scale"),
    [
        ("MiB", "bytes", 2**20),
        ("kilobytes", "MB", 1e-3),
        ("kB/op", "bytes/iter", 1e3),
        ("GOPS", "Mops/sec", 1e3),
        ("it/s", "ops/ms", 1e-3),
        ("PFLOPS", "TFLOP/s", 1e3),
        ("MBps", "GB/s", 1e-3),
        ("Gbps", "Mb/s", 1e3),
        ("ms/tokens", "us/tok", 1e3),
        ("us/ops", "ns", 1e3),
        ("Points", "point", 1),
        ("Mb/s", "MB/s", None),
        ("B/op", "B", None),
        ("mW", "MW", None),
        ("GOPS", "GFLOPS", None),
    ],
)
def test_spellings_of_one_quantity_convert(unit, target, scale):
    one, other = normalise(unit), normalise(target)
    found = conversion(one.name, other.name)
    assert (found and found * one.scale / other.scale) == pytest.approx(scale)


def history(tool, *benches):
    rows = [dict(zip(("name", "value", "unit", "extra"), bench, strict=False)) for bench in benches]
    return data_js(suite=[action_run(A, 5, tool, 1, "") | {"benches": rows}])


def test_a_go_line_gives_each_of_its_figures_once(read):
    line = "k", 100, "ns/op\t    4007 B/op\t       3 allocs/op"
    entries = read("github-action-benchmark", history("go", line, ("k - allocs/op", 3, "allocs/op")))
    assert [(each.benchmark, each.metric, each.value, each.unit) for each in entries] == [
        ("k", "time", 100, "ns"),
        ("k", "B/op", 4007, "B/op"),
        ("k - allocs/op", "value", 3, "allocs/op"),
    ]


@pytest.mark.parametrize(
    ("tool", "benches", "names"),
    [
        ("googlecpp", [("k", 1, "ns"), ("k", 9, "us")], ["k", "k #2"]),
        ("googlecpp", [("k", 1, "ns"), ("k", 2, "ns"), ("k_mean", 1.5, "ns")], ["k", "k", "k_mean"]),
        ("cargo", [("k", None, "ns"), ("k", 9, "ns"), ("k", 9, "B")], ["k", "k #2", "k"]),
        ("go", [("k", 1, "ns/op", f"9 times\n{count} procs") for count in (2, 2, 8)], ["k", "k", "k #2"]),
        ("customSmallerIsBetter", [("k", 1, "ns"), ("k", 9, "ns")], ["k", "k"]),
    ],
)
def test_the_actions_namesakes_are_reruns_only_where_the_tool_repeats(read, tool, benches, names):
    assert [entry.benchmark for entry in read("github-action-benchmark", history(tool, *benches))] == names


def test_namesakes_in_a_harness_stay_apart(read):
    rows = [repetition("BM", time, family_index=family) for family, time in [(7, 50), (9, 2), (7, 70), (9, 4)]]
    entries = read("google-benchmark", {"benchmarks": rows}, commit=A)
    assert [(entry.benchmark, entry.value) for entry in entries] == [("BM", 60), ("BM #2", 3)]
    for name in "nvbench", "pytest-benchmark":
        twice = DOCUMENTS[name] | {"benchmarks": DOCUMENTS[name]["benchmarks"] * 2}
        first, second = sorted({e.benchmark for e in read(name, twice, commit=A) if not isinstance(e, Skipped)})
        assert second == f"{first} #2"


def test_an_odd_name_costs_no_other_row(read):
    benches = [{"name": name, "value": 1, "unit": "ms"} for name in ["a", "a\0", "a\ud800", 64, None, " "]]
    *entries, null, blank = read("github-action-benchmark", benches, commit=A)
    assert [entry.benchmark for entry in entries] == ["a", "a\\x00", "a\\ud800", "64"]
    assert (null, blank) == (Skipped("[4]", "", "no benchmark is named"), Skipped("[5]", "", "no benchmark is named"))

    rows = "".join(f"k,1,ms,{'x' * 300}{end},{'x' * 300}{end},T={'x' * 300}{end}\n" for end in "ab")
    entries = read("csv", "benchmark,value,unit,device,metric,case\n" + rows, commit=A)
    names = [name for entry in entries for name in (entry.device, entry.metric, entry.case["T"])]
    assert (len(set(names)), set(map(len, names))) == (2, {MAX_NAME})
