"""Finds the best variant of each case of one benchmark on one device."""

from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from kernwatch.reports.models import MAX_IMPROVEMENTS, Gap, Overall, Tuned, label
from kernwatch.workers.checkouts import git
from kernwatch.workers.pipeline.planning import BenchmarkError
from kernwatch.workers.pipeline.tuning.journal import Journal
from kernwatch.workers.pipeline.tuning.race import Outcome, best_overall, race
from kernwatch.workers.pipeline.tuning.screening import Screening
from kernwatch.workers.pipeline.tuning.trials import CannotGoOn, Trials, verdict
from kernwatch.workers.pipeline.work import Finding, Progress, Way, Work
from kernwatch.workers.settings import HostSettings
from kernwatch.workers.task import Tuning

_CARRIED_OVER = 4  # leaders of each earlier case, which the next one tries first
_MOST_CARRIED_OVER = 12


@dataclass
class _Case:
    trials: Trials
    screening: Screening
    journal: Journal
    outcome: Outcome | None = None


def tune(work: Work, way: Way, tuning: Tuning) -> Generator[Finding | Gap | Progress, None, None]:
    if work.head is None or work.across_commits or work.head.plan().suite:
        yield work.gap("there is nothing to search: that takes one commit's bench.py with axes", error=False)
        return
    work = replace(work, method=replace(work.method, share=work.method.share / len(work.cases)))
    cases: list[_Case] = []
    try:
        for index in range(len(work.cases)):
            yield work.starting(index)
            cases.append(_begin(work, way, tuning, index, cases))
            yield from _search(cases[-1], work.starting(index))
        overall = _overall(cases)
    except (CannotGoOn, BenchmarkError, KeyboardInterrupt) as error:
        yield from _findings(cases, {})
        if isinstance(error, KeyboardInterrupt):
            raise
        yield error.gap if isinstance(error, CannotGoOn) else work.gap(str(error), error=True)
        return
    yield from _findings(cases, overall)
    for case in cases:
        case.journal.discard()


def _begin(work: Work, way: Way, tuning: Tuning, index: int, earlier: list[_Case]) -> _Case:
    trials = Trials(way, work, work.cases[index][0])
    assert work.head is not None
    code = work.head.checkout.commit or _working_tree(work.head.checkout.root, work.head.folder)
    device = work.device.model_copy(update={"ceilings": None})
    identity = repr(
        (code, work.benchmark, trials.case.values, trials.space.axes, device, work.method.cache, tuning.seed)
    )
    journal = Journal(HostSettings().cache_dir / "searches", identity)
    given = [place for variant in tuning.start if (place := trials.space.place(variant)) is not None]
    carried = [place for case in earlier[::-1] for place in case.screening.search.leaders(_CARRIED_OVER)]
    first = given + [place for place in dict.fromkeys(carried) if trials.space.legal[place]][:_MOST_CARRIED_OVER]
    return _Case(trials, Screening(trials, tuning, journal, first), journal)


def _working_tree(root: Path, folder: str) -> list[tuple[Path, int, int]]:
    """Changes with any edit that may have mended a failure or changed a time, and not with a command's own output."""
    paths = set(_files(root / folder))
    with suppress(git.GitError):
        paths.update(root / name for name in git.files(root, None))
    sources = (path for path in paths if path.suffix not in (".json", ".jsonl", ".log", ".html", ".pyc"))
    return [(path, path.stat().st_size, path.stat().st_mtime_ns) for path in sorted(sources) if path.is_file()]


def _files(folder: Path) -> Iterator[Path]:
    """Less those in hidden folders."""
    for path in folder.iterdir():
        if path.is_file():
            yield path
        elif path.is_dir() and not (path.is_symlink() or path.name.startswith(".")):
            yield from _files(path)


def _search(case: _Case, start: Progress) -> Iterator[Gap | Progress]:
    trials, screening = case.trials, case.screening
    for state in screening.run():
        yield replace(start, text=f"{start.text}: {state}")
    if screening.baseline is None:
        yield trials.work.gap(f"{label(trials.case.values)}: no variant is both legal and wanted", error=False)
        return
    yield replace(start, text=f"{start.text}: racing the leaders")
    case.outcome = race(trials, screening.search, screening.baseline)
    if case.outcome is None:
        count, values = len(screening.search.times), label(trials.case.values)
        blamed = any(one.status != "unsupported" for one in trials.failures.values())
        yield trials.work.gap(f"{values}: none of the {count} variants that were tried works", error=blamed)


def _overall(cases: list[_Case]) -> dict[str, Overall]:
    """By the case's label."""
    raced = [(case.trials, case.outcome) for case in cases if case.outcome]
    findings = best_overall(raced) if len(raced) > 1 else None
    overall = {}
    for finding, case in zip(findings or (), (case for case in cases if case.outcome), strict=False):
        trials, outcome = case.trials, case.outcome
        assert outcome is not None
        place = trials.space.place(finding.variant)
        if outcome.place == case.screening.baseline and place is not None and verdict(finding) == "faster":
            # The race had left the baseline variant standing only because noise hid this gain.
            outcome = case.outcome = Outcome(place, finding, [], outcome.winner)
        estimate = finding.timing.estimate if finding.timing and finding is not outcome.winner else None
        change, interval = (estimate.change, estimate.interval) if estimate else (0, (0, 0))
        overall[label(trials.case.values)] = Overall(variant=finding.variant, change=change, interval=interval)
    return overall


def _findings(cases: list[_Case], overall: dict[str, Overall]) -> Iterator[Finding]:
    for case in cases:
        trials, screening, outcome = case.trials, case.screening, case.outcome
        if outcome and outcome.place in trials.failures:  # while it was compared with the best over all cases
            outcome = race(trials, screening.search, screening.baseline or 0)
            overall.pop(label(trials.case.values), None)
        if outcome:
            outcome.winner.tuned = Tuned(
                ties=[trials.space.variant(place) for place in outcome.ties if place not in trials.failures],
                legal=int(trials.space.legal.sum()),
                evaluations=len(screening.search.times),
                improvements=screening.improvements()[-MAX_IMPROVEMENTS:],
                axis_costs=screening.axis_costs(outcome.place),
                overall=overall.get(label(trials.case.values)),
            )
            yield from filter(None, (outcome.baseline, outcome.winner))
        yield from trials.failed()
