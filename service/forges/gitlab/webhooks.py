"""GitLab's webhook deliveries, as events."""

import hmac
from abc import abstractmethod
from base64 import b64decode, b64encode
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated

from pydantic import Field, ValidationError

from kernwatch.reports.models import Model
from kernwatch.service.forges.contract import Comment, Event, Push, StatusLost
from kernwatch.service.forges.fields import Created, Number, Sha, Word
from kernwatch.service.forges.gitlab.payloads import MergeRequestFields, Moment, User

_SIGNING = "whsec_"


def is_genuine(secret: str, body: bytes, headers: Mapping[str, str]) -> bool:
    """A secret token is sent as it is. A signing token signs the body, as in Standard Webhooks."""
    if not secret.startswith(_SIGNING):
        return hmac.compare_digest(secret.encode(), headers.get("x-gitlab-token", "").encode())
    try:
        key = b64decode(secret.removeprefix(_SIGNING))
    except ValueError:
        return False
    # The timestamp's age does not matter: a delivery that is repeated changes nothing.
    signed = f"{headers.get('webhook-id', '')}.{headers.get('webhook-timestamp', '')}.".encode() + body
    expected = b"v1," + b64encode(hmac.digest(key, signed, "sha256"))
    return any(hmac.compare_digest(expected, each.encode()) for each in headers.get("webhook-signature", "").split())


class _Project(Model):
    path_with_namespace: Annotated[str, Field(pattern=r"^[^\x00-\x20]{1,6000}$")]


class _Addressed(Model):
    project: _Project


class _Delivery(_Addressed):
    @abstractmethod
    def event(self) -> Event | None: ...


class _LastCommit(Model):
    id: Sha


class _MergeRequest(MergeRequestFields):
    last_commit: _LastCommit | None = None


class _MergeRequestDelivery(_Delivery):
    object_attributes: _MergeRequest

    def event(self) -> Event | None:
        request = self.object_attributes
        return request.state_at(request.last_commit.id) if request.last_commit else None


class _Numbered(Model):
    iid: Number


class _Note(Created):
    note: str
    created_at: Moment
    system: bool = False
    action: str = "create"
    """Versions that lack it send nothing for an edit."""


class _NoteDelivery(_Delivery):
    user: User
    object_attributes: _Note
    merge_request: _Numbered | None = None

    def event(self) -> Event | None:
        note = self.object_attributes
        if self.merge_request is None or note.system or note.action != "create":
            return None
        return Comment(note.id, self.merge_request.iid, self.user.username, note.note, note.created_at)


class _PushDelivery(_Delivery):
    ref: Word
    after: Sha
    """Zeros where the branch was deleted."""

    def event(self) -> Event | None:
        lives = self.ref.startswith("refs/heads/") and self.after.strip("0")
        return Push(self.ref.removeprefix("refs/heads/")) if lives else None


class _Pipeline(Model):
    sha: Sha
    source: str = ""


class _PipelineDelivery(_Delivery):
    object_attributes: _Pipeline
    merge_request: _Numbered | None = None

    def event(self) -> Event | None:
        pipeline = self.object_attributes
        if pipeline.source == "external":  # made for a status
            return None
        return StatusLost(pipeline.sha, self.merge_request.iid if self.merge_request else None)


_DELIVERIES: dict[str, type[_Delivery]] = {
    "Merge Request Hook": _MergeRequestDelivery,
    "Note Hook": _NoteDelivery,
    "Push Hook": _PushDelivery,
    "Pipeline Hook": _PipelineDelivery,
}


def repository_of(body: bytes) -> str | None:
    with suppress(ValidationError):
        return _Addressed.model_validate_json(body).project.path_with_namespace
    return None


def read_delivery(kind: str, body: bytes) -> tuple[str, Event] | None:
    """The project's path and what happened there, or None if that is of no interest. Raises ValidationError."""
    if kind not in _DELIVERIES:
        return None
    delivery = _DELIVERIES[kind].model_validate_json(body)
    event = delivery.event()
    return None if event is None else (delivery.project.path_with_namespace, event)
