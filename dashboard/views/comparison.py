"""A report's results: filtered, in sections, the ones that matter first."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass

from kernwatch.reports.models import Gap, Report, Result, label
from kernwatch.reports.outcome import by_importance
from kernwatch.reports.search import search_words, word_pattern

SECTIONS = {
    "failed": "Failing",
    "slower": "Slower",
    "faster": "Faster",
    "undecided": "Undecided",
    "other": "Not compared",
    "same": "Unchanged",
}


@dataclass(frozen=True)
class Filters:
    q: str = ""
    """Words that must all occur in a row's benchmark, case, variant or device. `n=64` must occur whole."""
    device: str = ""
    show: str = ""
    """One of `SECTIONS`."""

    def __bool__(self) -> bool:
        return bool(self.q or self.device or self.show)


@dataclass(frozen=True)
class Section:
    name: str
    title: str
    results: list[Result]


@dataclass(frozen=True)
class Arrangement:
    report: Report
    filters: Filters
    devices: list[str]
    results: list[Result]
    """Those that pass the filters, most important first."""
    sections: list[Section]
    scale: tuple[float, float]
    """The changes at the ends of the rows' shared scale."""


def device_label(result: Result) -> str:
    return " · ".join(filter(None, (result.backend, result.device)))


def values_label(result: Result) -> str:
    parts = (label(result.case), label(result.variant), "cold cache" if result.cache == "cold" else "")
    return " · ".join(filter(None, parts))


def search_text(result: Result) -> str:
    return f"{result.benchmark} {values_label(result)} {device_label(result)}".lower()


def result_id(result: Result) -> str:
    """Names a result in addresses, and stays the same while a job's other results arrive."""
    key = (result.benchmark, result.case, result.variant, result.backend, result.device, result.cache)
    return hashlib.blake2b(repr(key).encode(), digest_size=6).hexdigest()


def section_name(result: Result) -> str:
    if result.failed or result.newly_failing:
        return "failed"
    if result.verdict in ("slower", "faster", "same"):
        return result.verdict
    return "undecided" if result.undecided else "other"


def by_reason(gaps: Iterable[Gap]) -> list[tuple[str, list[str]]]:
    """Each reason once, with what it applies to."""
    subjects: dict[str, list[str]] = {}
    for gap in gaps:
        subject = " · ".join(filter(None, (gap.benchmark, gap.backend, gap.device)))
        subjects.setdefault(gap.reason, []).extend([subject] if subject else [])
    return list(subjects.items())


def explain(gaps: Iterable[Gap], message: str) -> bool:
    """Whether a gap says what a job's or a task's message says."""
    return any(gap.reason.startswith(message) or message.endswith(gap.reason) for gap in gaps)


def extent(results: Iterable[Result]) -> tuple[float, float]:
    """The changes that a scale must hold. An undecided row's interval may be huge, and ends in an arrow instead."""
    ends = [-0.02, 0.02]
    for result in results:
        if result.interval and result.verdict != "inconclusive":
            ends += result.interval
        elif result.change is not None:
            ends.append(result.change)
    return min(ends), max(ends)


def arrange(report: Report, filters: Filters) -> Arrangement:
    results = report.results
    if filters.device:
        results = [result for result in results if device_label(result) == filters.device]
    if patterns := [re.compile(word_pattern(word)) for word in search_words(filters.q.lower())]:
        texts = zip(results, map(search_text, results), strict=True)
        results = [result for result, text in texts if all(pattern.search(text) for pattern in patterns)]
    if filters.show:
        results = [result for result in results if section_name(result) == filters.show]
    results = by_importance(results)
    grouped: dict[str, list[Result]] = {name: [] for name in SECTIONS}
    for result in results:
        grouped[section_name(result)].append(result)
    sections = [Section(name, SECTIONS[name], rows) for name, rows in grouped.items() if rows]
    devices = sorted(map(device_label, {(result.backend, result.device): result for result in report.results}.values()))
    return Arrangement(report, filters, devices, results, sections, extent(results))
