"""Who kernwatch is to GitLab: the owner of a personal, project or group access token."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, TypeVar

import httpx

from kernwatch.service.forges.api import clean_token
from kernwatch.service.forges.gitlab.api import Api
from kernwatch.service.forges.gitlab.payloads import User

T = TypeVar("T")


class Account:
    def __init__(self, api: Api, token: str) -> None:
        self.api = api
        self.token = clean_token(token)

    @cached_property
    def user_id(self) -> int:
        return self.get("/user", User).id

    def send(self, method: str, path: str, **fields: Any) -> httpx.Response:
        return self.api.request(method, path, self.token, json=fields or None)

    def get(self, path: str, shape: type[T]) -> T:
        return self.api.parse(self.send("GET", path), shape)

    def each(self, path: str, shape: type[list[T]], **query: str) -> Iterator[T]:
        """Asks for a page only when it is reached."""
        return self.api.pages(path, self.token, shape, **query)
