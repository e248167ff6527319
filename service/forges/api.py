"""Requests to a forge's REST API: paging, rate limits, and which failures will pass."""

import re
import time
from abc import ABC, abstractmethod
from base64 import b64encode
from collections.abc import Iterator
from functools import cache
from typing import Any, TypeVar

import httpx
from pydantic import TypeAdapter, ValidationError

from kernwatch.service.forges.contract import Forbidden, ForgeError, Missing, Unauthorized, Unavailable

TIMEOUT_S = 20
MAX_PAGES = 200
MAX_REDIRECTS = 5
# The wait when a rate limit names no time; doubled while it goes on refusing.
_UNNAMED_WAIT_S = 60

T = TypeVar("T")
_adapter = cache(TypeAdapter)


def clean_token(token: str) -> str:
    # httpx would refuse it too, with the token in its message.
    if not re.fullmatch("[!-~]+", token := token.strip()):
        raise ForgeError("The token has spaces or other characters that no token has. Copy it again.")
    return token


def git_header(site: str, user: str, token: str) -> dict[str, str]:
    """The setting that has git send a token to one site."""
    secret = b64encode(f"{user}:{token}".encode()).decode()
    return {f"http.{site}.extraHeader": f"Authorization: Basic {secret}"}


def reason(response: httpx.Response) -> str:
    try:
        body = response.json()
        return str(body.get("message") or body.get("error_description") or body["error"])[:300]
    except (ValueError, KeyError, AttributeError):
        return response.reason_phrase


class RestApi(ABC):
    """Sends each request once. The caller repeats a whole operation, since a repeated POST could double a comment."""

    title: str
    own_address: str
    """Where an installation of one's own has its API."""
    limit_headers: str
    """What the names of the headers about its rate limit begin with."""
    accept = "application/json"
    passing: tuple[int, ...] = ()
    """Statuses below 500 that are worth another try."""

    def __init__(self, url: str) -> None:
        self._client = httpx.Client(
            base_url=url,
            timeout=TIMEOUT_S,
            headers={"Accept": self.accept, "User-Agent": "kernwatch"},
        )
        self.url = self._client.base_url
        self._quiet_until = 0.0
        self._limits_in_a_row = 0

    def close(self) -> None:
        self._client.close()

    def request(self, method: str, path: str, token: str, **content: Any) -> httpx.Response:
        # Requests sent during a rate limit can get an integration banned.
        if (wait := self._quiet_until - time.monotonic()) > 0:
            raise Unavailable(f"{self.title}'s rate limit has not ended yet", wait)
        try:
            response = self._send(method, path, token, **content)
        except httpx.RequestError as error:
            raise Unavailable(f"{self.title} at {self.url} did not answer: {error or type(error).__name__}") from None
        if response.is_success:
            self._limits_in_a_row = 0
            return response
        status = response.status_code
        message = f"{self.title} answered {status} to {method} {response.url.path}: {reason(response)}"
        if self._is_limited(response):
            named = self._named_wait(response)
            limited = _UNNAMED_WAIT_S * 2.0 ** min(self._limits_in_a_row, 5) if named is None else named
            self._quiet_until = time.monotonic() + limited
            self._limits_in_a_row += 1
            raise Unavailable(message, limited)
        if response.is_server_error or status in self.passing:
            raise Unavailable(message)
        raise {401: Unauthorized, 403: Forbidden, 404: Missing}.get(status, ForgeError)(message)

    def parse(self, response: httpx.Response, shape: type[T]) -> T:
        try:
            parsed: T = _adapter(shape).validate_json(response.content)  # type: ignore[arg-type]
        except ValidationError as error:
            raise ForgeError(
                f"{response.url} did not answer as {self.title}'s API does ({error.errors()[0]['msg']}). "
                f"Check the API address: {self.own_address}."
            ) from None
        return parsed

    def pages(self, path: str, token: str, shape: type[list[T]], **query: str) -> Iterator[T]:
        response = self.request("GET", path, token, params={"per_page": "100", **query})
        for _ in range(MAX_PAGES):
            yield from self.parse(response, shape)
            if (following := self._next_page(response)) is None:
                return
            response = self.request("GET", self._on_this_server(response, following), token)
        raise ForgeError(f"{path} has more than {MAX_PAGES} pages.")

    def _send(self, method: str, path: str, token: str, **content: Any) -> httpx.Response:
        """Repeats the request where it is redirected. httpx would turn a POST into a GET, which seems to succeed."""
        for _ in range(MAX_REDIRECTS):
            response = self._client.request(method, path, headers={"Authorization": f"Bearer {token}"}, **content)
            if not response.has_redirect_location:
                break
            path = self._on_this_server(response, response.headers["location"])
            content.pop("params", None)
        return response

    def _on_this_server(self, response: httpx.Response, link: str) -> str:
        url = response.url.join(link)
        if (url.scheme, url.netloc) != (self.url.scheme, self.url.netloc):
            raise ForgeError(
                f"{response.url.path} leads to {url.scheme}://{url.netloc.decode()}, which is not the API's address, "
                "so the token was not sent there."
            )
        return str(url)

    def _named_wait(self, response: httpx.Response) -> float | None:
        headers = response.headers
        if headers.get("retry-after", "").isdecimal():
            return float(headers["retry-after"])
        reset = headers.get(f"{self.limit_headers}-reset", "")
        if headers.get(f"{self.limit_headers}-remaining") == "0" and reset.isdecimal():
            return max(float(reset) - time.time(), 1)
        return None

    @abstractmethod
    def _is_limited(self, response: httpx.Response) -> bool: ...

    @abstractmethod
    def _next_page(self, response: httpx.Response) -> str | None: ...
