"""From the service's settings to a repository on GitHub."""

from functools import cache
from pathlib import Path

from kernwatch.service.forges.contract import Forge, ForgeError
from kernwatch.service.forges.github.api import DEFAULT_URL, Api
from kernwatch.service.forges.github.credentials import App, Credentials, Token
from kernwatch.service.forges.github.repository import GitHubRepository
from kernwatch.service.settings import Settings


def connect(settings: Settings, repository: str) -> Forge:
    url = str(settings.github_api_url or DEFAULT_URL)
    token = settings.github_token.get_secret_value() if settings.github_token else ""
    return GitHubRepository(_credentials(url, token, settings.github_app_id, settings.github_app_key_file), repository)


def with_token(url: str | None, token: str, repository: str) -> Forge:
    return GitHubRepository(Token(Api(url or DEFAULT_URL), token), repository)


# Shared by all projects, as the rate limit and the installation tokens are.
@cache
def _credentials(url: str, token: str, app_id: str | None, key_file: Path | None) -> Credentials:
    if app_id and key_file:
        try:
            return App(Api(url), app_id.strip(), key_file.read_bytes())
        except OSError as error:
            raise ForgeError(f"Cannot read KERNWATCH_GITHUB_APP_KEY_FILE, {key_file}: {error.strerror}.") from None
    if token:
        return Token(Api(url), token)
    raise ForgeError(
        "Start the service with KERNWATCH_GITHUB_TOKEN, or KERNWATCH_GITHUB_APP_ID and KERNWATCH_GITHUB_APP_KEY_FILE."
    )
