"""What people decide about alerts and failures."""

from collections.abc import Sequence
from typing import Literal

from sqlalchemy.orm import Session

from kernwatch.reports.models import Message, clip
from kernwatch.service.context import Service
from kernwatch.service.errors import ConflictError, NotFoundError
from kernwatch.service.history.alerts.views import (
    AlertView,
    FailureView,
    Filter,
    Row,
    alert_views,
    failure_views,
    find_alert,
    find_failure,
)
from kernwatch.service.history.commits import lock_history
from kernwatch.service.history.tables import Incident
from kernwatch.service.web.bodies import StrictBody

TriageState = Literal["open", "acknowledged", "dismissed"]


class Decision(StrictBody):
    state: TriageState | None = None
    note: Message | None = None
    """Left out, the earlier note stays."""


class Triage(Decision):
    state: TriageState


def _apply(incident: Incident, decision: Decision) -> None:
    incident.triage = decision.state or incident.triage
    if "note" in decision.model_fields_set:
        incident.note = decision.note or None
    incident.set_state(ended=incident.ended, by=incident.closed_position)


def triage_alert(service: Service, project_id: int, alert_id: int, decision: Decision) -> AlertView:
    with service.database.write() as session:
        lock_history(session, project_id)
        alert = find_alert(session, project_id, alert_id)
        _apply(alert, decision)
        return alert_views(session, [alert])[0]


def triage_failure(service: Service, project_id: int, failure_id: int, decision: Decision) -> FailureView:
    with service.database.write() as session:
        lock_history(session, project_id)
        failure = find_failure(session, project_id, failure_id)
        _apply(failure, decision)
        return failure_views(session, [failure])[0]


def _members(session: Session, project_id: int, table: type[Row], wanted: Filter) -> Sequence[Row]:
    lock_history(session, project_id)
    return session.scalars(wanted.select(session, table, project_id)).all() if wanted.group else []


def triage_group(service: Service, project_id: int, table: type[Row], group: str, triage: Triage) -> int:
    """Gives how many it has."""
    with service.database.write() as session:
        rows = _members(session, project_id, table, Filter(group=group))
        for row in rows:
            _apply(row, triage)
    if not rows:
        raise NotFoundError(f"The project has no {table.__tablename__} in the group {group[:100]!r}.")
    return len(rows)


def triage_listed(
    service: Service, project_id: int, table: type[Row], wanted: Filter, last_id: int, decision: Decision
) -> None:
    """Only those of a group that a list showed, and that have not ended. A note is added to any that they have."""
    with service.database.write() as session:
        rows = [row for row in _members(session, project_id, table, wanted) if row.id <= last_id and not row.ended]
        for row in rows:
            _apply(row, Decision(state=decision.state))
            if decision.note and not f" · {row.note}".endswith(f" · {decision.note}"):
                row.note = clip(" · ".join(filter(None, [row.note, decision.note])))
    if not rows:
        raise ConflictError(f"Nothing was changed: those {table.__tablename__} have been triaged or closed meanwhile.")
