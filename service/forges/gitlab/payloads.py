"""The fields that kernwatch reads from GitLab's JSON. Addresses in it are never read, so never visited."""

import re
from typing import Annotated

from pydantic import AliasChoices, AwareDatetime, BeforeValidator, Field

from kernwatch.reports.models import Model
from kernwatch.service.forges.contract import PullState
from kernwatch.service.forges.fields import Created, Id, Number, Sha, Word

_SEGMENT = r"\.?[A-Za-z0-9_][A-Za-z0-9._-]{0,254}"
# A project lies in a group and up to 20 subgroups.
REPOSITORY_PATTERN = rf"{_SEGMENT}(/{_SEGMENT}){{1,21}}"


def _as_iso(value: object) -> object:
    """Webhooks also write `2017-09-15 16:52:00 UTC` and `2017-09-15 18:52:00 +0200`."""
    return re.sub(r" (?:UTC|([+-]\d{4}))$", lambda zone: zone[1] or "Z", value) if isinstance(value, str) else value


Moment = Annotated[AwareDatetime, BeforeValidator(_as_iso)]


class User(Created):
    username: Word


class Member(Model):
    access_level: int
    state: str = "active"
    membership_state: str = "active"


class Pipeline(Created):
    project_id: Id
    sha: Sha
    ref: Word


class Commit(Model):
    parent_ids: list[Sha]


class Status(Model):
    pipeline_id: Id | None = None
    status: str
    description: str | None = None
    target_url: str | None = None


class MergeRequestFields(Model):
    """Those that the API and webhooks have in common."""

    iid: Number
    state: str
    draft: bool = Field(default=False, validation_alias=AliasChoices("draft", "work_in_progress"))
    """Older versions' webhooks have only the second name."""
    updated_at: Moment
    source_branch: Word
    target_branch: Word
    source_project_id: Id | None
    """Null once a fork is deleted."""
    target_project_id: Id

    @property
    def fork(self) -> bool:
        return self.source_project_id != self.target_project_id

    def state_at(self, head: str) -> PullState:
        return PullState(
            number=self.iid,
            head=head,
            base_branch=self.target_branch,
            # It is locked while being merged, and opens again if that fails.
            open=self.state in ("opened", "locked"),
            draft=self.draft,
            fork=self.fork,
            # The API gives milliseconds where a webhook may not, which would make the webhook's news seem older.
            updated_at=self.updated_at.replace(microsecond=0),
        )


class MergeRequest(MergeRequestFields):
    sha: Sha | None = None
    """Null until the source branch has been pushed and read."""
    head_pipeline: Pipeline | None = None
    """The one that decides whether it may be merged. Lists leave it out."""


class Note(Created):
    author: User
    body: str = ""
    system: bool = False
    """GitLab's own record of an event, in the name of whoever caused it."""
    created_at: Moment
    updated_at: Moment
