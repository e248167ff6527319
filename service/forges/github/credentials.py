"""Who kernwatch is to GitHub: the owner of a token, or an App."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from pydantic import AwareDatetime

from kernwatch.reports.models import Model
from kernwatch.service.forges.api import clean_token
from kernwatch.service.forges.contract import Forbidden, ForgeError, Missing, Unauthorized
from kernwatch.service.forges.fields import Created
from kernwatch.service.forges.github.api import Api
from kernwatch.service.forges.github.payloads import User

# Longer than a fetch may take, so that a token does not expire in use.
_RENEW_BEFORE_S = 600


class Token:
    def __init__(self, api: Api, token: str) -> None:
        self.api = api
        self._token = clean_token(token)

    @contextmanager
    def token(self, repository: str) -> Iterator[str]:
        yield self._token

    def is_author(self, user: User) -> bool:
        # A token of Actions or of an App may not ask who it is, but is sure to write as a bot, which no person can.
        return user.login == self._login if self._login else user.type == "Bot"

    @cached_property
    def _login(self) -> str | None:
        try:
            return self.api.parse(self.api.request("GET", "/user", self._token), User).login
        except (Forbidden, Missing):
            return None


class _Named(Model):
    slug: str


class _InstallationToken(Model):
    token: str
    expires_at: AwareDatetime


class App:
    def __init__(self, api: Api, app_id: str, private_key: bytes) -> None:
        self.api = api
        self._app_id = app_id
        self._private_key = private_key
        self._tokens: dict[str, _InstallationToken] = {}

    @contextmanager
    def token(self, repository: str) -> Iterator[str]:
        """An installation token that is good for this repository alone."""
        try:
            yield self._current_token(repository)
        except (Unauthorized, Forbidden):
            # It dies with its installation, and never gains a permission that is granted later.
            self._tokens.pop(repository, None)
            raise

    def _current_token(self, repository: str) -> str:
        held = self._tokens.get(repository)
        if held is None or held.expires_at.timestamp() - time.time() < _RENEW_BEFORE_S:
            try:
                installation = self.api.parse(
                    self.api.request("GET", f"/repos/{repository}/installation", self._jwt()), Created
                )
            except Missing:
                raise Missing(f"The GitHub App is not installed on {repository}. Install it there.") from None
            path = f"/app/installations/{installation.id}/access_tokens"
            answer = self.api.request("POST", path, self._jwt(), json={"repositories": [repository.split("/")[1]]})
            held = self._tokens[repository] = self.api.parse(answer, _InstallationToken)
        return held.token

    def is_author(self, user: User) -> bool:
        return user.login == self._login

    @cached_property
    def _login(self) -> str:
        return self.api.parse(self.api.request("GET", "/app", self._jwt()), _Named).slug + "[bot]"

    def _jwt(self) -> str:
        import jwt  # not in the base install

        # GitHub refuses a token from the future or one that lasts over ten minutes; a minute allows for our clock.
        now = int(time.time())
        try:
            return jwt.encode({"iss": self._app_id, "iat": now - 60, "exp": now + 540}, self._private_key, "RS256")
        except (jwt.PyJWTError, ValueError, TypeError, AttributeError):
            raise ForgeError("The App's key is not an RSA private key. Use the .pem file that GitHub made.") from None


Credentials = Token | App
