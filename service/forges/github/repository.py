"""A repository on GitHub, as a `Forge`."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, TypeVar
from urllib.parse import quote

import httpx

from kernwatch.reports.models import clip
from kernwatch.service.forges.api import git_header
from kernwatch.service.forges.comments import Conversation
from kernwatch.service.forges.contract import Comment, Missing, PullState, Queued, StatusState
from kernwatch.service.forges.fields import Created
from kernwatch.service.forges.github.credentials import Credentials
from kernwatch.service.forges.github.payloads import (
    QUEUE_REFS,
    DatedComment,
    IssueComment,
    Permission,
    PullRequest,
    Ref,
)

_MAX_DESCRIPTION = 140

T = TypeVar("T")


class GitHubRepository:
    loses_statuses = False

    def __init__(self, credentials: Credentials, name: str) -> None:
        self._credentials = credentials
        self._name = name
        self._parse = credentials.api.parse

    def pull(self, number: int) -> PullState:
        return self._parse(self._request("GET", f"pulls/{number}"), PullRequest).as_state()

    def open_pulls(self) -> list[PullState]:
        return [pull.as_state() for pull in self._list("pulls", list[PullRequest], state="open")]

    def queue(self) -> list[Queued]:
        refs = self._list(f"git/matching-refs/{QUEUE_REFS.removeprefix('refs/').rstrip('/')}", list[Ref])
        return [queued for ref in refs if (queued := ref.as_queued())]

    def comments_since(self, moment: datetime) -> list[Comment]:
        since = moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        found = []
        for listed in self._list("issues/comments", list[DatedComment], since=since, sort="created", direction="asc"):
            # This list mixes issues with pull requests, and only the page's address tells them apart.
            pull = re.search(r"/pull/(\d{1,9})#", listed.html_url)
            if pull and listed.updated_at == listed.created_at and (comment := listed.on_pull(int(pull[1]))):
                found.append(comment)
        return found

    def can_write(self, user: str) -> bool:
        # Not a comment's author_association, which calls an organisation's private members outsiders.
        try:
            answer = self._request("GET", f"collaborators/{quote(user, safe='')}/permission")
        except Missing:
            return False
        return self._parse(answer, Permission).permission in ("admin", "write")

    def put_comment(self, number: int, key: str, body: str, known_id: int | None = None) -> int:
        comments = f"issues/{number}/comments"
        conversation = Conversation(
            ours=lambda marker: {
                each.id: each.body
                for each in self._list(comments, list[IssueComment])
                if each.body.rstrip().endswith(marker) and each.user and self._credentials.is_author(each.user)
            },
            post=lambda text: self._parse(self._request("POST", comments, json={"body": text}), Created).id,
            edit=lambda comment_id, text: self._request("PATCH", f"issues/comments/{comment_id}", json={"body": text}),
            delete=lambda comment_id: self._request("DELETE", f"issues/comments/{comment_id}"),
        )
        return conversation.put(key, body, known_id)

    def set_status(
        self, sha: str, key: str, state: StatusState, description: str, url: str | None, numbers: Sequence[int] = ()
    ) -> None:
        # GitHub refuses a description with characters beyond the Basic Multilingual Plane, as most emoji are.
        description = clip(re.sub(r"[^\x00-\uffff]", "", description).strip(), _MAX_DESCRIPTION)
        status = {"state": state, "context": f"kernwatch/{key}", "description": description, "target_url": url}
        self._request("POST", f"statuses/{sha}", json=status)

    def head_ref(self, number: int) -> str:
        return f"refs/pull/{number}/head"

    def git_config(self, url: str) -> dict[str, str]:
        api = self._credentials.api.url
        # The API is at api.HOST, or else at HOST/api/v3.
        host = api.netloc.decode().removeprefix("api." if api.path == "/" else "")
        site = f"{api.scheme}://{host}/"
        if not url.startswith(site):
            return {}
        with self._credentials.token(self._name) as token:
            return git_header(site, "x-access-token", token)

    def _request(self, method: str, path: str, **content: Any) -> httpx.Response:
        with self._credentials.token(self._name) as token:
            return self._credentials.api.request(method, f"/repos/{self._name}/{path}", token, **content)

    def _list(self, path: str, shape: type[list[T]], **query: str) -> list[T]:
        with self._credentials.token(self._name) as token:
            return list(self._credentials.api.pages(f"/repos/{self._name}/{path}", token, shape, **query))
