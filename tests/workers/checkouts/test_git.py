"""Repositories as people really have them."""

import subprocess

import pytest

from kernwatch.workers import local
from kernwatch.workers.checkouts import git
from kernwatch.workers.task import Folders, Options, find_benchmarks
from tests.repositories import BENCH, Repository, scale_benchmark, write_files


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "repository")


def exported(repository, sha):
    target = repository.path.with_name(f"export-{sha}")
    git.export(repository.path, sha, target)
    return {str(path.relative_to(target)): path.read_text() for path in target.rglob("*") if path.is_file()}


def test_a_commit_is_found_by_its_message_or_an_annotated_tag(repository):
    sha = repository.commit({}, "Unroll the loop")
    repository.git("tag", "--annotate", "--message", "First", "v1")
    repository.commit({}, "Later")
    assert {git.resolve(repository.path, ref).sha for ref in (":/Unroll", "v1", "HEAD~")} == {sha}


def test_a_ref_that_is_no_commit_says_why(repository):
    with pytest.raises(git.GitError, match="no commit yet"):
        git.resolve(repository.path, "HEAD")
    repository.git("update-ref", "refs/remotes/origin/next", repository.commit({"a": ""}))
    reasons = {"HEAD~1": "not that long", "next": "mean origin/next", "^HEAD": "repository$", "HEAD:a": "repository$"}
    for ref, reason in reasons.items():
        with pytest.raises(git.GitError, match=reason):
            git.resolve(repository.path, ref)


def test_a_sparse_checkout_and_a_split_index_are_exported_whole_and_left_alone(repository):
    files = {"in/a": "a", "out/b": "b", ".gitattributes": "out export-ignore"}
    sha = repository.commit(files)
    repository.git("sparse-checkout", "set", "--cone", "--sparse-index", "in")
    repository.git("config", "core.splitIndex", "true")
    before = sorted(repository.path.rglob("*"))
    assert exported(repository, sha) == files
    assert sorted(repository.path.rglob("*")) == before


def test_a_file_in_a_merge_conflict_is_listed_once(repository):
    start = repository.commit({"a": "0"})
    theirs = repository.commit({"a": "1"})
    repository.git("switch", "--quiet", "--detach", start)
    repository.commit({"a": "2"})
    with pytest.raises(subprocess.CalledProcessError):
        repository.git("merge", theirs)
    assert git.files(repository.path, None) == ["a"]


def test_a_submodule_is_exported_at_each_sides_commit(repository):
    repository.commit({})
    library = Repository(repository.path / "library")
    library.commit({"k.h": "old"})
    repository.git("add", "library")
    assert exported(repository, None) == {"library/k.h": "old"}
    sha = repository.commit({})
    library.commit({"k.h": "new"})
    assert exported(repository, sha) == {"library/k.h": "old"}

    repository.git("update-index", "--cacheinfo", f"160000,{'1' * 40},library")
    repository.git("commit", "--quiet", "--message", "Move on")
    with pytest.raises(git.GitError, match=f"library lacks the commit .* `git fetch origin {'1' * 40}`"):
        exported(repository, repository.git("rev-parse", "HEAD"))


def test_a_benchmarks_own_name_comes_before_its_folders():
    sources = {
        "old/gemm/bench.py": b'b = Benchmark([], name="gemm-f16")',
        "plain/bench.py": b"b = Benchmark([dict(name='other')])",
        "broken/bench.py": b"Benchmark(",
        "a/gemm/bench.py": b"b = Benchmark([])",
        "half/bench.py": b"\xef\xbb\xbfb = kernels.Benchmark(\r\n[], name='gemm-f16')",
        "named/bench.py": b"b = Benchmark([], name='plain')",
        "new/broken/bench.py": b"b = Benchmark([], name='mended')",
    }
    base, head = list(sources)[:3], list(sources)[3:]
    assert find_benchmarks(head, base, lambda side, path: sources[path]) == [
        Folders(head="a/gemm"),
        Folders(head="half", base="old/gemm"),
        Folders(head="named", base="plain"),
        Folders(head="new/broken", base="broken"),
    ]


def test_a_renamed_folder_is_compared_under_the_name_it_kept(repository, monkeypatch):
    repository.commit(scale_benchmark())
    named = {"twice/bench.py": BENCH.replace("cases=", 'name="scale", cases=')}
    write_files(repository.path, dict.fromkeys(scale_benchmark()) | scale_benchmark("twice", factor="3") | named)
    monkeypatch.chdir(repository.path)
    request = local.Request(Options(budget=0.1), backends=["c"], devices=["?*"])
    (result,) = local.compare("HEAD", None, None, None, request).results
    assert (result.benchmark, result.base_status, result.status) == ("scale", "ok", "wrong")
