"""A repository with no `bench.py`, the starter, and two result files, as users give them."""

import json

import pytest

from kernwatch.workers.backends.processor import processor_name
from tests.cli.test_local_commands import kernwatch, rows
from tests.repositories import Repository, write_files
from tests.suites import PATTERN

MAKEFILE = "build/bench: bench.sh\n\tmkdir -p build && cp $< $@ && chmod +x $@\nbench: build/bench\n.PHONY: bench\n"
SUITE = ("--suite", "build/bench", "--pattern", PATTERN, "--build", "make bench")


@pytest.fixture
def repository(tmp_path):
    repository = Repository(tmp_path / "programs")
    repository.commit({"Makefile": MAKEFILE, "bench.sh": "echo 'dot/64: 1.000 ms'", ".gitignore": "build"})
    return repository


def test_a_repository_needs_no_bench_file_and_its_working_tree_is_left_alone(repository):
    write_files(repository.path, {"bench.sh": "echo 'dot/64: 2.000 ms'", "build/bench": "echo 'dot/64: 9.000 ms'"})
    before = repository.git("status", "--porcelain", "--ignored")
    done = kernwatch(repository.path, "compare", "main", *SUITE, "--json")
    assert done.returncode == 1, done.stderr
    fields = "benchmark", "case", "verdict", "change", "verified"
    assert rows(done, *fields) == [("programs", {"entry": "dot/64"}, "slower", pytest.approx(1), False)]
    assert repository.git("status", "--porcelain", "--ignored") == before

    repository.git("checkout", "bench.sh")
    again = kernwatch(repository.path, "compare", "main", *SUITE)
    assert again.returncode == 0 and "Unverified" in again.stdout and "1 same" in again.stdout
    assert "built base on top of the last build" in again.stderr


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--build", "make"], "name that with --suite"),
        (["--suite", "build/bench"], "either a format"),
        (["--suite", "ROOT/build/bench", "--format", "wall"], "names the working tree"),
        ([*SUITE, "--case", "entry=sum*"], "The cases are: `entry=dot/64`"),
        (["--suite", "build/bench", "--format", "nvbench", "--device", processor_name()], "runs on a GPU"),
        (["--suite", "build/bench", "--format", "wall"], "give a build command"),
    ],
)
def test_a_bad_call_says_why(repository, args, cause):
    done = kernwatch(repository.path, "compare", "main", *(arg.replace("ROOT", str(repository.path)) for arg in args))
    assert done.returncode == 2 and cause in " ".join((done.stdout + done.stderr).split())


def test_the_starter_is_verified(tmp_path):
    assert kernwatch(tmp_path, "init", "sums", "--backend", "command").returncode == 0
    done = kernwatch(tmp_path, "run", "sums", "--backend", "command", "--json")
    assert rows(done, "case", "verified") == [({"entry": f"sum/{n}"}, True) for n in (1024, 16384)]


def google_file(path, **entries):
    runs = [{"name": name, "real_time": time, "time_unit": "us"} for name, times in entries.items() for time in times]
    path.write_text(json.dumps({"benchmarks": [*runs, {"name": "broken", "error_occurred": True}]}))


def test_two_result_files_get_an_answer_that_says_it_is_unpaired(tmp_path):
    steady, noisy = [100, 101, 102, 103, 104], [70, 90, 110, 130, 150]
    google_file(tmp_path / "old.json", slow=steady, same=steady, noisy=steady, near=[100], far=[100], gone=[1])
    slow = [2 * time for time in steady]
    google_file(tmp_path / "new.json", slow=slow, same=steady, noisy=noisy, near=[107], far=[50], new=[1])
    done = kernwatch(tmp_path, "diff", "old.json", "new.json", "--json")
    assert done.returncode == 1 and json.loads(done.stdout)["paired"] is False
    assert dict(rows(done, "benchmark", "verdict")) == {
        "slow": "slower",
        "same": "same",
        "noisy": "inconclusive",
        "near": "inconclusive",
        "far": "faster",
        "new": "added",
        "gone": "removed",
        "broken": None,
    }
    assert "Unpaired" in kernwatch(tmp_path, "diff", "old.json", "new.json").stdout
    comment = kernwatch(tmp_path, "diff", "old.json", "new.json", "--markdown").stdout
    assert "Unpaired" in comment and "`old.json`" in comment and "interleaved on each" not in comment


def test_a_rate_that_falls_is_slower_and_a_bad_file_is_named(tmp_path):
    table = "benchmark,value,unit\ncopy,n/a,GB/s\ncopy,{},GB/s\n"
    write_files(tmp_path, {"old.csv": table.format(10), "new.csv": table.format(5), "bad.json": '{"benchmarks": ['})
    done = kernwatch(tmp_path, "diff", "old.csv", "new.csv", "--json")
    assert rows(done, "verdict", "change") == [("slower", pytest.approx(1))]
    refused = kernwatch(tmp_path, "diff", "bad.json", "new.csv")
    assert refused.returncode == 2 and "bad.json: line 1" in refused.stderr
