"""GitHub's webhook deliveries, as events."""

import hmac
from abc import abstractmethod
from contextlib import suppress
from urllib.parse import parse_qs

from pydantic import ValidationError

from kernwatch.reports.models import Model
from kernwatch.service.forges.contract import CommentDeleted, Event, Push, QueueChanged
from kernwatch.service.forges.fields import Number, Word
from kernwatch.service.forges.github.payloads import QUEUE_REFS, DatedComment, PullRequest, Repository

# GitHub's own cap on a payload.
MAX_DELIVERY_BYTES = 25 * 2**20


def is_signed(secret: str, body: bytes, signature: str) -> bool:
    expected = "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()
    return hmac.compare_digest(expected.encode(), signature.encode())


class _Addressed(Model):
    repository: Repository


class _Delivery(_Addressed):
    @abstractmethod
    def event(self) -> Event | None: ...


class _PullDelivery(_Delivery):
    pull_request: PullRequest

    def event(self) -> Event:
        # Every action carries the whole state, and comparing states survives deliveries that are lost or late.
        return self.pull_request.as_state()


class _Issue(Model):
    number: Number
    pull_request: dict[str, object] | None = None


class _CommentDelivery(_Delivery):
    action: str
    issue: _Issue
    comment: DatedComment

    def event(self) -> Event | None:
        if self.issue.pull_request is None:
            return None
        if self.action == "deleted":
            return CommentDeleted(self.comment.id, self.issue.number)
        return self.comment.on_pull(self.issue.number) if self.action == "created" else None


class _PushDelivery(_Delivery):
    ref: Word
    deleted: bool = False

    def event(self) -> Event | None:
        if self.ref.startswith(QUEUE_REFS):
            return QueueChanged()
        is_branch = self.ref.startswith("refs/heads/")
        return Push(self.ref.removeprefix("refs/heads/")) if is_branch and not self.deleted else None


class _QueueDelivery(_Delivery):
    def event(self) -> Event:
        return QueueChanged()


_DELIVERIES: dict[str, type[_Delivery]] = {
    "pull_request": _PullDelivery,
    "issue_comment": _CommentDelivery,
    "push": _PushDelivery,
    "merge_group": _QueueDelivery,
}


def _payload(body: bytes) -> bytes | str:
    """A new webhook sends a form unless its content type is changed."""
    is_form = body.startswith(b"payload=")
    return parse_qs(body.decode(errors="replace")).get("payload", [""])[0] if is_form else body


def repository_of(body: bytes) -> str | None:
    """Of any kind of delivery, such as the ping that a new webhook sends."""
    with suppress(ValidationError):
        return _Addressed.model_validate_json(_payload(body)).repository.full_name
    return None


def read_delivery(kind: str, body: bytes) -> tuple[str, Event] | None:
    """The repository's name and what happened there, or None if that is of no interest. Raises ValidationError."""
    if kind not in _DELIVERIES:
        return None
    delivery = _DELIVERIES[kind].model_validate_json(_payload(body))
    event = delivery.event()
    return None if event is None else (delivery.repository.full_name, event)
