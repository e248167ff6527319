"""`kernwatch tune`, as users call it."""

import json

import pytest

from tests.cli.test_local_commands import C, kernwatch
from tests.repositories import write_files
from tests.workers import scale

QUICK = (*C, "--threshold", "20")


@pytest.fixture
def folder(tmp_path):
    write_files(tmp_path, scale.files(body=scale.slow("STEPS"), axes={"steps": [400, 300, 350, 20, 250]}))
    return tmp_path


def test_winners_are_printed_written_and_started_from(folder):
    done = kernwatch(folder, "tune", *QUICK, "--winners", "best.json")
    assert done.returncode == 0, done.stderr
    assert "winner    steps=20" in done.stdout
    assert "best so far" in done.stderr

    saved = folder / "best.json"
    saved.write_text(saved.read_text(), encoding="utf-16")  # as PowerShell redirects
    done = kernwatch(folder, "tune", *QUICK, "--evaluations=2", "--start-from", saved, "--winners", "best.h", "--json")
    (winner,) = json.loads(done.stdout)["winners"]
    assert (winner["variant"], winner["evaluations"], winner["ties"]) == ({"steps": 20}, 2, [])
    assert "#define STEPS 20\n" in (folder / "best.h").read_text()


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["--evaluations", "0"], "--evaluations: It should be greater than or equal to 1"),
        (["--seconds", "0"], "--seconds: It should be greater than 0"),
        (["--start-from", "scale/k.c"], "is not JSON"),
        (["--start-from", "gone.json"], "gone.json: No such file"),
        (["--winners", "no/folder.h"], "--winners cannot write"),
    ],
)
def test_a_bad_call_says_why(folder, args, words):
    done = kernwatch(folder, "tune", *args)
    assert done.returncode == 2
    assert words in done.stderr
