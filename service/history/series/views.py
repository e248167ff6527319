"""Series and their points, as the API and the pages show them."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import ColumnElement, Select, Text, cast, or_, select
from sqlalchemy.orm import Session

from kernwatch.reports.search import search_words, word_pattern
from kernwatch.service.errors import NotFoundError
from kernwatch.service.history.series.identity import IDENTITY_COLUMNS, Identity
from kernwatch.service.history.series.index import Z95, fit
from kernwatch.service.history.series.windows import marks_of, read_window
from kernwatch.service.history.tables import (
    LAST_POSITION,
    Branch,
    CommitRow,
    Direction,
    PointStatus,
    Series,
    SeriesHead,
)
from kernwatch.service.web.paging import Page, Paging

MAX_POINTS = 20_000


class SeriesView(Identity):
    id: int
    latest: float
    """The last value measured on the branch."""
    commit: str
    """The last commit measured, to which `status` belongs."""
    status: PointStatus
    paired: bool
    """Whether its recent commits were measured against each other."""
    recent_change: float | None
    """Over the last 20 measured commits: by the index where it is paired, else by medians."""
    recent_verdict: Direction | None
    """Null unless steps among those commits back the change."""
    noise: float | None
    """The standard deviation of the relative difference between two neighbouring values."""


@dataclass(slots=True)
class Point:
    """A series at one commit."""

    commit: str
    subject: str
    committed_at: datetime
    status: PointStatus
    value: float | None
    low: float | None
    high: float | None
    job_id: int | None
    marks: tuple[str, ...]
    """What changed since the point before, other than the code."""
    index: float | None = None
    """Relative to the first point of the page, which is 1. Null where nothing was measured in pairs."""
    index_low: float | None = None
    index_high: float | None = None


def _views(branch: Branch) -> Select[*tuple[Any, ...]]:
    at_head = (CommitRow.project_id == Series.project_id) & (CommitRow.position == SeriesHead.position)
    return (
        select(
            Series.id,
            *IDENTITY_COLUMNS,
            *(SeriesHead.latest, SeriesHead.status, SeriesHead.paired, SeriesHead.noise),
            *(SeriesHead.recent_change, SeriesHead.recent_verdict),
            select(CommitRow.sha).where(at_head).scalar_subquery().label("commit"),
        )
        .join_from(SeriesHead, Series)
        .where(SeriesHead.branch_id == branch.id)
    )


def matching(search: str) -> list[ColumnElement[bool]]:
    """Conditions on `Series`: each word must be somewhere in its name, and `n=64` must be there whole."""
    texts = Series.benchmark, Series.device, Series.backend, Series.metric
    values = cast(Series.case, Text), cast(Series.variant, Text)
    conditions = []
    for word in search_words(search):
        if "=" in word:
            matches = [text.regexp_match(f"(?i){word_pattern(word)}") for text in texts]
            in_json = word_pattern(word, equals='": "?')
            matches += [text.regexp_match(f"(?i){in_json}") for text in values]
        else:
            matches = [text.icontains(word, autoescape=True) for text in (*texts, *values)]
        conditions.append(or_(*matches))
    return conditions


def list_series(
    session: Session, branch: Branch, paging: Paging, *, benchmark: str | None = None, search: str = ""
) -> Page[SeriesView]:
    """Those with a value on the branch."""
    statement = _views(branch)
    if benchmark is not None:
        statement = statement.where(Series.project_id == branch.project_id, Series.benchmark == benchmark)
    statement = statement.where(*matching(search))
    rows = session.execute(paging.narrow(statement, SeriesHead.series_id)).mappings()
    return paging.page([SeriesView.model_validate(dict(row)) for row in rows], lambda view: view.id)


def get_series(session: Session, branch: Branch, series_id: int) -> SeriesView:
    row = session.execute(_views(branch).where(SeriesHead.series_id == series_id)).mappings().first()
    if row is None:
        raise NotFoundError(f"The project has no series {series_id} with a value on {branch.name}.")
    return SeriesView.model_validate(dict(row))


def read_points(
    session: Session, branch: Branch, series_id: int, *, limit: int, before: int | None = None
) -> Page[Point]:
    """The commits of the last `limit` measurements, oldest first. `next` is the `before` of the older ones."""
    end = LAST_POSITION if before is None else before
    window = read_window(session, series_id, branch.id, end, end, margin=limit, last=end - 1)
    if not window.readings:
        return Page(items=[])
    positions = [reading.position for reading in window.readings]
    in_range = CommitRow.project_id == branch.project_id, CommitRow.position.between(positions[0], positions[-1])
    described = select(CommitRow.position, CommitRow.sha, CommitRow.subject, CommitRow.timestamp).where(*in_range)
    if len(positions) <= 500:
        described = described.where(CommitRow.position.in_(positions))
    rows = session.connection().execute(described).all()
    commits = {at: (sha, subject, datetime.fromtimestamp(seconds, UTC)) for at, sha, subject, seconds in rows}

    marks = marks_of(window)
    points = {
        at: Point(*commits[at], each.status, each.value, each.low, each.high, each.job_id, tuple(marks.get(at, ())))
        for at, each in zip(positions, window.readings, strict=True)
    }
    if window.links:
        # A commit that failed has no level, though a later run may have linked it.
        ends = {link.head for link in window.links} | {link.base for link in window.links}
        levelled = [at for at, point in points.items() if point.status == "ok" or at in ends]
        for at, (level, variance) in zip(levelled, fit(levelled, window.links), strict=True):
            point, index, margin = points[at], math.exp(level), math.exp(Z95 * math.sqrt(variance))
            point.index, point.index_low, point.index_high = index, index / margin, index * margin
    return Page.model_construct(items=list(points.values()), next=str(positions[0]) if window.cut_before else None)
