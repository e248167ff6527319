"""What workers are sent of a commit."""

import tarfile

import pytest

from kernwatch.service.context import open_service
from kernwatch.service.errors import InvalidError
from kernwatch.service.jobs.sources import archive, describe_sources
from kernwatch.service.settings import Settings
from kernwatch.service.store.tables import Project
from kernwatch.workers.task import Options
from tests.repositories import Repository, scale_benchmark

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 1\n"


@pytest.fixture
def service(tmp_path):
    return open_service(Settings(data_dir=tmp_path / "data"))


def project_of(repository, paths=(), submodules_from=()):
    return Project(id=1, name="p", repository=str(repository.path), paths=paths, submodules_from=submodules_from)


def describe(service, project, *refs):
    head, *base = service.mirror(project).resolve_all(*refs or ["main"])
    return describe_sources(service, project, head, next(iter(base), None), Options())


def files(service, project, source, sources=None):
    with tarfile.open(archive(service, project, sources or describe(service, project), source)) as opened:
        return {entry.name: opened.extractfile(entry).read().decode() for entry in opened if entry.isfile()}


@pytest.fixture
def library(repository, tmp_path):
    """A submodule of the repository, which has one of its own."""
    inner, library = Repository(tmp_path / "libraries/inner"), Repository(tmp_path / "libraries/outer")
    inner.commit({"inner.h": "inner"})
    library.commit({"include/a.h": "1", "docs/a.md": "a"} | scale_benchmark("theirs"))
    library.add_submodule("../inner", "include/inner")
    repository.add_submodule("../libraries/outer", "third party/outer")
    return library


def test_only_the_projects_paths_named_by_content(service, repository):
    project = project_of(repository, ["scale", "include", "absent"])
    attributes = "*.c export-ignore\n*.py export-subst"
    first = repository.commit({"include/a.h": "a", "scale/.gitattributes": attributes, "scaled/secret": "1"})
    second = repository.commit({"scaled/secret": "2"})
    third = repository.commit({"include/a.h": "b", "scale/v.py": "$Format:%H$"})
    same, changed = (describe(service, project, head, first) for head in (second, third))
    assert same.head.digest == same.base.digest != changed.head.digest
    names = ["include/a.h", "scale/.gitattributes", "scale/bench.py", "scale/scale.c"]
    assert list(files(service, project, same.head)) == names
    assert files(service, project, changed.head)["scale/v.py"] == "$Format:%H$"
    project.paths = ["absent"]
    assert files(service, project, describe(service, project).head) == {}


def test_submodules_are_sent_as_each_commit_has_them(service, repository, library, tmp_path):
    checkout = Repository(repository.path / "third party/outer")
    library.commit({"include/a.h": "2"})
    checkout.git("pull", "--quiet")
    repository.commit({})
    library.commit({"include/a.h": "3"})
    project = project_of(repository, submodules_from=[str(tmp_path / "libraries")])
    sources = describe(service, project, "main", "main~1")
    assert ([folders.path for folders in sources.benchmarks], sources.head.left_out) == (["scale"], "")
    assert service.mirror(project).find(checkout.git("rev-parse", "HEAD")) is None

    replica = open_service(Settings(data_dir=tmp_path / "replica"))
    head, base = (files(replica, project, source) for source in (sources.head, sources.base))
    assert (head["third party/outer/include/a.h"], base["third party/outer/include/a.h"]) == ("2", "1")
    assert head["third party/outer/include/inner/inner.h"] == "inner"


def test_paths_reach_into_a_submodule_and_spare_the_others(service, repository, library):
    project = project_of(repository, ["third party/outer/docs"], [str(library.path)])
    source = describe(service, project).head
    assert (files(service, project, source), source.left_out) == ({"third party/outer/docs/a.md": "a"}, "")


def test_a_submodule_that_is_not_allowed_is_named_and_not_fetched(service, repository, library):
    project = project_of(repository)
    source = (sources := describe(service, project)).head
    assert f"add '{library.path}' to the project's `submodules_from`" in source.left_out
    assert not (service.mirror(project).path / "submodules").exists()
    project.submodules_from = [str(library.path)]
    assert not any(name.startswith("third party") for name in files(service, project, source, sources))

    sources, project.submodules_from = describe(service, project), []
    with pytest.raises(InvalidError, match="has left the project's"):
        files(service, project, sources.head, sources)


def test_a_submodules_commit_that_was_not_pushed_is_named(service, repository, library):
    Repository(repository.path / "third party/outer").commit({"include/a.h": "only here"})
    repository.commit({})
    with pytest.raises(InvalidError, match=r"submodule 'third party/outer'.*Is it pushed"):
        describe(service, project_of(repository, submodules_from=[str(library.path)]))


@pytest.mark.parametrize(
    ("pointer", "reason"),
    [
        (POINTER, "Files in Git LFS: 'scale/weights.bin'."),
        (POINTER.replace("\n", "\r\n"), "Files in Git LFS: 'scale/weights.bin'."),
        (POINTER.replace("oid", f"ext-0-zip sha256:{'1' * 64}\noid"), "The file 'scale/weights.bin': its pointer"),
    ],
    ids=["plain", "crlf", "extension"],
)
def test_an_lfs_pointer_is_never_sent_as_the_file(service, repository, pointer, reason):
    repository.commit({"scale/a.txt": "a" * 130, "scale/weights.bin": pointer, "scale/z.txt": "z" * 130})
    project = project_of(repository)
    source = describe(service, project).head
    assert source.left_out.startswith(reason)
    assert list(files(service, project, source)) == ["scale/a.txt", "scale/bench.py", "scale/scale.c", "scale/z.txt"]


def test_a_repository_with_sha256_hashes(service, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("GIT_DEFAULT_HASH", "sha256")
        repository = Repository(tmp_path / "sha256")
    head = repository.commit(scale_benchmark())
    project = project_of(repository)
    source = describe(service, project, head).head
    assert (len(source.commit), list(files(service, project, source))) == (64, ["scale/bench.py", "scale/scale.c"])


def test_a_submodule_whose_fetch_was_cut_off_is_fetched_again(service, repository, library):
    project = project_of(repository, ["third party/outer/docs"], [str(library.path)])
    holder = service.mirror(project).submodule(str(library.path))
    commit = library.git("cat-file", "commit", "HEAD") + "\n"
    arrived = holder.git("hash-object", "-w", "-t", "commit", "--stdin", stdin=commit.encode())
    assert arrived.decode().strip() == library.git("rev-parse", "HEAD")
    assert files(service, project, describe(service, project).head) == {"third party/outer/docs/a.md": "a"}
