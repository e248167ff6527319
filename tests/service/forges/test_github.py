"""The client, against the rules that are GitHub's alone."""

from urllib.parse import urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from kernwatch.service.forges.contract import ForgeError, Missing, Push, Unavailable, retry_delay
from kernwatch.service.forges.github.api import Api
from kernwatch.service.forges.github.credentials import App, Token
from kernwatch.service.forges.github.repository import GitHubRepository
from kernwatch.service.forges.github.webhooks import is_signed, read_delivery
from tests.reports.examples import HEAD
from tests.service.pulls.github import ACTIONS_TOKEN, APP_ID, BOT_TOKEN, GitHub


@pytest.fixture
def api(github):
    api = Api(github.url)
    yield api
    api.close()


@pytest.fixture
def forge(api, hosted):
    return GitHubRepository(Token(api, BOT_TOKEN), hosted.name)


def read(delivery):
    found = read_delivery(delivery["headers"]["X-GitHub-Event"], delivery["content"])
    return found and found[1]


@pytest.mark.parametrize("token", [BOT_TOKEN, ACTIONS_TOKEN, None], ids=["user", "actions", "app"])
def test_finds_its_comment_by_marker_and_author_on_a_late_page(api, hosted, app_pem, token):
    forge = GitHubRepository(Token(api, token) if token else App(api, APP_ID, app_pem), hosted.name)
    for _ in range(230):
        hosted.say(1, "stranger", "A copy\n<!-- kernwatch:k -->")
    assert forge.put_comment(1, "k", "first") == forge.put_comment(1, "k", "second")
    assert [comment["body"] for comment in hosted.bot_comments(1)] == ["second\n<!-- kernwatch:k -->"]
    assert sum(comment["body"].startswith("A copy") for comment in hosted.comments.values()) == 230


def test_a_refusal_is_not_taken_for_a_passing_fault(forge):
    with pytest.raises(ForgeError, match=r"422.*too long") as caught:
        forge.put_comment(1, "k", "x" * 65_536)
    assert not isinstance(caught.value, Unavailable)


@pytest.mark.parametrize("style", ["retry-after", "reset", "unnamed"])
def test_a_rate_limit_may_come_as_403(forge, github, style):
    github.limit(500, style, 403)
    with pytest.raises(Unavailable):
        forge.pull(1)


def test_waits_longer_each_time_a_limit_names_no_end(forge, api, github):
    github.limit(500, "unnamed")
    delays = []
    for failures in (1, 2, 3):
        api._quiet_until = 0
        with pytest.raises(Unavailable) as caught:
            forge.pull(1)
        delays.append(retry_delay(caught.value, failures))
    assert delays == [60, 120, 240]


def test_the_token_does_not_follow_a_link_to_another_server(forge, github, hosted):
    for _ in range(101):
        hosted.say(1, "stranger", "text")
    with GitHub() as other:
        github.site = other.site
        with pytest.raises(ForgeError, match="token was not sent"):
            forge.put_comment(1, "k", "text")
        assert other.requests == []


@pytest.mark.parametrize("status", [301, 302, 307])
def test_a_redirected_write_is_still_a_write(api, github, hosted, status):
    github.moved["lab/old"] = status, hosted.name
    forge = GitHubRepository(Token(api, BOT_TOKEN), "lab/old")
    forge.set_status(HEAD, "k", "failure", "slower", None)
    assert [forge.put_comment(1, "k", "text")] == list(hosted.comments)
    assert (hosted.status(HEAD)["state"], len(forge.open_pulls())) == ("failure", 1)


def test_a_redirect_is_not_followed_to_another_server_or_for_ever(forge, github, hosted):
    github.moved[hosted.name] = 301, hosted.name
    with pytest.raises(ForgeError, match="301"):
        forge.pull(1)
    with GitHub() as other:
        github.site = other.site
        with pytest.raises(ForgeError, match="token was not sent"):
            forge.pull(1)
        assert other.requests == []


@pytest.mark.parametrize("loss", [{"expires": 0}, {"write": False}], ids=["revoked", "lacks a permission"])
def test_an_app_takes_a_new_token_after_a_refusal(api, github, hosted, app_pem, loss):
    forge = GitHubRepository(App(api, APP_ID, app_pem), hosted.name)
    forge.pull(1)
    vars(list(github.grants.values())[-1]).update(loss)
    with pytest.raises(ForgeError):
        forge.set_status(HEAD, "k", "success", "same", None)
    forge.set_status(HEAD, "k", "success", "same", None)
    assert hosted.status(HEAD)["state"] == "success"


@pytest.mark.parametrize(
    ("url", "site"), [("https://api.a.invalid", "https://a.invalid/"), ("https://api.a.invalid/api/v3", None)]
)
def test_the_site_is_told_from_the_apis_address(url, site):
    site = site or url.removesuffix("api/v3")
    assert list(GitHubRepository(Token(Api(url), "t"), "a/b").git_config(f"{site}a/b")) == [f"http.{site}.extraHeader"]


@pytest.mark.parametrize(("lifetime", "issued"), [(3600, 1), (120, 3)])
def test_an_app_keeps_its_token_until_it_nears_its_end(api, github, hosted, app_pem, lifetime, issued):
    github.token_lifetime = lifetime
    forge = GitHubRepository(App(api, APP_ID, app_pem), hosted.name)
    assert [forge.pull(1).head for _ in range(3)] == [HEAD] * 3
    assert github.requests.count("POST /app/installations/7/access_tokens") == issued


def test_an_app_says_where_it_is_not_installed(api, app_pem):
    with pytest.raises(Missing, match="not installed on lab/other"):
        GitHubRepository(App(api, APP_ID, app_pem), "lab/other").pull(1)


def test_a_status_is_made_to_fit(forge, hosted):
    forge.set_status(HEAD, "k", "failure", "🔴 " + "slower " * 50, None)
    assert hosted.status(HEAD)["description"].startswith("slower")


def test_the_signature_matches_the_example_in_githubs_documentation():
    signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    assert is_signed("It's a Secret to Everybody", b"Hello, World!", signature)
    for other in (signature[:-1], "", "é"):
        assert not is_signed("It's a Secret to Everybody", b"Hello, World!", other)


def test_a_comment_on_an_issue_is_no_event(hosted):
    assert read(hosted.say(1, "maintainer", "/kernwatch run")).number == 1
    assert read(hosted.say(5, "maintainer", "/kernwatch run")) is None


def test_only_pushes_to_living_branches_are_events(hosted):
    assert read(hosted.delivery("push", ref="refs/heads/a/b", before="0" * 40, forced=True)) == Push("a/b")
    assert read(hosted.delivery("push", ref="refs/heads/a/b", deleted=True)) is None
    assert read(hosted.delivery("push", ref="refs/tags/v1")) is None


def test_a_deleted_fork_is_still_a_fork(hosted):
    assert not read(hosted.change_pull(1, "edited")).fork
    hosted.pulls[1]["head"]["repo"] = None
    assert read(hosted.change_pull(1, "edited")).fork


def test_a_delivery_sent_as_a_form_reads_the_same(hosted):
    delivery = hosted.say(1, "maintainer", "a+b & ü")
    assert read(delivery | {"content": urlencode({"payload": delivery["content"]}).encode()}) == read(delivery)


@pytest.mark.parser
@given(st.sampled_from(["pull_request", "issue_comment", "push"]), st.sampled_from([b"", b"payload="]), st.binary())
def test_any_other_body_is_a_validation_error(kind, start, rest):
    with pytest.raises(ValidationError):
        read_delivery(kind, start + rest)
