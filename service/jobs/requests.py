"""What a job asks for."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, StringConstraints, field_validator, model_validator

from kernwatch.reports.backends import Backend
from kernwatch.reports.models import Device, Name
from kernwatch.service.store.tables import Purpose
from kernwatch.service.web.bodies import StrictBody
from kernwatch.workers.task import Options, names_device

Ref = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=255)]
Names = Annotated[list[Name], Field(max_length=32)]

# Someone is waiting for the first two.
DEFAULT_PRIORITY: dict[Purpose, int] = {"pull_request": 20, "manual": 10, "bisection": 0, "history": -10}


def _only_known_options(value: Any) -> Any:
    if isinstance(value, dict) and (unknown := value.keys() - Options.model_fields.keys()):
        raise ValueError(f"has no {min(unknown)[:50]!r}; it takes {', '.join(Options.model_fields)}")
    return value


KnownOptions = Annotated[Options, BeforeValidator(_only_known_options)]
"""As a person writes them: a misspelt one is refused."""


class Scope(StrictBody):
    """Where and how to measure: what a job, a followed branch and a link all say."""

    backends: Annotated[list[Backend], Field(max_length=8)] = Field(default_factory=list)
    """Empty means all that are online."""
    devices: Names = Field(default_factory=list)
    """Parts of device names, or glob patterns, in any case: `H100`. A device must match one."""
    labels: Names = Field(default_factory=list)
    """A worker must have them all."""
    options: KnownOptions = Field(default_factory=Options)

    @field_validator("backends", "devices", "labels", mode="before")
    @classmethod
    def _null_is_empty(cls, value: Any) -> Any:
        return [] if value is None else value

    @model_validator(mode="after")
    def _tunes_one_commit(self) -> Self:
        if self.options.tune and (not isinstance(self, JobRequest) or self.base):
            raise ValueError("Only a single job with no base can search for the best variant")
        return self

    def wants(self, device: Device) -> bool:
        if self.backends and device.backend not in self.backends:
            return False
        if self.options.suite and device.backend != "command":
            return False
        return not self.devices or any(names_device(pattern, device.name) for pattern in self.devices)

    def filters(self) -> dict[str, Sequence[str]]:
        """Those that are set, and so may leave something out."""
        options = self.options
        given: dict[str, Sequence[str]] = {"backends": self.backends, "devices": self.devices, "labels": self.labels}
        given |= {"benchmarks": options.benchmarks, "cases": options.cases, "variants": options.variants}
        given["suite"] = [options.suite.command] if options.suite else []  # which stands in for every bench.py
        return {name: values for name, values in given.items() if values}

    def job_request(self, head: str, base: str | None) -> "JobRequest":
        return JobRequest(head=head, base=base, **self.model_dump(include=set(Scope.model_fields)))


class JobRequest(Scope):
    head: Ref
    """A hash, branch or tag."""
    base: Ref | None = None
    """Without it, each variant is compared with the baseline variant."""
    priority: Annotated[int, Field(ge=-100, le=100)] | None = None
    """Higher goes first."""
    trusted: bool = True
    """Otherwise only a sandboxed worker takes it."""
    time_limit_s: Annotated[float, Field(gt=0, le=7 * 86_400)] | None = None
    """From the start of its first task."""
    idempotency_key: Annotated[Name, Field(min_length=1)] | None = None
    """Repeating a request with the same key gives the first job, and starts no other."""
