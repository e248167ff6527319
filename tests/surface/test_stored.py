"""What a release stored opens, whole, in every later version. The files in `stored/` are never rewritten.

Each folder there has a data folder's SQLite database and a backup of it, from a real run of the demo on the `c` backend
and an import of made-up values, and the answers that its own version gave. From format 2 there are also a Python call,
a benchmark program, a search, and an encrypted webhook with its key.
"""

import gzip
import json
import shutil
from pathlib import Path

import pytest

from kernwatch.reports import Report
from kernwatch.reports.markdown import render_comment
from kernwatch.service.store.backup import restore
from tests.service.live import make_settings, serve

FORMATS = sorted(Path(__file__).with_name("stored").iterdir())


def unpacked(folder, name, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(gzip.decompress((folder / f"{name}.gz").read_bytes()))
    return target


def answers(folder):
    return json.loads(gzip.decompress((folder / "answers.json.gz").read_bytes()))


def assert_holds(now, then, where):
    """A later version may add fields."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_holds(now[key], value, f"{where}.{key}")
    elif isinstance(then, list):
        for index, (one, other) in enumerate(zip(now, then, strict=True)):
            assert_holds(one, other, f"{where}[{index}]")
    else:
        assert now == (pytest.approx(then) if isinstance(then, float) else then), where


@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
@pytest.mark.parametrize("how", ["in place", "restored to postgresql"])
def test_a_stored_database_gives_the_same_answers(tmp_path, folder, how):
    settings = make_settings(tmp_path / "data", "sqlite" if how == "in place" else "postgresql")
    if (key := folder / "secret-key").exists():
        settings.data_dir.mkdir(exist_ok=True)
        shutil.copy(key, settings.secret_key_file)
    if how == "in place":
        unpacked(folder, "kernwatch.sqlite", tmp_path / "data/kernwatch.sqlite")
    else:
        restore(settings, unpacked(folder, "backup.sqlite", tmp_path / "backup.sqlite"))
    with serve(settings) as live:
        for path, then in answers(folder).items():
            assert_holds(live.api.get(path).raise_for_status().json(), then, path)


@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
def test_a_stored_report_opens_whole(folder):
    stored = {path: answer for path, answer in answers(folder).items() if path.endswith("/report")}
    reports = {path: Report.model_validate(answer) for path, answer in stored.items()}
    assert_holds({path: report.model_dump(mode="json") for path, report in reports.items()}, stored, "reports")
    assert "wrong" in render_comment(reports["/jobs/7/report"])
