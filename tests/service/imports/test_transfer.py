"""Imports and export through a running service."""

import csv
import io
import json

import pytest
from typer.testing import CliRunner

from kernwatch.cli.main import app
from kernwatch.formats.readers import FORMATS
from kernwatch.service.api import export
from kernwatch.service.history import imported_results
from kernwatch.service.imports import storing
from tests.formats.files import DOCUMENTS, HEADER, A, B, history, repetition, send
from tests.repositories import Repository, scale_benchmark
from tests.service.simulated import result


def listed(live, project, what):
    return live.api.get(f"/projects/{project}/{what}").raise_for_status().json()["items"]


def exported(live, project, **query):
    return live.api.get(f"/projects/{project}/export", params=query).raise_for_status()


def measurements(live, project, **query):
    return exported(live, project, format="json", **query).json()["measurements"]


@pytest.mark.parametrize(
    ("name", "latest", "skipped"),
    [
        ("google-benchmark", [2500], ["BM_lost", "BM_avx"]),
        ("nvbench", [2e6, 4e6], ["scan T=F32,Elements=99"]),
        ("pytest-benchmark", [25e7], []),
        ("bencher", [0, 88.5, 1200], []),
        ("github-action-benchmark", [12, 70, 1.5e6], []),
    ],
)
def test_a_file_becomes_series_once(live, project, name, latest, skipped):
    answer = send(live, project, name, DOCUMENTS[name], commit=A).json()
    assert (answer["imported"], [entry["benchmark"] for entry in answer["skipped"]]) == (len(latest), skipped)
    assert sorted(series["latest"] for series in listed(live, project, "series")) == latest
    again = send(live, project, name, DOCUMENTS[name], commit=A).json()
    assert (again["imported"], again["existing"]) == (0, len(latest))


def test_a_history_raises_alerts_in_the_right_direction_whatever_its_row_order(live, project):
    rows = [*history("time", "ms", 10, 12), *history("rate", "GB/s", 10, 12)]
    assert send(live, project, "csv", HEADER + "".join(reversed(rows))).json()["imported"] == 80
    alerts = {alert["benchmark"]: (alert["verdict"], alert["commit"]) for alert in listed(live, project, "alerts")}
    assert alerts == {"time": ("slower", f"{20:040x}"), "rate": ("faster", f"{20:040x}")}


def test_a_fault_on_the_last_line_stores_nothing(live, project, monkeypatch):
    monkeypatch.setattr(imported_results, "BATCH", 5)
    answer = send(live, project, "csv", HEADER + "".join(history("a", "ms", 1, 1)) + "a,c,1,oops,ms\n")
    assert (answer.status_code, "line 42: the value 'oops'" in answer.json()["detail"]) == (422, True)
    assert measurements(live, project) == []
    assert not list(live.service.settings.data_dir.glob("import-*"))


def test_other_writers_go_on_during_an_import(live, project, monkeypatch):
    monkeypatch.setattr(imported_results, "BATCH", 10)
    convert, made = storing._measurements, []

    def interrupted(entries):
        for number, measurement in enumerate(convert(entries)):
            if number == 25:
                made.append(live.project())
            yield measurement

    monkeypatch.setattr(storing, "_measurements", interrupted)
    assert send(live, project, "csv", HEADER + "".join(history("a", "ms", 1, 1))).json()["imported"] == 40
    assert len(made) == 1


def test_a_file_larger_than_other_bodies_and_the_limits_on_lists(live, project, monkeypatch):
    monkeypatch.setattr(storing, "MAX_LISTED", 2)
    text = HEADER + f"a,{A},1,,ms\n" * 3 + ("#" * 100_000 + "\n") * 11 + f"a,{A},1,2,ms\nb,{A},1,2,ms\n"
    answer = send(live, project, "csv", text).json()
    assert (answer["imported"], len(answer["skipped"]), answer["skipped_count"]) == (2, 2, 3)
    monkeypatch.setattr(storing, "MAX_SERIES", 1)
    assert "a project holds 1 series" in send(live, project, "csv", text).json()["detail"]


def test_refusals(live, project):
    path, body = f"/projects/{project}/imports", json.dumps(DOCUMENTS["bencher"])
    query = {"format": "bencher", "commit": A}
    assert live.client().post(path, params=query, content=body).status_code == 401
    assert live.client(live.token("read")).post(path, params=query, content=body).status_code == 403
    assert "--data-binary" in live.api.post(path, params=query, files={"file": body}).json()["detail"]
    assert "google-benchmark" in send(live, project, "gbench", body).json()["detail"]
    assert "option commit" in send(live, project, "bencher", body).json()["detail"]
    assert "option timestamp" in send(live, project, "bencher", body, commit=A, timestamp="soon").json()["detail"]
    assert live.client().get(f"/projects/{live.project(public=False)}/export").status_code in (401, 404)


