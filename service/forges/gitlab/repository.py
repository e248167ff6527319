"""A project on GitLab, as a `Forge`. A merge request is a pull request, and a note is a comment."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from urllib.parse import quote

from kernwatch.service.forges.api import git_header
from kernwatch.service.forges.comments import Conversation
from kernwatch.service.forges.contract import Comment, Missing, PullState, Queued, StatusState
from kernwatch.service.forges.fields import Created
from kernwatch.service.forges.gitlab.account import Account
from kernwatch.service.forges.gitlab.payloads import Member, MergeRequest, Note, User
from kernwatch.service.forges.gitlab.statuses import head_ref, post_status

_DEVELOPER = 30
# A note moves its merge request's `updated_at` at most this often.
_TOUCH_INTERVAL = timedelta(minutes=1)


class GitLabRepository:
    loses_statuses = True

    def __init__(self, account: Account, name: str) -> None:
        self._account = account
        self._path = f"/projects/{quote(name, safe='')}"

    def pull(self, number: int) -> PullState:
        request = self._merge_request(number)
        if request.sha is None:
            raise Missing(f"Merge request !{number} has no commit.")
        return request.state_at(request.sha)

    def open_pulls(self) -> list[PullState]:
        return [request.state_at(request.sha) for request in self._opened() if request.sha]

    def queue(self) -> list[Queued]:
        # A merge train waits for its own pipeline, and asks no one else.
        return []

    def comments_since(self, moment: datetime) -> list[Comment]:
        # There is no list of a whole project's notes.
        since = (moment - _TOUCH_INTERVAL).astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        found = [
            Comment(note.id, request.iid, note.author.username, note.body, note.created_at)
            for request in self._opened(updated_after=since)
            for note in takewhile(lambda note: note.created_at >= moment, self._notes(request.iid, "desc"))
            if not note.system and note.updated_at == note.created_at
        ]
        return sorted(found, key=lambda comment: comment.id)

    def can_write(self, user: str) -> bool:
        for found in self._account.each("/users", list[User], username=user):
            if found.username.lower() == user.lower():
                try:
                    # `all` includes those who are members through a group.
                    member = self._account.get(f"{self._path}/members/all/{found.id}", Member)
                except Missing:
                    return False
                return member.access_level >= _DEVELOPER and member.state == member.membership_state == "active"
        return False

    def put_comment(self, number: int, key: str, body: str, known_id: int | None = None) -> int:
        account, notes = self._account, f"{self._path}/merge_requests/{number}/notes"
        conversation = Conversation(
            ours=lambda marker: {
                note.id: note.body
                for note in self._notes(number, "asc")
                if note.body.rstrip().endswith(marker) and note.author.id == account.user_id
            },
            post=lambda text: account.api.parse(account.send("POST", notes, body=text), Created).id,
            edit=lambda note_id, text: account.send("PUT", f"{notes}/{note_id}", body=text),
            delete=lambda note_id: account.send("DELETE", f"{notes}/{note_id}"),
        )
        # GitLab obeys a line such as `/merge` with our rights, and some versions misjudge where a code block ends.
        return conversation.put(key, re.sub(r"(?m)^/(?!kernwatch )", " /", body), known_id)

    def set_status(
        self, sha: str, key: str, state: StatusState, description: str, url: str | None, numbers: Sequence[int] = ()
    ) -> None:
        for number in numbers:
            post_status(self._account, self._merge_request(number), sha, f"kernwatch/{key}", state, description, url)

    def head_ref(self, number: int) -> str:
        return head_ref(number)

    def git_config(self, url: str) -> dict[str, str]:
        site = f"{self._account.api.site}/"
        return git_header(site, "oauth2", self._account.token) if url.startswith(site) else {}

    def _merge_request(self, number: int) -> MergeRequest:
        return self._account.get(f"{self._path}/merge_requests/{number}", MergeRequest)

    def _opened(self, **query: str) -> Iterator[MergeRequest]:
        return self._account.each(f"{self._path}/merge_requests", list[MergeRequest], state="opened", **query)

    def _notes(self, number: int, sort: str) -> Iterator[Note]:
        path = f"{self._path}/merge_requests/{number}/notes"
        return self._account.each(path, list[Note], order_by="created_at", sort=sort)
