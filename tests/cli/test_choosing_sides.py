"""Which commits `compare` takes, and which benchmarks and modules it puts on them."""

import json

import pytest

from kernwatch.workers.checkouts import git
from kernwatch.workers.checkouts.checkout import Checkout
from kernwatch.workers.checkouts.lending import lend
from kernwatch.workers.task import Options, find_benchmarks, select_benchmarks
from tests.cli.test_local_commands import C, kernwatch, rows
from tests.repositories import Repository, scale_benchmark, write_files
from tests.workers import scale


@pytest.fixture
def forked(tmp_path):
    """Main gained a wrong kernel after the topic, which is checked out, left it."""
    repository = Repository(tmp_path)
    repository.commit(scale_benchmark(), "Fork")
    repository.git("branch", "topic")
    repository.commit(scale_benchmark(factor="3.0f"))
    repository.git("checkout", "topic")
    repository.commit({"NOTES": "words"}, "Topic")
    return repository


def test_a_base_that_is_no_ancestor_is_said_and_three_dots_take_the_merge_base(forked):
    plain = kernwatch(forked.path, "compare", "main", *C, "--markdown").stdout
    assert "no ancestor of head" in plain
    assert "give main..." in plain
    done = kernwatch(forked.path, "compare", "main...topic", *C, "--json")
    report = json.loads(done.stdout)
    assert (report["base"]["subject"], report["head"]["subject"], report["notes"]) == ("Fork", "Topic", [])
    assert rows(done, "base_status", "verdict") == [("ok", "same")]


def test_a_working_tree_in_a_merge_has_both_parents(forked):
    main = forked.git("rev-parse", "main")
    assert git.lacks(forked.path, None, main)
    forked.git("merge", "--no-commit", "main")
    assert not git.lacks(forked.path, None, main)
    forked.git("commit", "--message", "Merge")
    forked.git("checkout", "--orphan", "apart")
    assert git.lacks(forked.path, forked.commit({}), main)
    with pytest.raises(git.GitError, match="main and apart have no merge base"):
        git.merge_base(forked.path, "main", "apart")


def test_bench_from_brings_the_modules_that_a_side_lacks(tmp_path):
    repository = Repository(tmp_path)
    old = repository.commit({"README": ""})
    modules = {"tools/__init__.py": "", "tools/sizes.py": "from .deep import F", "tools/deep.py": "F = 2"}
    repository.commit(scale.files(expected="sizes.F * x", more="from tools import sizes") | modules)
    done = kernwatch(tmp_path, "compare", old, old, "--bench-from", "HEAD", *C, "--json")
    assert rows(done, "base_status", "status") == [("ok", "ok")]
    assert "also brought tools/__init__.py, tools/deep.py, tools/sizes.py" in done.stdout


def test_bench_from_leaves_each_side_its_own_generator_and_says_so(tmp_path):
    write_files(tmp_path, {"lent/b/bench.py": "import numpy, gen", "lent/gen.py": "new", "side/gen.py": "old"})
    (said,) = lend(Checkout(tmp_path / "lent"), [Checkout(tmp_path / "side")], "b")
    assert said.startswith("--bench-from did not bring gen.py")
    assert (tmp_path / "side/gen.py").read_text() == "old"


def test_a_filter_runs_no_other_bench_py(tmp_path):
    spy = {"other/bench.py": scale.bench(more=f"open({str(tmp_path / 'ran')!r}, 'w')")["scale/bench.py"]}
    Repository(tmp_path).commit(scale.files() | spy)
    for command in (["run"], ["compare", "HEAD"]):
        assert rows(kernwatch(tmp_path, *command, "--benchmark", "scale", *C, "--json"), "benchmark") == [("scale",)]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("wanted", "folders"),
    [
        (["plain"], ["plain"]),
        (["given"], ["named"]),
        (["repository"], ["."]),
        (["named"], ["computed", "made", "spread"]),
        (["pl*"], ["computed", "made", "plain", "spread"]),
    ],
)
def test_a_computed_name_is_looked_for_only_while_one_is_missing(wanted, folders):
    sources = {
        "bench.py": b"bench = Benchmark([{}], name=None)",
        "plain/bench.py": b"bench = Benchmark([{}])",
        "named/bench.py": b"bench = kernels.Benchmark([{}], name='given')",
        "computed/bench.py": b"bench = Benchmark([{}], name=NAME)",
        "spread/bench.py": b"bench = Benchmark([{}], **options)",
        "made/bench.py": b"bench = make()",
    }
    options = Options(benchmarks=wanted)
    chosen, _ = select_benchmarks(find_benchmarks(sources), options, lambda side, path: sources[path], "repository")
    assert [one.path for one in chosen] == folders
