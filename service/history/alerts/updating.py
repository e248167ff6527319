"""Bringing alerts, failures and series heads up to date with the measurements.

Series are read and assessed outside any write, a few at a time, and each result is kept only if its series has not
changed meanwhile.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TypeVar

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from kernwatch.service.context import Service
from kernwatch.service.history.alerts.detection import Finding, undone
from kernwatch.service.history.alerts.failures import reconcile_failures
from kernwatch.service.history.alerts.matching import MARGIN, TIP_MARGIN, Assessment, assess, match, needs_more
from kernwatch.service.history.alerts.webhook import announce_soon
from kernwatch.service.history.commits import batches, branches_of, count_commits, lock_history, on_branch
from kernwatch.service.history.series.batched import read_windows
from kernwatch.service.history.series.heads import Head
from kernwatch.service.history.tables import Alert, Branch, BranchCommit, Failure, Incident, Series, SeriesHead
from kernwatch.service.store.database import insert

SERIES_PER_WRITE = 50
MAX_TRIES = 3

Row = TypeVar("Row", bound=Incident)


def update_alerts(service: Service, project_id: int, series_ids: Iterable[int]) -> None:
    """Those of the series that are stale. One that keeps changing is left to whoever is changing it."""
    pending = sorted(series_ids)
    if not pending:
        return
    for _ in range(MAX_TRIES):
        pending = [id for batch in batches(pending, SERIES_PER_WRITE) for id in _update(service, project_id, batch)]
    announce_soon(service, project_id)


def _update(service: Service, project_id: int, series_ids: list[int]) -> set[int]:
    """Gives those that changed under it."""
    with service.database.read() as session:
        branches = branches_of(session, project_id)
        stale = session.scalars(select(Series).where(Series.id.in_(series_ids), Series.stale_at.is_not(None))).all()
        dismissed = select(Alert.series_id, Alert.position).where(Alert.series_id.in_(series_ids))
        settled: dict[int, set[int]] = defaultdict(set)
        for series_id, position in session.execute(dismissed.where(Alert.triage == "dismissed", Alert.kind == "creep")):
            settled[series_id].add(position)
        assessments = {branch.id: _assess(session, stale, branch, settled) for branch in branches}
    if not stale:
        return set()
    with service.database.write() as session:
        lock_history(session, project_id)
        versions = set(session.execute(select(Series.id, Series.version).where(Series.id.in_(series_ids))).all())
        current = [series for series in stale if (series.id, series.version) in versions]
        still_followed = {branch.id for branch in branches_of(session, project_id)}
        for branch in branches:
            if branch.id in still_followed:
                found = [(series, assessments[branch.id][series.id]) for series in current]
                _store_heads(session, branch, found)
                _store_incidents(_Line(session, branch, branches[0]), found)
        done = update(Series).where(Series.id.in_([series.id for series in current]))
        session.execute(done.values(stale_since=None, stale_until=None, stale_at=None, version=Series.version + 1))
    return {series.id for series in stale} - {series.id for series in current}


def _assess(
    session: Session, stale: Sequence[Series], branch: Branch, settled: dict[int, set[int]]
) -> dict[int, Assessment]:
    alike: dict[tuple[int, int], list[Series]] = defaultdict(list)
    for series in stale:
        alike[series.stale_since or 0, series.stale_until or 0].append(series)
    assessments = {}
    for (since, until), group in alike.items():
        changed = range(since, until + 1)
        # Only a series that has a backend can have been measured in pairs.
        ids = [series.id for series in group if series.backend]
        brief = zip(ids, read_windows(session, ids, branch.id, since, until, margin=TIP_MARGIN), strict=True)
        windows = {id: window for id, window in brief if not needs_more(window, changed)}
        ids = [series.id for series in group if series.id not in windows]
        windows.update(zip(ids, read_windows(session, ids, branch.id, since, until, margin=MARGIN), strict=True))
        for series in group:
            assessments[series.id] = assess(
                windows[series.id], changed, settled=settled[series.id], higher_is_better=series.higher_is_better
            )
    return assessments


def _store_heads(session: Session, branch: Branch, found: Sequence[tuple[Series, Assessment]]) -> None:
    heads = [
        each.head._asdict() | {"branch_id": branch.id, "series_id": series.id} for series, each in found if each.head
    ]
    if heads:
        statement = insert(session, SeriesHead.__table__)
        changes = {name: statement.excluded[name] for name in Head._fields}
        session.execute(statement.on_conflict_do_update(index_elements=["branch_id", "series_id"], set_=changes), heads)
    if empty := [series.id for series, each in found if not each.positions and each.complete.start == 0]:
        session.execute(delete(SeriesHead).where(SeriesHead.branch_id == branch.id, SeriesHead.series_id.in_(empty)))


class _Line:
    """What one transaction asks about a branch's commits."""

    def __init__(self, session: Session, branch: Branch, default: Branch) -> None:
        self.session, self.branch, self._default = session, branch, default
        self.count_commits = cache(partial(count_commits, session, branch.id))  # Series tend to step together.

    def reports(self, position: int) -> bool:
        """What happened before a fork is the default branch's to report."""
        return self.branch.is_default or not self.session.get(BranchCommit, (self._default.id, position))

    def stored(self, table: type[Row], series_ids: list[int]) -> dict[int, list[Row]]:
        """By series. Closes and leaves out those whose commit a force-push has dropped."""
        found: dict[int, list[Row]] = defaultdict(list)
        rows = select(table, on_branch(self.branch.id, table.position)).where(table.branch_id == self.branch.id)
        for incident, present in self.session.execute(rows.where(table.series_id.in_(series_ids))):
            if present:
                found[incident.series_id].append(incident)
            else:
                incident.set_state(ended=True)
        return found

    def new(self, table: type[Row], series: Series) -> Row:
        return table(project_id=series.project_id, branch_id=self.branch.id, series_id=series.id, triage="open")


