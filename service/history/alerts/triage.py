"""What people decide about alerts and failures."""

from typing import Literal

from kernwatch.reports.models import Message
from kernwatch.service.context import Service
from kernwatch.service.errors import NotFoundError
from kernwatch.service.history.alerts.views import (
    AlertView,
    FailureView,
    Filter,
    Row,
    alert_views,
    failure_views,
    find_alert,
)
from kernwatch.service.history.commits import lock_history
from kernwatch.service.history.tables import Failure, Incident
from kernwatch.service.web.bodies import StrictBody


class Triage(StrictBody):
    state: Literal["open", "acknowledged", "dismissed"]
    note: Message | None = None
    """Left out, the earlier note stays."""


def _apply(incident: Incident, triage: Triage) -> None:
    incident.triage = triage.state
    if "note" in triage.model_fields_set:
        incident.note = triage.note or None
    incident.set_state(ended=incident.ended, by=incident.closed_position)


def triage_alert(service: Service, project_id: int, alert_id: int, triage: Triage) -> AlertView:
    with service.database.write() as session:
        lock_history(session, project_id)
        alert = find_alert(session, project_id, alert_id)
        _apply(alert, triage)
        return alert_views(session, [alert])[0]


def triage_failure(service: Service, project_id: int, failure_id: int, triage: Triage) -> FailureView:
    with service.database.write() as session:
        lock_history(session, project_id)
        failure = session.get(Failure, failure_id)
        if failure is None or failure.project_id != project_id:
            raise NotFoundError(f"The project has no failure {failure_id}.")
        _apply(failure, triage)
        return failure_views(session, [failure])[0]


def triage_group(service: Service, project_id: int, table: type[Row], group: str, triage: Triage) -> int:
    """Gives how many it has."""
    with service.database.write() as session:
        lock_history(session, project_id)
        rows = session.scalars(Filter(group=group).select(session, table, project_id)).all() if group else []
        for row in rows:
            _apply(row, triage)
    if not rows:
        raise NotFoundError(f"The project has no {table.__tablename__} in the group {group[:100]!r}.")
    return len(rows)
