"""What lies around in a working tree must not leak into a commit's side."""

import json

import pytest

from tests.cli.test_local_commands import C, kernwatch, rows
from tests.repositories import Repository, scale_benchmark, write_files
from tests.workers import scale
from tests.workers.calls import doubling


def test_each_commit_imports_its_own_generator_though_the_working_tree_is_installed(tmp_path):
    def generator(body):
        return {"src/generator.py": f"print({scale.source(body=body)['scale/k.c']!r})"}

    repository = Repository(tmp_path)
    build = 'build=Build("python3 -m generator > made.c")'
    repository.commit(scale.bench(source='"made.c"', kernel=build) | generator(scale.STORE))
    write_files(tmp_path, generator("y[i] = 0;"))
    done = kernwatch(tmp_path, "compare", "HEAD", *C, "--json", PYTHONPATH=str(tmp_path / "src"))
    assert rows(done, "base_status", "status") == [("ok", "wrong")]


def test_run_skips_ignored_copies_unless_it_is_sent_there(tmp_path):
    Repository(tmp_path).commit(scale_benchmark() | scale_benchmark("build/scale") | {".gitignore": "build"})
    for path in (".", "build"):
        assert rows(kernwatch(tmp_path, "run", path, *C, "--json"), "status") == [("ok",)]


@pytest.mark.parametrize("broken", [{"body": "undeclared;"}, {"expected": "undeclared"}])
def test_strict_fails_where_base_gave_nothing_to_compare_with(tmp_path, broken):
    repository = Repository(tmp_path)
    repository.commit(scale.files(**broken))
    write_files(tmp_path, scale.files())
    assert [kernwatch(tmp_path, "compare", "HEAD", *C, *more).returncode for more in ([], ["--strict"])] == [0, 1]


def test_a_backend_that_no_benchmark_uses_is_not_missed(tmp_path):
    write_files(tmp_path, scale_benchmark())
    no_driver = dict.fromkeys(["VK_DRIVER_FILES", "VK_ICD_FILENAMES"], str(tmp_path / "none.json"))
    assert json.loads(kernwatch(tmp_path, "run", "--json", **no_driver).stdout)["gaps"] == []


def test_a_calls_cuda_device_is_not_the_cuda_backend(tmp_path):
    write_files(tmp_path, {"double/bench.py": doubling.BENCH.replace("double(x)})", 'double(x)}, device="cuda")')})
    gaps = json.loads(kernwatch(tmp_path, "run", "--json").stdout)["gaps"]
    assert "cuda" not in [gap["backend"] for gap in gaps]
