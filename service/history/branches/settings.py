"""How a followed branch is measured."""

from typing import Annotated

from pydantic import Field

from kernwatch.service.history.tables import Branch
from kernwatch.service.jobs.requests import Ref, Scope


class BranchSettings(Scope):
    poll: bool = True
    """Look for new commits regularly. A push that a webhook reports is measured either way."""
    max_commits: Annotated[int, Field(ge=1, le=1000)] = 20
    """Of the commits that arrive at once, how many are measured. Bisection looks between them."""
    pin_every: Annotated[int, Field(ge=0, le=1000)] = 10
    """Measured commits between two comparisons with the pinned commit; 0 for none."""
    pinned: Ref | None = None
    """A commit to keep pinned. Otherwise the pin moves along the branch."""
    bisect: bool = True
    """Whether a regression among unmeasured commits starts a bisection."""


def settings_of(branch: Branch) -> BranchSettings:
    return BranchSettings.model_validate({"poll": bool(branch.poll)} | (branch.settings or {}))
