"""Which series an imported row goes to, and joining those that are one."""

import json

import pytest
from typer.testing import CliRunner

from kernwatch.cli.main import app
from kernwatch.service.history import imported_results
from tests.formats.files import HEADER, A, action_run, asv_folder, data_js, history, send
from tests.service.history.lab import BROKEN, Lab, unpaired
from tests.service.simulated import CPU


@pytest.fixture
def lab(live, project, tmp_path):
    lab = Lab(live, tmp_path / "repository")
    lab.measured, lab.name = lab.name, project
    return lab


def store(lab, rows, **options):
    return send(lab.live, lab.name, "csv", HEADER + "".join(rows), **options).raise_for_status().json()


def command(lab, *arguments):
    environment = {"KERNWATCH_SERVER": lab.live.url, "KERNWATCH_TOKEN": lab.live.admin_token, "COLUMNS": "200"}
    return CliRunner().invoke(app, [*map(str, arguments)], env=environment)


def test_a_new_spelling_or_scale_goes_on_in_the_series_own_unit(lab):
    rows = history("size", "MB", 2, 0)[:20] + history("size", "kilobytes", 0, 3000)[20:]
    store(lab, rows)
    store(lab, history("rate", "GOPS", 2, 0)[:20])
    store(lab, history("rate", "Mops/s", 0, 1000)[20:])
    assert lab.alerts("unit", "verdict", "change") == [
        ("MB", "slower", pytest.approx(0.5, abs=0.01)),
        ("GOPS", "slower", pytest.approx(-0.5, abs=0.01)),
    ]
    assert (store(lab, rows)["imported"], len(lab.items("/series"))) == (0, 2)


def test_a_guess_never_overrules_what_was_stated(lab):
    rows = history("k", "points", 100, 50)
    for options, verdict in [({}, "faster"), ({"better": "higher"}, "slower"), ({}, "slower")]:
        store(lab, rows, **options)
        assert lab.alerts("verdict") == [(verdict,)]


def test_equal_reruns_all_count_once_however_far_apart(lab, monkeypatch):
    monkeypatch.setattr(imported_results, "BATCH", 2)
    rows = [f"k,{A},1700000000,{value},ns\n" for value in (10, 50, 10, 60, 10)]
    assert store(lab, rows[:2])["imported"] == 2
    assert [store(lab, rows)["imported"] for _ in range(2)] == [3, 0]
    assert lab.items("/series")[0]["latest"] == 10


@pytest.mark.parametrize("device", [{}, {"device": "ci"}])
def test_a_file_that_gains_or_loses_a_suite_keeps_its_series(lab, device):
    linux = [action_run(f"c{day}", day, "cargo", 100, "ns/iter") for day in range(1, 5)]
    suites = [{"linux": linux[:3]}, {"mac": linux[2:3], "linux": linux}, {"mac": linux[2:3]}]
    answers = [send(lab.live, lab.name, "github-action-benchmark", data_js(**each), **device) for each in suites[:2]]
    assert [answer.json()["imported"] for answer in answers] == [3, 2]
    assert [series["device"] for series in lab.items("/series")] == [device.get("device", ""), "mac"]

    lab.name = lab.live.project()
    answers = [send(lab.live, lab.name, "github-action-benchmark", data_js(**each), **device) for each in suites[1:]]
    assert [answer.json()["imported"] for answer in answers] == [5, 0]


def test_split_series_are_joined_with_their_samples_triage_and_later_results(lab):
    values = [100] * 12 + [200] * 12
    for start in range(2):
        lab.store(unpaired(values, unit=f"ns/op\t {start} B/op", metric="value")[start::2])
    lab.store(unpaired([0.2], start=24, unit="us", samples=[0.1, 0.2, 0.3, 0.4, 0.5], device="old"))
    lab.store(unpaired(values))
    lab.store(unpaired([1], unit="bytes"))
    *split, whole, size = (series["id"] for series in lab.items("/series"))
    lab.call("PATCH", f"/alerts/{lab.items('/alerts', series_id=whole)[0]['id']}", {"state": "dismissed"})

    assert "different things" in lab.refusal("POST", f"/series/{whole}/join", {"series": [*split, size]})
    assert "itself" in lab.refusal("POST", f"/series/{whole}/join", {"series": [whole]})
    assert len(lab.items("/series")) == 5
    assert command(lab, "series", "join", lab.name, whole, *split).stdout == f"Joined 3 series into series {whole}\n"
    assert lab.alerts("series_id", "commit", "state") == [(whole, "c12", "dismissed")]
    last = lab.call("GET", "/export", format="json", benchmark="copy")["measurements"][24]
    assert (last["value"], last["samples"]) == (200, pytest.approx([100, 200, 300, 400, 500]))
    lab.store(unpaired([201], start=25, unit="us", device="old"))
    assert [line.split()[0] for line in command(lab, "series", "list", lab.name).stdout.splitlines()[-2:]] == [
        str(whole),
        str(size),
    ]


def test_two_names_of_a_device_become_one(lab):
    lab.store(unpaired([100] * 12, device="A100") + unpaired([150] * 12, start=12, device="NVIDIA A100"))
    assert command(lab, "series", "rename", lab.name, "A100", "NVIDIA A100", "--device").exit_code == 0
    lab.store(unpaired([150], start=24, device="A100"))
    assert [(series["device"], series["commit"]) for series in lab.items("/series")] == [("NVIDIA A100", "c24")]
    assert lab.alerts("commit") == [("c12",)]


def test_series_that_one_job_measured_are_not_joined(lab):
    lab.name, lab.cases = lab.measured, [1, 2]
    job_id = lab.run(None, lab.first)
    one, other = (series["id"] for series in lab.items("/series"))
    assert f"Job {job_id} measured both" in lab.refusal("POST", f"/series/{one}/join", {"series": [other]})


def test_devices_that_one_job_measured_are_not_joined(lab):
    lab.name = lab.measured
    other = lab.live.worker(lab.measure, devices=[CPU.model_copy(update={"name": "Other CPU"})])
    job_id = lab.live.submit(lab.name, lab.first)
    other.drain()
    lab.work()
    names = {"old": "Other CPU", "new": CPU.name, "of": "device"}
    assert f"Job {job_id} measured both" in lab.refusal("POST", "/renames", names)
    assert {series["device"] for series in lab.items("/series")} == {"Other CPU", CPU.name}


def test_the_commit_that_mends_and_renames_a_benchmark_keeps_its_time(lab):
    def both_names(assignment):
        [mended] = lab.measure(assignment)
        gone = mended.model_copy(update={"status": None, "verdict": "removed", "time_ns": None})
        return [gone, mended.model_copy(update={"benchmark": "new"})]

    lab.name = lab.measured
    lab.run(lab.first, broken := lab.commit(BROKEN))
    lab.worker.leave()
    lab.worker = lab.live.worker(both_names)
    lab.run(broken, lab.commit(700))
    lab.call("POST", "/renames", {"old": "scale", "new": "new"})
    assert {point["value"] for point in lab.points()} == {1000, None, 700}


def test_an_asv_folder_is_previewed_then_imported(lab, tmp_path):
    for name, content in asv_folder().items():
        (file := tmp_path / ".asv/results" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(content))
    arguments = "import", lab.name, tmp_path, "--format"
    assert "5 measurements of 5 series at 2 commits, 2 skipped" in command(lab, *arguments, "asv", "--preview").stdout
    assert lab.items("/series") == []
    assert command(lab, *arguments, "asv").stdout.startswith("5 imported, 0 already there, 2 skipped")
    assert "only --format asv" in command(lab, *arguments, "csv").stderr
