"""A report's summary: its one-line verdict, its exit code, and the order in which to show its results."""

from collections import Counter
from collections.abc import Iterable

from kernwatch.reports.models import Report, Result

NO_ANCESTOR = "Base is no ancestor of head: it has commits that head lacks, and their effect shows as head's."

_ORDER = ("slower", "faster", "workload_changed", "inconclusive", "added", "removed", "same", None)


def by_importance(results: Iterable[Result]) -> list[Result]:
    """New failures, old failures, then each verdict from `slower` to `same`, largest change first."""

    def rank(result: Result) -> tuple[bool, bool, int, float]:
        return not result.newly_failing, not result.failed, _ORDER.index(result.verdict), -abs(result.change or 0)

    return sorted(results, key=rank)


def exit_code(report: Report, strict: bool = False) -> int:
    """1 for a failure or a regression, 2 when nothing could be measured or the host got in the way, otherwise 0.

    Without a base commit, a variant that is slower than the baseline variant is a finding and not a fault.
    """
    results = report.results
    if report.base is None:
        failing = any(result.failed for result in results) and not report.winners  # a search expects some to fail
    else:
        failing = any(result.newly_failing or result.verdict == "slower" for result in results)
    if failing:
        return 1
    if report.partial or any(gap.host for gap in report.gaps) or not any(result.status == "ok" for result in results):
        return 2
    if any(gap.error for gap in report.gaps):
        return 1
    uncompared = bool(report.base) and any(result.status == "ok" and result.verdict is None for result in results)
    unmeasured = any(gap.benchmark for gap in report.gaps)
    return int(strict and (uncompared or unmeasured or any(result.undecided for result in results)))


def is_fixed(report: Report, result: Result) -> bool:
    """Needs a base commit: a variant that works where the baseline variant fails has not fixed anything."""
    return report.base is not None and result.recovered


def summary_word(report: Report, result: Result) -> str:
    """One word for a result: its status unless that is `ok`, else its verdict, else why it has none."""
    if result.status and result.status != "ok":
        return result.status.replace("_", " ")
    if result.verdict:
        return result.verdict.replace("_", " ")
    if report.base is None and result.base_status is None:
        return "baseline"
    return "fixed" if is_fixed(report, result) else "not compared"


def headline(report: Report) -> str:
    """Such as `1 wrong, 2 slower, 14 same`."""
    counts = Counter(summary_word(report, result) for result in by_importance(report.results))
    parts = [f"{count} {word}" for word, count in counts.items()]
    if errors := sum(gap.error for gap in report.gaps):
        parts.insert(0, f"{errors} broken benchmark{'s' * (errors > 1)}")
    if troubles := sum(gap.host for gap in report.gaps):
        parts.insert(0, f"{troubles} host error{'s' * (troubles > 1)}")
    return "interrupted, so partial: " * report.partial + (", ".join(parts) or "nothing was measured")
