"""`init`, `run`, `compare` and `doctor`, as users call them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.repositories import BENCH, Repository, scale_benchmark, scale_source, write_files
from tests.workers import scale

KERNWATCH = Path(sys.executable).with_name("kernwatch")
C = ("--backend", "c")


def kernwatch(cwd, *args, **env):
    return subprocess.run([KERNWATCH, *args], cwd=cwd, capture_output=True, text=True, env=os.environ | env)


def rows(done, *fields):
    return [tuple(result[field] for field in fields) for result in json.loads(done.stdout)["results"]]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    repository = Repository(tmp_path_factory.mktemp("repository"))
    for tag, files in {
        "first": scale_benchmark() | {".gitattributes": "scale export-ignore"},
        "docs": {"README": "words"},
        "slower": scale_benchmark(work=60),
        "wrong": scale_benchmark(factor="3.0f"),
        "workload": scale_benchmark() | {"scale/bench.py": BENCH.replace("rng.random", "2 * rng.random")},
    }.items():
        repository.commit(files, f"[bold]{tag}")
        repository.git("tag", tag)
    return repository


@pytest.mark.parametrize(
    ("args", "code", "row"),
    [
        (["first", "docs"], 0, ("ok", "same")),
        (["docs", "slower"], 1, ("ok", "slower")),
        (["slower", "docs"], 0, ("ok", "faster")),
        (["first", "wrong"], 1, ("wrong", None)),
        (["wrong", "first"], 0, ("ok", None)),
        (["first", "workload", "--threshold", "50"], 0, ("ok", "workload_changed")),
        (["first", "workload", "--threshold", "50", "--strict"], 1, ("ok", "workload_changed")),
        (["first", "--bench-from", "first"], 0, ("ok", "same")),
    ],
)
def test_compare_gives_its_verdict_and_exit_code(repository, args, code, row):
    done = kernwatch(repository.path / "scale", "compare", *args, *C, "--json", "--budget", "20")
    assert (done.returncode, rows(done, "status", "verdict")) == (code, [row])


def test_head_is_the_working_tree_and_the_repository_is_left_alone(tmp_path):
    repository = Repository(tmp_path)
    repository.commit(scale_benchmark(), "[bold]First")
    write_files(tmp_path, {"scale/scale.c": scale_source(work=60)} | scale_benchmark("new"))
    before = repository.git("status", "--porcelain", "--ignored", "--untracked-files=all")
    done = kernwatch(tmp_path, "compare", "HEAD", *C, "--diff", "--budget", "20")
    assert done.returncode == 1
    assert all(text in done.stdout for text in ("[bold]First", "working tree", "+++ head", "1 slower, 1 added"))
    assert repository.git("status", "--porcelain", "--ignored", "--untracked-files=all") == before
    assert rows(kernwatch(tmp_path, "compare", "HEAD", *C, "--path", "new", "--json"), "benchmark") == [("new",)]


def test_bench_from_says_which_kernel_changes_it_hides(repository):
    done = kernwatch(repository.path, "compare", "docs", "slower", "--bench-from", "docs", *C, "--markdown")
    assert "scale.c" in done.stdout


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["compare", "nowhere"], "'nowhere' is not a commit"),
        (["compare", "first", "--path", "absent"], "neither commit has a bench.py"),
        (["compare", "first", "--path", "/"], "outside the repository"),
        (["run", "absent"], "does not exist"),
        (["run", "--backend", "metal"], "'metal' is not one of"),
        (["run", "--case", "1024"], "--case: '1024' must look like name=value"),
        (["run", "--threshold", "0"], "--threshold: Input should be greater than 0"),
        (["run", *C, "--case", "n=7", "--json"], "The case filter `n=7` matches no case. The cases are: `n="),
        (["run", *C, "--device", "abacus"], "no device's name contains 'abacus'"),
        (["run", "--html", "absent/report.html"], "--html cannot write"),
        (["init", "scale"], "exists already"),
    ],
)
def test_a_bad_call_exits_2_and_says_why(repository, args, message):
    done = kernwatch(repository.path, *args)
    assert done.returncode == 2
    assert message in done.stderr


def test_init_writes_a_benchmark_that_runs_on_every_backend_and_filters_apply(tmp_path):
    backends = [word for name in ("c", "opencl", "vulkan", "cuda") for word in ("--backend", name)]
    assert kernwatch(tmp_path, "init", "first", *backends).returncode == 0
    filters = ["--case", "n=16384", "--variant", "unroll=4", "--benchmark", "fir*"]
    done = kernwatch(tmp_path, "run", *filters, "--json", "--html", "report.html")
    assert done.returncode == 0
    assert {backend for (backend,) in rows(done, "backend")} >= {"c", "opencl", "vulkan"}
    assert all(row == ("ok", {"n": 16384}, {"unroll": 4}) for row in rows(done, "status", "case", "variant"))
    assert all(device["ceilings"]["gb_per_s"] > 0.1 for device in json.loads(done.stdout)["devices"])
    assert "first" in (tmp_path / "report.html").read_text()


def test_run_fails_on_a_wrong_kernel_but_not_on_an_unsupported_one(tmp_path):
    write_files(tmp_path / "a", scale.files(body=""))
    write_files(tmp_path / "b", scale.files(axes={"cc": ["gcc", "absent"]}, kernel="compiler=variant.cc"))
    assert [kernwatch(tmp_path, "run", folder, *C).returncode for folder in "ab"] == [1, 0]
    done = kernwatch(tmp_path, "run", *C)
    assert done.returncode == 2
    assert "a/scale and b/scale are both named 'scale'" in done.stderr


def test_a_backend_that_cannot_start_says_how_to_fix_it_and_the_others_carry_on(repository, tmp_path):
    no_driver = {"VK_DRIVER_FILES": str(tmp_path / "none.json"), "VK_ICD_FILENAMES": str(tmp_path / "none.json")}
    done = kernwatch(tmp_path, "doctor", *C, "--backend", "vulkan", **no_driver)
    assert "c       ok" in done.stdout
    assert "Fix: sudo apt-get install libvulkan1 mesa-vulkan-drivers" in done.stdout
    done = kernwatch(repository.path, "run", *C, "--backend", "vulkan", **no_driver)
    assert done.returncode == 0
    assert "Not measured (vulkan): no Vulkan driver works" in done.stdout


def test_doctor_measures_the_noise(tmp_path):
    done = kernwatch(tmp_path, "doctor", *C, "--calibrate")
    assert "GFLOP/s" in done.stdout
    assert 0 < float(done.stdout.partition("40 comparisons: ")[2].partition("%")[0]) + 0.005 < 100
