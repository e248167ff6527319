"""What a window of a series shows, and which stored alerts that confirms or withdraws."""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from kernwatch.reports.steps import FEWEST_POINTS
from kernwatch.service.history.alerts.detection import Finding, distance, paired_findings, unpaired_findings
from kernwatch.service.history.series.heads import Head, head_of
from kernwatch.service.history.series.windows import POSITION, Reading, Window, marks_of
from kernwatch.service.history.tables import Alert

# How many measurements are read on each side of those that changed.
MARGIN = 160
# As `MARGIN`, for a new commit of a series that is measured in pairs: see `needs_more`.
TIP_MARGIN = 40
# This many points at a truncated end of the window have too little context to raise an alert.
EDGE = 40
# New points can withdraw an unpaired alert within this many points. An older alert stands.
REACH = 40
# An unpaired step's position shifts as points arrive, so an alert within this many points is the same one.
WOBBLE = 6


@dataclass(frozen=True)
class Assessment:
    window: Window
    findings: list[Finding]
    positions: list[int]
    revisable: range
    """The positions in which an unpaired alert without a finding is withdrawn."""
    complete: range
    """As `revisable`, for paired alerts, unless the comparison behind one reaches out of it."""
    head: Head | None
    """Set where the window reaches the branch's end and has a value."""


def _unpaired_runs(window: Window, readings: Sequence[Reading], positions: Sequence[int]) -> Iterator[slice]:
    """The longest runs of points with no link over them and no mark between them."""
    spans = [0] * (len(readings) + 2)
    for link in window.links:
        spans[bisect_left(positions, link.base + 1)] += 1
        spans[bisect_left(positions, link.head + 1)] -= 1
    cuts = {at for at, depth in enumerate(accumulate(spans)) if depth}
    cuts.update(bisect_left(positions, position) for position in marks_of(window))
    return (slice(*ends) for ends in pairwise(sorted({0, *cuts, len(readings)})) if ends[1] - ends[0] > 1)


def needs_more(window: Window, changed: range) -> bool:
    """Whether `TIP_MARGIN` gave too little context. Step detection needs more, as do new results in mid-history."""
    if not window.cut_before:
        return window.cut_after
    first, last = window.readings[0], window.readings[-1]
    if last.position >= changed.stop or any(
        link.base < first.position <= changed.start < link.head for link in window.links
    ):
        return True
    # Step detection runs only on points that no link leads to. Such a run at the window's start may go back further.
    unlinked = set(map(POSITION, window.readings)) - {link.head for link in window.links}
    return len(unlinked) >= FEWEST_POINTS - 1 or not unlinked.isdisjoint(map(POSITION, window.readings[:2]))


def assess(window: Window, changed: range, *, settled: Collection[int], higher_is_better: bool) -> Assessment:
    """`changed` holds the positions that have new results."""
    readings = [reading for reading in window.readings if reading.value is not None]
    positions = [reading.position for reading in readings]
    values = [reading.value for reading in readings if reading.value is not None]

    def position_at(index: int) -> int:
        return 0 if index <= 0 else positions[index] if index < len(positions) else 2**63

    first = window.readings[0].position if window.cut_before else 0
    complete = range(first, window.readings[-1].position + 1 if window.cut_after else 2**63)
    trusted = range(position_at(EDGE * window.cut_before), position_at(len(positions) - EDGE * window.cut_after))
    since, until = (bisect_left(positions, position) for position in (changed.start, changed.stop))

    findings = paired_findings((link for link in window.links if link.base >= first), settled)
    for run in _unpaired_runs(window, readings, positions):
        findings += [found for found in unpaired_findings(positions[run], values[run]) if found.head in trusted]
    return Assessment(
        window,
        findings,
        positions,
        revisable=range(max(position_at(since - REACH), first + 1), position_at(until + REACH)),
        complete=complete,
        head=head_of(window, values, findings, higher_is_better) if values and not window.cut_after else None,
    )


def match(assessment: Assessment, alerts: Sequence[Alert]) -> tuple[list[tuple[Finding, Alert | None]], list[Alert]]:
    """Each finding with the alert that already stands for it, and the alerts that the evidence no longer supports."""
    candidates = []
    for at, finding in enumerate(assessment.findings):
        for alert in alerts:
            if alert.shift * finding.shift <= 0:
                continue
            apart = distance(alert.position, finding.head, assessment.positions)
            overlap = alert.base_position < finding.head and finding.base < alert.position
            near = "unpaired" in (alert.kind, finding.kind) and alert.position in assessment.complete
            if overlap or (near and apart <= WOBBLE):
                # After a join, two alerts may stand for one step.
                untouched = alert.triage == "open" and alert.note is None
                moved = alert.position != finding.head, apart, alert.base_position != finding.base, untouched
                candidates.append((moved, alert.id, at, alert))
    chosen: dict[int, Alert] = {}
    taken: set[int] = set()
    for _, alert_id, at, alert in sorted(candidates):
        if at not in chosen and alert_id not in taken:
            chosen[at] = alert
            taken.add(alert_id)

    def refuted(alert: Alert) -> bool:
        if alert.kind == "unpaired":
            return alert.position in assessment.revisable
        # A long comparison can place an alert far inside itself, and only a window that holds it whole can judge that.
        base = next((link.base for link in assessment.window.links if link.job_id == alert.job_id), None)
        whole = not assessment.window.cut_after if base is None else base in assessment.complete
        return whole and alert.base_position in assessment.complete and alert.position in assessment.complete

    pairs = [(finding, chosen.get(at)) for at, finding in enumerate(assessment.findings)]
    return pairs, [alert for alert in alerts if alert.id not in taken and refuted(alert)]
