import pytest

from kernwatch.formats.entries import BadFile, Entry, Skipped
from tests.formats.files import A, B, asv_folder, asv_run, zipped


@pytest.mark.parametrize("root", ["", "results/", ".asv\\results\\"])
def test_machines_environments_and_parameters(read, root):
    files = {root + name: content for name, content in asv_folder().items()} | {f"__MACOSX/{root}._x.json": "?"}
    found = read("asv", zipped(files))
    entries = [entry for entry in found if isinstance(entry, Entry)]
    assert [(each.device, each.benchmark, each.case, each.value, each.unit) for each in entries] == [
        ("arm", "b.Sum.time_sum", {"n": 10}, 5e8, "ns"),
        ("arm", "b.peakmem_gone", {}, 4096, "bytes"),
        ("x86", "b.Sum.time_sum", {"n": 10, "type": "f4"}, 1e9, "ns"),
        ("x86", "b.Sum.time_sum", {"n": 10, "type": "<function f>"}, 2e9, "ns"),
        ("x86", "b.track_rate", {}, 7, "GOPS"),
    ]
    first = entries[2]
    assert (first.commit, first.timestamp, first.workload, first.samples) == (B, 1.7e9, "v1", [5e8, 15e8])
    assert first.variant == {"python": "3.12", "numpy": "latest"}
    assert [(each.benchmark, each.reason) for each in found if isinstance(each, Skipped)] == [
        ("b.Sum.time_sum n=20,type=f4", "failed"),
        ("b.Sum.time_sum n=20,type=<function f>", "skipped"),
    ]


def test_a_damaged_file_is_listed_and_costs_no_other(read):
    files = asv_folder() | {"arm/0-cut.json": '{"version": 2, "res', "arm/1-other.json": {"version": 1}}
    cut, other, *rest = read("asv", zipped(files))
    assert (cut.place, "not valid JSON" in cut.reason, "commit_hash is missing" in other.reason) == (
        "arm/0-cut.json",
        True,
        True,
    )
    assert rest == read("asv", zipped(asv_folder()))


def test_parameters_that_read_alike_stay_apart(read):
    run = asv_run("m", A, {"time_x": [[1, 2], [["None", "'None'"]]], "time_y": [[1], [["1", "2"]]]})
    one, other, misfit = read("asv", zipped({"benchmarks.json": {}, "m/a.json": run}), device="ci")
    assert (one.case, other.case, one.device) == ({"param1": "None"}, {"param1": "None #2"}, "ci")
    assert "do not fit" in misfit.reason


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"{}", "not a ZIP file"),
        (zipped({"m/a.json": {}}), "no benchmarks.json"),
        (zipped({"benchmarks.json": "["}), "benchmarks.json: line 1"),
        (zipped({"benchmarks.json": {}}), "no results"),
    ],
    ids=range(4),
)
def test_what_is_no_results_folder_is_refused(read, content, message):
    with pytest.raises(BadFile, match=message):
        read("asv", content)
