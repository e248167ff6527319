import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernwatch.service.context import open_service
from kernwatch.service.errors import InvalidError, RepositoryError
from kernwatch.service.repositories.addresses import allowed_address, check_address, redact, submodule_address
from kernwatch.service.repositories.git import check_ref
from kernwatch.service.settings import Settings
from kernwatch.service.store.tables import Project
from tests.repositories import Repository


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


def test_a_branch_is_fetched_where_a_deleted_one_had_its_folders_name(mirror, repository):
    repository.git("branch", "release")
    head = mirror.resolve("release")
    repository.git("branch", "--move", "release", "release/1")
    assert mirror.fetch_ref("refs/heads/release/1") == mirror.resolve("release/1") == head


def test_a_tag_wins_over_a_branch_of_its_name(mirror, repository):
    repository.git("tag", "v1", "main~1")
    repository.git("branch", "v1", "main")
    assert mirror.resolve_all("v1", "heads/v1") == mirror.resolve_all("main~1", "main")


def test_a_shallow_clone_can_be_the_repository(service, repository, tmp_path):
    repository.git("clone", "--quiet", "--depth=1", f"file://{repository.path}", str(tmp_path / "shallow"))
    mirror = service.mirror(Project(id=1, name="shallow", repository=str(tmp_path / "shallow")))
    assert [commit.subject for commit in mirror.log(mirror.resolve("main"))] == ["Do more work"]
    Repository(tmp_path / "shallow").git("fetch", "--quiet", "--unshallow")
    assert mirror.commit(mirror.resolve("main~1")).subject == "Add scale"


def test_a_repository_of_another_user_is_refused_with_the_remedy(mirror, monkeypatch):
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    with pytest.raises(RepositoryError, match=r"--add safe\.directory"):
        mirror.fetch()


@pytest.mark.parametrize(
    "address",
    ["https://u:p@example.invalid/a.git", "git@example.invalid:a/b.git", "ssh://git@[::1]:22/a", "/srv/my kernels"],
)
def test_ordinary_addresses_are_taken(address):
    assert check_address(address) == address


def test_a_password_with_an_at_sign_is_hidden_whole():
    assert redact("fatal: 'https://me:p@ss@example.invalid/a@b'") == "fatal: 'https://example.invalid/a@b'"


@given(
    st.sampled_from(
        ["https://me:{}@h/a.git", "https://{}@h/a", "ssh://me:{}@h/a", "me:{}@h:a", "https://h/a?token={}"]
    ),
    st.text(alphabet="1a/@:?#[]% ", max_size=3),
    st.text(alphabet="1a/@:?#[]% ", max_size=3),
)
def test_no_address_that_is_taken_shows_its_password(form, before, after):
    try:
        address = check_address(form.format(f"{before}secret{after}"))
    except ValueError as error:
        address = str(error)
    assert "secret" not in redact(address)


@pytest.mark.parametrize(
    ("parent", "url", "address"),
    [
        ("https://u:p@h/team/a.git/", "../b.git", "https://h/team/b.git"),
        ("git@h:team/a.git", "../../other/b", "git@h:other/b"),
        ("ssh://git@h/team/a", "./b", "ssh://git@h/team/a/b"),
        ("/srv/a", "https://u:p@h/b", "https://h/b"),
    ],
)
def test_a_submodules_url_is_read_as_git_reads_it(parent, url, address):
    assert submodule_address(parent, url) == address


def test_submodules_come_only_from_at_or_below_an_allowed_address():
    allowed = ["https://h/team/", "https://u:p@h/team/private.git", "/srv/shared"]
    assert allowed_address("https://h/team/b.git", allowed) == "https://h/team/b.git"
    assert allowed_address("https://h/team/private", allowed) == "https://u:p@h/team/private"
    for other in ("https://h/team2/b", "https://h/team/../x", "https://h/team/%2e%2e/x", "/srv/shared2", "-u/srv", ""):
        assert allowed_address(other, allowed) is None
    assert allowed_address("https://h.example.invalid/a", ["https://h"]) is None
    assert allowed_address("https://h.git/a", ["https://h"]) is None


@pytest.mark.parser
@given(st.text(alphabet="-a/.:~^@{} \n\0*+", max_size=6))
def test_a_ref_that_is_taken_is_no_option_range_or_refspec(ref):
    try:
        check_ref(ref)
    except InvalidError:
        return
    assert ref[0] not in "-^+"
    assert not any(part in ref for part in ("..", ":", "*", " ", "\n", "\0"))


@pytest.mark.parametrize("leftover", ["refs/heads/main.lock", "refs/upstream/HEAD.lock", "refs/heads/main"])
def test_what_a_dead_git_left_behind_is_cleared(service, repository, tmp_path, leftover):
    mirror = service.mirror(Project(id=1, name=tmp_path.name, repository=str(repository.path)))
    mirror.fetch()
    (mirror.path / leftover).write_text("")
    new = repository.commit({}, "Later")
    assert mirror.resolve("main") == new
