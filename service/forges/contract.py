"""What kernwatch needs from a forge, in terms that hold for any of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Protocol

ForgeName = Literal["github", "gitlab"]
StatusState = Literal["pending", "success", "failure", "error"]

# A key tells apart the comments of several projects, or CI jobs, on one pull request.
KEY_PATTERN = r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}"


class ForgeError(Exception):
    """The forge refused, and will again until someone acts."""


class Unauthorized(ForgeError):
    pass


class Forbidden(ForgeError):
    pass


class Missing(ForgeError):
    pass


class Unavailable(ForgeError):
    """A fault or a rate limit that will pass. The request may have taken effect all the same."""

    def __init__(self, message: str, wait: float = 0) -> None:
        super().__init__(message)
        self.wait = wait


def retry_delay(error: Exception, failures: int) -> float:
    """Seconds to wait after a run of failures: doubling from 1 to 256, and no less than the forge asked for."""
    return max(error.wait if isinstance(error, Unavailable) else 0, 2.0 ** min(failures - 1, 8))


@dataclass(frozen=True)
class PullState:
    number: int
    head: str
    base_branch: str
    open: bool
    draft: bool
    fork: bool
    updated_at: datetime


@dataclass(frozen=True)
class Comment:
    id: int
    number: int
    """The pull request's."""
    author: str
    body: str
    created_at: datetime


@dataclass(frozen=True)
class CommentDeleted:
    id: int
    number: int


@dataclass(frozen=True)
class Push:
    branch: str


@dataclass(frozen=True)
class Queued:
    """A commit that a merge queue made: a pull request on top of its base branch and of the entries ahead."""

    number: int
    head: str
    base_branch: str
    ref: str
    onto: str
    """The commit that it was put on top of."""


@dataclass(frozen=True)
class QueueChanged:
    pass


@dataclass(frozen=True)
class StatusLost:
    """The status may be missing where it counts, for this commit or for this pull request's head."""

    sha: str
    number: int | None


Event = PullState | Comment | CommentDeleted | Push | QueueChanged | StatusLost


class Deliveries(Protocol):
    """A forge's `webhooks` module."""

    def repository_of(self, body: bytes) -> str | None: ...

    def read_delivery(self, kind: str, body: bytes) -> tuple[str, Event] | None: ...


class Forge(Protocol):
    """One repository on a forge. Any call may raise `ForgeError`, and is safe to repeat."""

    loses_statuses: bool
    """Whether a status that was taken can stop counting, and must then be set again."""

    def pull(self, number: int) -> PullState: ...

    def open_pulls(self) -> list[PullState]: ...

    def queue(self) -> list[Queued]:
        """The entries of every branch's merge queue."""

    def comments_since(self, moment: datetime) -> list[Comment]:
        """Comments on open pull requests, and perhaps on others, oldest first, leaving out those that were edited."""

    def can_write(self, user: str) -> bool: ...

    def put_comment(self, number: int, key: str, body: str, known_id: int | None = None) -> int:
        """Makes our one comment under this key read `body`, and returns its id."""

    def set_status(
        self, sha: str, key: str, state: StatusState, description: str, url: str | None, numbers: Sequence[int] = ()
    ) -> None:
        """`numbers` are the pull requests whose head it is."""

    def head_ref(self, number: int) -> str:
        """The ref in the base repository that holds a pull request's commits, a fork's too."""

    def git_config(self, url: str) -> dict[str, str]:
        """Settings that let git fetch from `url`; none unless that is on this forge."""
