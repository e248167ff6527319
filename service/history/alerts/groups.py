"""Alerts or failures by commit, a page of commits at a time."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import case, func, select
from sqlalchemy.orm import Session

from kernwatch.service.history.alerts.views import Filter, IncidentView, alert_views, failure_views
from kernwatch.service.history.tables import Alert, Failure
from kernwatch.service.web.paging import Page


class Group(NamedTuple):
    """Those of one commit and branch that a filter lets through."""

    shown: Sequence[IncidentView]
    total: int
    standing: int
    """How many have not ended, and so can be triaged."""
    triaged: int
    last_id: int


def list_groups(
    session: Session,
    project_id: int,
    table: type[Alert] | type[Failure],
    wanted: Filter,
    *,
    worst_first: bool,
    groups: slice,
    rows: slice,
) -> Page[Group]:
    """The `groups`, each with its `rows`. `next` is where the following groups start."""
    severity: Any = Alert.slowdown if table is Alert else table.id
    chosen: Any = wanted.select(session, table, project_id)
    standing, triaged = ~table.ended, ~table.ended & (table.triage != "open")
    key = table.position, table.branch_id
    counts = func.count(), func.count(case((standing, 1))), func.count(case((triaged, 1))), func.max(table.id)
    order = [func.max(severity).desc()] if worst_first and table is Alert else []
    summary = (
        chosen.with_only_columns(*key, *counts).group_by(*key).order_by(*order, table.position.desc(), table.branch_id)
    )
    found = session.execute(summary.slice(groups.start, groups.stop + 1)).all()
    listed = found[: groups.stop - groups.start]

    rank = func.row_number().over(partition_by=key, order_by=(severity.desc(), table.id.desc())).label("rank")
    ranked = chosen.with_only_columns(table.id, rank).where(table.position.in_([row[0] for row in listed])).subquery()
    within = select(table).join(ranked, ranked.c.id == table.id).where(ranked.c.rank.between(rows.start + 1, rows.stop))
    incidents: Sequence[Any] = session.scalars(within.order_by(ranked.c.rank)).all()
    shown = defaultdict(list)
    for row, view in zip(
        incidents, (alert_views if table is Alert else failure_views)(session, incidents), strict=True
    ):
        shown[row.position, row.branch_id].append(view)
    items = [Group(shown[row[0], row[1]], *row[2:]) for row in listed if shown[row[0], row[1]]]
    return Page.model_construct(items=items, next=str(groups.stop) if len(found) > len(listed) else None)
