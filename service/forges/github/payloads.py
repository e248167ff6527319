"""The fields that kernwatch reads from GitHub's JSON. Addresses in it are never read, so never visited."""

import re

from pydantic import AwareDatetime

from kernwatch.reports.models import Model
from kernwatch.service.forges.contract import Comment, PullState, Queued
from kernwatch.service.forges.fields import Created, Number, Sha, Word

REPOSITORY_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}/\.{0,2}[A-Za-z0-9_-][A-Za-z0-9._-]{0,99}"

# A merge queue keeps each entry on a branch of its own.
QUEUE_REFS = "refs/heads/gh-readonly-queue/"


class User(Model):
    login: Word
    type: str = "User"


class Repository(Model):
    full_name: Word


class Side(Model):
    sha: Sha
    ref: Word
    repo: Repository | None
    """Null once a fork is deleted."""


class PullRequest(Model):
    number: Number
    state: str
    draft: bool = False
    updated_at: AwareDatetime
    head: Side
    base: Side

    def as_state(self) -> PullState:
        return PullState(
            number=self.number,
            head=self.head.sha,
            base_branch=self.base.ref,
            open=self.state == "open",
            draft=self.draft,
            fork=self.head.repo is None or self.head.repo != self.base.repo,
            updated_at=self.updated_at,
        )


class _Target(Model):
    sha: Sha


class Ref(Model):
    ref: str
    object: _Target

    def as_queued(self) -> Queued | None:
        found = re.fullmatch(rf"{QUEUE_REFS}(.+)/pr-([1-9]\d{{0,8}})-([0-9a-f]+)", self.ref)
        return Queued(int(found[2]), self.object.sha, found[1], self.ref, found[3]) if found else None


class IssueComment(Created):
    user: User | None = None
    """Null once an account is deleted."""
    body: str = ""


class DatedComment(IssueComment):
    html_url: str
    created_at: AwareDatetime
    updated_at: AwareDatetime

    def on_pull(self, number: int) -> Comment | None:
        return Comment(self.id, number, self.user.login, self.body, self.created_at) if self.user else None


class Permission(Model):
    permission: str
    """`admin`, `write`, `read` or `none`. Other roles are given as the nearest of these below them."""
