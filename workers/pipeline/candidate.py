"""What the verdicts and results need to know of one side, whichever way it is measured."""

from dataclasses import dataclass

from kernwatch.reports.models import BuildCost, CallProfile, Status, Values


@dataclass(kw_only=True, eq=False)
class Candidate:
    """One variant of one commit, while it is built, verified and timed. Each way to measure has a subclass."""

    variant: Values
    status: Status = "ok"
    message: str | None = None
    verified: bool = False
    """Its outputs were checked, and were right."""
    workload: str | None = None
    """A fingerprint of its inputs."""
    check: str = ""
    """A fingerprint of the tolerances and the check that it is held to."""

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def cost(self) -> BuildCost | None:
        return None

    @property
    def profile(self) -> CallProfile | None:
        return None

    @property
    def notes(self) -> list[str]:
        return []
