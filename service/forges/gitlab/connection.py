"""From the service's settings to a project on GitLab."""

from functools import cache

from kernwatch.service.forges.contract import Forge, ForgeError
from kernwatch.service.forges.gitlab.account import Account
from kernwatch.service.forges.gitlab.api import DEFAULT_URL, Api
from kernwatch.service.forges.gitlab.repository import GitLabRepository
from kernwatch.service.settings import Settings


def connect(settings: Settings, repository: str) -> Forge:
    if not settings.gitlab_token:
        raise ForgeError("Start the service with KERNWATCH_GITLAB_TOKEN.")
    account = _account(str(settings.gitlab_api_url or DEFAULT_URL), settings.gitlab_token.get_secret_value())
    return GitLabRepository(account, repository)


def with_token(url: str | None, token: str, repository: str) -> Forge:
    return GitLabRepository(Account(Api(url or DEFAULT_URL), token), repository)


# Shared by all projects, as the rate limit is.
@cache
def _account(url: str, token: str) -> Account:
    return Account(Api(url), token)
