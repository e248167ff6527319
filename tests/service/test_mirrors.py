import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernwatch.service.context import open_service
from kernwatch.service.errors import InvalidError
from kernwatch.service.git import check_address, check_ref, redact
from kernwatch.service.settings import Settings
from kernwatch.service.sources import archive, describe_sources
from kernwatch.service.tables import Project


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    return open_service(Settings(data_dir=tmp_path_factory.mktemp("data")))


@pytest.fixture
def mirror(service, repository, request):
    return service.mirror(Project(id=1, name=request.node.name, repository=str(repository.path)))


def test_names_resolve_to_what_the_repository_has_now(mirror, repository):
    repository.git("tag", "--annotate", "--message=One", "v1")
    old = mirror.resolve("main")
    new = repository.commit({}, "Später: a subject\u2028on one line")
    assert mirror.resolve_all("main", "HEAD", new[:8], "v1", "main~1") == [new, new, new, old, old]
    assert (mirror.branches(), mirror.default_branch()) == ({"main": new}, "main")
    [commit] = mirror.log(new, after=old)
    assert (commit.subject, commit.parents) == ("Später: a subject\u2028on one line", (old,))


def test_a_repository_whose_default_branch_was_never_pushed(mirror, repository):
    head = repository.git("rev-parse", "HEAD")
    repository.git("symbolic-ref", "HEAD", "refs/heads/master")
    assert mirror.resolve("main") == head


def test_commits_survive_a_force_push_and_those_on_no_branch_are_found(mirror, repository):
    root = repository.git("rev-parse", "HEAD~1")
    pull = repository.git("commit-tree", "HEAD^{tree}", "-p", root, "-m", "Proposed")
    stray = repository.git("commit-tree", "HEAD^{tree}", "-m", "Unrelated")
    repository.git("update-ref", "refs/pull/7/head", pull)
    repository.git("update-ref", "refs/pull/8/head", stray)
    dropped = mirror.resolve("main")
    repository.git("update-ref", "refs/heads/main", root)

    assert mirror.resolve_all("main", dropped, stray) == [root, dropped, stray]
    assert mirror.fetch_ref("refs/pull/7/head") == pull
    assert (mirror.merge_base(pull, dropped), mirror.merge_base(pull, stray)) == (root, None)


def test_the_log_follows_first_parents(mirror, repository):
    side = repository.git("commit-tree", "HEAD^{tree}", "-p", "HEAD~1", "-m", "Side")
    repository.git("merge", "--no-ff", "--message=Merge", side)
    assert [commit.subject for commit in mirror.log(mirror.resolve("main"))] == ["Merge", "Do more work", "Add scale"]


def test_workers_get_only_the_projects_paths_named_by_content(service, mirror, repository):
    paths = ("scale", "include", "absent")
    first = repository.commit({"include/a.h": "a", "scale/.gitattributes": "*.c export-ignore", "scaled/secret": "1"})
    second = repository.commit({"scaled/secret": "2"})
    third = repository.commit({"include/a.h": "b"})
    mirror.fetch()
    same, changed = (describe_sources(service, mirror, paths, [head, first]) for head in (second, third))
    assert same.head.digest == same.base.digest != changed.head.digest

    def files(paths, source):
        with tarfile.open(archive(service, mirror, paths, source)) as opened:
            return sorted(entry.name for entry in opened if entry.isfile())

    assert files(paths, same.head) == ["include/a.h", "scale/.gitattributes", "scale/bench.py", "scale/scale.c"]
    assert files(("absent",), describe_sources(service, mirror, ["absent"], [first]).head) == []


@pytest.mark.parametrize(
    "address",
    ["https://u:p@example.invalid/a.git", "git@example.invalid:a/b.git", "ssh://git@[::1]:22/a", "/srv/my kernels"],
)
def test_ordinary_addresses_are_taken(address):
    assert check_address(address) == address


def test_a_password_with_an_at_sign_is_hidden_whole():
    assert redact("fatal: 'https://me:p@ss@example.invalid/a@b'") == "fatal: 'https://example.invalid/a@b'"


@given(st.text(alphabet="-a/.:~^@{} \n\0*+", max_size=6))
def test_a_ref_that_is_taken_is_no_option_range_or_refspec(ref):
    try:
        check_ref(ref)
    except InvalidError:
        return
    assert ref[0] not in "-^+"
    assert not any(part in ref for part in ("..", ":", "*", " ", "\n", "\0"))
