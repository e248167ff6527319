"""Keeping one comment under a key, found by its author and a hidden marker."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from kernwatch.service.forges.contract import Missing


@dataclass(frozen=True)
class Conversation:
    """The comments on one pull request."""

    ours: Callable[[str], dict[int, str]]
    """The text of those that we wrote and that end with a marker, by id, oldest first."""
    post: Callable[[str], int]
    edit: Callable[[int, str], object]
    delete: Callable[[int], object]

    def put(self, key: str, body: str, known_id: int | None) -> int:
        marker = f"\n<!-- kernwatch:{key} -->"
        body += marker
        if known_id is not None:
            with suppress(Missing):
                self.edit(known_id, body)
                return known_id
        found = list(self.ours(marker).items())
        # No forge has "create unless it exists", so two CI jobs that finish together can both have posted.
        for double, _ in found[1:]:
            with suppress(Missing):
                self.delete(double)
        for first, text in found[:1]:
            with suppress(Missing):
                if text != body:
                    self.edit(first, body)
                return first
        return self.post(body)
