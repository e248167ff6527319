"""The fields that say what to measure and where, which a job, a followed branch and a link all have."""

from contextlib import suppress
from typing import Any

from pydantic import BaseModel, ValidationError

from kernwatch.dashboard.pages.forms import parts
from kernwatch.service.jobs.requests import Scope

_OF_A_SUITE = ("format", "pattern", "build", "check")


class ScopeForm(BaseModel):
    """As typed."""

    backends: list[str] = []
    devices: str = ""
    labels: str = ""
    benchmarks: str = ""
    cases: str = ""
    variants: str = ""
    threshold: str = ""
    full: bool = False
    suite: str = ""
    format: str = ""
    pattern: str = ""
    build: str = ""
    check: str = ""

    def scope(self, earlier: Scope | None = None) -> dict[str, Any]:
        """Options that have no field stay as they were."""
        options = {
            "benchmarks": self.benchmarks.replace(",", " ").split(),
            "cases": parts(self.cases, ";"),
            "variants": parts(self.variants, ";"),
            "threshold": self.threshold.strip().removesuffix("%") or None,
            "full": self.full,
            "suite": self._suite(earlier),
        }
        return {
            "backends": self.backends,
            "devices": parts(self.devices, ","),
            "labels": self.labels.replace(",", " ").split(),
            "options": (earlier.options.model_dump() if earlier else {}) | options,
        }

    def _suite(self, earlier: Scope | None) -> dict[str, Any] | None:
        given = {name: text for name in _OF_A_SUITE if (text := getattr(self, name).strip())}
        if not (given or self.suite.strip()):
            return None
        device = earlier and earlier.options.suite and earlier.options.suite.device
        return given | {"command": self.suite.strip(), "device": device}

    def same_options(self, other: Scope) -> bool:
        with suppress(ValidationError):
            return Scope.model_validate(self.scope()).options == other.options
        return False


def scope_fields(scope: Scope) -> dict[str, Any]:
    """A stored scope, as its form shows it."""
    options = scope.options
    return {
        "backends": scope.backends,
        "devices": ", ".join(scope.devices),
        "labels": ", ".join(scope.labels),
        "benchmarks": ", ".join(options.benchmarks),
        "cases": "; ".join(options.cases),
        "variants": "; ".join(options.variants),
        "threshold": options.threshold and f"{options.threshold:g}",
        "full": options.full or None,
        "suite": options.suite and options.suite.command,
        **{name: options.suite and getattr(options.suite, name) for name in _OF_A_SUITE},
    }
