"""The forges that a project can be linked to."""

from collections.abc import Callable
from dataclasses import dataclass

from kernwatch.service.forges.contract import Forge
from kernwatch.service.forges.github import connection as github
from kernwatch.service.forges.github import payloads as github_payloads
from kernwatch.service.forges.gitlab import connection as gitlab
from kernwatch.service.forges.gitlab import payloads as gitlab_payloads
from kernwatch.service.settings import Settings


@dataclass(frozen=True)
class ForgeKind:
    title: str
    connect: Callable[[Settings, str], Forge]
    with_token: Callable[[str | None, str, str], Forge]
    """Takes the API's address, a token and the repository, and needs no service."""
    repository_pattern: str
    repository_form: str
    sign: str
    """What stands before a pull request's number."""


FORGES: dict[str, ForgeKind] = {
    "github": ForgeKind(
        "GitHub", github.connect, github.with_token, github_payloads.REPOSITORY_PATTERN, "OWNER/NAME", "#"
    ),
    "gitlab": ForgeKind(
        "GitLab", gitlab.connect, gitlab.with_token, gitlab_payloads.REPOSITORY_PATTERN, "GROUP/NAME", "!"
    ),
}