def _store_incidents(line: _Line, found: Sequence[tuple[Series, Assessment]]) -> None:
    series_ids = [series.id for series, _ in found]
    alerts, failures = line.stored(Alert, series_ids), line.stored(Failure, series_ids)
    with line.session.no_autoflush:
        for series, assessment in found:
            own = [finding for finding in assessment.findings if line.reports(finding.head)]
            _store_alerts(line, series, replace(assessment, findings=own), alerts[series.id])
            _store_failures(line, series, assessment, failures[series.id])


def _store_failures(line: _Line, series: Series, assessment: Assessment, stored: list[Failure]) -> None:
    for run, known in reconcile_failures(assessment.window, stored):
        if known is None and not line.reports(run.first.position):
            continue
        failure = known or line.new(Failure, series)
        failure.base_position, failure.position = run.before, run.first.position
        failure.status, failure.job_id = run.first.status, run.first.job_id
        failure.commits = 1 if run.before is None else line.count_commits(run.before, run.first.position)
        if known is None:
            failure.set_state(ended=run.after is not None, by=run.after)
            line.session.add(failure)


def _store_alerts(line: _Line, series: Series, assessment: Assessment, alerts: list[Alert]) -> None:
    pairs, refuted = match(assessment, alerts)
    for alert in refuted:
        alerts.remove(alert)
        if alert.triage == "open" and alert.note is None and alert.bisection_id is None:
            line.session.delete(alert)
        else:
            alert.set_state(ended=True)
    for finding, known in pairs:
        alert = known or line.new(Alert, series)
        if known is None:
            alerts.append(alert)
        if (alert.base_position, alert.position) != (finding.base, finding.head):
            commits = line.count_commits(finding.base, finding.head)
            if known and known.commits > 1 == commits:
                alert.announced = False  # Now there is a commit to name.
            alert.commits = commits
        alert.kind, alert.base_position, alert.position = finding.kind, finding.base, finding.head
        alert.shift, alert.variance, alert.threshold = finding.shift, finding.variance, finding.threshold
        alert.job_id, alert.before, alert.after = finding.job_id, finding.before, finding.after
        alert.ended = False

    # An alert that was ended by no step was refuted earlier, and says nothing about the level.
    standing = [alert for alert in alerts if not alert.ended or alert.closed_position is not None]
    standing.sort(key=lambda alert: (alert.position, -alert.base_position))
    ended = undone([_finding(alert) for alert in standing], series.higher_is_better)
    for at, alert in enumerate(standing):
        alert.slowdown = -alert.shift if series.higher_is_better else alert.shift
        alert.set_state(ended=at in ended, by=standing[ended[at]].position if at in ended else None)
        # Getting faster by degrees is news only when it takes a regression back.
        if alert.kind != "creep" or alert.slowdown > 0 or at in ended.values():
            line.session.add(alert)


def _finding(alert: Alert) -> Finding:
    return Finding(
        alert.kind,
        alert.base_position,
        alert.position,
        alert.shift,
        alert.variance,
        alert.threshold,
        before=alert.before,
        after=alert.after,
    )
