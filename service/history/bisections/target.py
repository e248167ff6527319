"""What a bisection's jobs measure."""

import glob
from collections.abc import Mapping
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from kernwatch.reports.backends import Backend
from kernwatch.reports.models import MAX_NAME, Device, Value
from kernwatch.service.history.series.identity import Renames, renames_of
from kernwatch.service.history.tables import Series
from kernwatch.service.jobs.requests import JobRequest, Scope
from kernwatch.workers.task import Options

MAX_DEVICES = 32


class Target(NamedTuple):
    series: Series
    renames: Renames
    measured_on: list[tuple[Backend, str]]
    """Wherever its benchmark has a series."""

    def request(self, scope: Scope, base: str, head: str, *, whole: bool) -> JobRequest:
        """Of the series alone, or of its whole benchmark wherever that has been measured and `scope` allows."""
        series = self.series
        assert series.backend is not None
        benchmarks = _every_name(series.benchmark, self.renames.benchmarks)
        options = scope.options.model_dump() | {"benchmarks": [glob.escape(name) for name in benchmarks]}
        places = [(series.backend, series.device)]
        if whole:
            places += [
                (backend, name)
                for backend, name in self.measured_on
                if scope.wants(Device(backend=backend, name=name, hardware=""))
            ]
        else:
            options |= {"cases": _selectors(series.case), "variants": _selectors(series.variant)}
        devices = dict.fromkeys(each for _, name in places for each in _every_name(name, self.renames.devices))
        scope.backends, scope.devices = sorted({backend for backend, _ in places}), list(devices)[:MAX_DEVICES]
        scope.options = Options(**options)
        return scope.job_request(head, base)


def target_of(session: Session, series: Series) -> Target:
    siblings = Series.project_id == series.project_id, Series.benchmark == series.benchmark
    places = session.execute(select(Series.backend, Series.device).where(*siblings).distinct().order_by(Series.device))
    measured_on = [(backend, name) for backend, name in places if backend]
    return Target(series, renames_of(session, series.project_id), measured_on)


def _every_name(name: str, renames: Mapping[str, str]) -> list[str]:
    return [name, *(old for old, new in renames.items() if new == name)]


def _selectors(values: Mapping[str, Value]) -> list[str]:
    """A filter for these values. One that a filter cannot spell is left out, which only measures more."""
    text = ""
    for name, value in values.items():
        term = f"{name}={glob.escape(str(value))}"
        if "," not in term and term.count("=") == 1 and term == term.strip() and len(text + term) < MAX_NAME:
            text = f"{text},{term}" if text else term
    return [text] if text else []