def test_an_exported_csv_imports_to_the_same_values(live, project, monkeypatch):
    monkeypatch.setattr(export, "PAGE", 3)
    for name, document in DOCUMENTS.items():
        send(live, project, name, document, commit=A).raise_for_status()
    names = ["=1+1", "'quoted", '@x;=1,"two"\nlines', "-µ"]
    rows = [repetition(name, time) for name in names for time in (0.1, 1 / 3)]
    send(live, project, "google-benchmark", {"benchmarks": rows}, commit=B, device="+gpu").raise_for_status()
    reruns = [*history("a", "ms", 1, 2), *history("a", "ms", 3, 4)]
    send(live, project, "csv", HEADER + "".join(reruns)).raise_for_status()

    text = exported(live, project).text
    assert not [cell for row in csv.reader(io.StringIO(text)) for cell in row if cell.startswith(tuple("=+-@"))]
    copy = live.project()
    send(live, copy, "csv", text).raise_for_status()
    original = measurements(live, project)
    assert len(original) == 10 + 4 + 80
    assert [row["samples"] for row in original if row["benchmark"] in names] == [[0.1, 1 / 3]] * 4
    assert measurements(live, copy) == original
    assert {row["benchmark"] for row in measurements(live, project, benchmark="a")} == {"a"}
    assert not any(row["samples"] for row in measurements(live, project, samples=False))


def test_measured_results_are_exported_with_their_samples_until_pruned(live, tmp_path):
    repository = Repository(tmp_path / "repository")
    base, head = repository.commit(scale_benchmark()), repository.commit(scale_benchmark(work=40), "=Slow down")
    project = live.project(repository)
    slower = {"time_ns": 1500, "verdict": "slower", "change": 0.5, "interval": (0.49, 0.51)}
    samples = {"samples_ns": [1499, 1501], "base_samples_ns": [999, 1001]}
    worker = live.worker(
        lambda task: [result(task, **slower, **samples), result(task, case={"n": 1}, status="wrong", base_status=None)]
    )
    job_id = live.submit(project, head, base=base)
    worker.drain()
    live.wait(job_id)
    live.settle()

    rows = [row for row in measurements(live, project) if row["case"] == {"n": 1024}]
    assert [(row["commit"], row["value"], row["samples"]) for row in rows] == [
        (base, 1000, [999, 1001]),
        (head, 1500, [1499, 1501]),
    ]
    assert (rows[1]["base"], rows[1]["verdict"], rows[1]["change"]) == (base, "slower", pytest.approx(0.5))

    copy = live.project()
    answer = send(live, copy, "csv", exported(live, project).text).json()
    assert answer["skipped_count"] == 1
    kept = [(row["case"], row["backend"], row["subject"], row["samples"]) for row in measurements(live, copy)]
    assert kept[-1] == ({"n": 1024}, "c", "=Slow down", [1499, 1501])

    live.api.post(f"/projects/{project}/prune", json={"older_than_days": 0}).raise_for_status()
    assert (1500, []) in [(row["value"], row["samples"]) for row in measurements(live, project)]


def test_the_commands(live, project, tmp_path):
    def run(*arguments, **more):
        environment = {"KERNWATCH_SERVER": live.url, "KERNWATCH_TOKEN": live.admin_token}
        return CliRunner().invoke(app, [*map(str, arguments)], env=environment, **more)

    file = tmp_path / "run.json"
    file.write_text(json.dumps(DOCUMENTS["google-benchmark"]))
    done = run("import", project, file, "--format", "google-benchmark", "--commit", A, "--device", "ci")
    assert done.stdout.splitlines()[:2] == [
        "1 imported, 0 already there, 2 skipped",
        "  benchmarks[5] (BM_lost): failed: device lost",
    ]

    piped = HEADER + f'b,{B},01/02/2024,"1,234",ms\n'
    refused = run("import", project, "-", "--format", "csv", input=piped)
    assert (refused.exit_code, "line 2" in refused.stderr) == (2, True)
    options = "--decimal", "comma", "--dates", "day-first", "--json"
    assert json.loads(run("import", project, "-", "--format", "csv", *options, input=piped).stdout)["imported"] == 1

    output = tmp_path / "out.json"
    assert run("export", project, "--output", output).exit_code == 0
    assert run("export", "absent", "--output", output).exit_code == 2
    rows = json.loads(output.read_text())["measurements"]
    assert [(row["device"], row["value"]) for row in rows] == [("ci", 2500), ("", 1_234_000)]
    assert run("export", project).stdout_bytes == exported(live, project).content
    assert "cannot write" in run("export", project, "--output", tmp_path / "no" / "out.csv").stderr


def test_the_help_names_every_format():
    text = "".join(CliRunner().invoke(app, ["import", "--help"]).stdout.split())
    assert [name for name in FORMATS if name not in text] == []
