"""The REST routes of alerts, failures and their webhook."""

from typing import Annotated

from fastapi import APIRouter, Depends

from kernwatch.reports.models import Name
from kernwatch.service.api.dependencies import AdminDep, AdminProject, ReadProject, ServiceDep, SubmitProject
from kernwatch.service.errors import NotFoundError
from kernwatch.service.history.alerts import triage, views
from kernwatch.service.history.alerts.triage import Triage
from kernwatch.service.history.alerts.views import AlertView
from kernwatch.service.history.alerts.webhook import NewWebhook, WebhookView, read_webhook, set_webhook
from kernwatch.service.history.bodies import Affected
from kernwatch.service.history.tables import Alert, Failure
from kernwatch.service.web.paging import Page, PagingDep, RowId

router = APIRouter(prefix="/projects/{name}", tags=["history"])


@router.get("/alerts")
def list_alerts(
    project: ReadProject, service: ServiceDep, paging: PagingDep, wanted: Annotated[views.AlertFilter, Depends()]
) -> Page[AlertView]:
    with service.database.read() as session:
        return views.list_alerts(session, project.id, paging, wanted)


@router.patch("/alerts")
def triage_alerts(group: Name, decision: Triage, project: SubmitProject, service: ServiceDep) -> Affected:
    """Triages every alert of a group."""
    return Affected(count=triage.triage_group(service, project.id, Alert, group, decision))


@router.get("/alerts/{id}")
def get_alert(id: RowId, project: ReadProject, service: ServiceDep) -> AlertView:
    with service.database.read() as session:
        return views.get_alert(session, project.id, id)


@router.patch("/alerts/{id}")
def triage_alert(id: RowId, decision: Triage, project: SubmitProject, service: ServiceDep) -> AlertView:
    return triage.triage_alert(service, project.id, id, decision)


@router.get("/failures")
def list_failures(
    project: ReadProject, service: ServiceDep, paging: PagingDep, wanted: Annotated[views.Filter, Depends()]
) -> Page[views.FailureView]:
    """One for each series and run of commits at which its kernel failed, newest first."""
    with service.database.read() as session:
        return views.list_failures(session, project.id, paging, wanted)


@router.patch("/failures")
def triage_failures(group: Name, decision: Triage, project: SubmitProject, service: ServiceDep) -> Affected:
    """Triages every failure of a group."""
    return Affected(count=triage.triage_group(service, project.id, Failure, group, decision))


@router.patch("/failures/{id}")
def triage_failure(id: RowId, decision: Triage, project: SubmitProject, service: ServiceDep) -> views.FailureView:
    return triage.triage_failure(service, project.id, id, decision)


@router.get("/alert-webhook")
def get_alert_webhook(project: AdminProject, service: ServiceDep) -> WebhookView:
    if (webhook := read_webhook(service, project.id)) is None:
        raise NotFoundError("The project has no alert webhook.")
    return webhook


@router.put("/alert-webhook")
def set_alert_webhook(webhook: NewWebhook, project: ReadProject, _admin: AdminDep, service: ServiceDep) -> WebhookView:
    """Takes an admin of the whole service, since the service will call this address from inside its network."""
    set_webhook(service, project, webhook)
    return get_alert_webhook(project, service)


@router.delete("/alert-webhook", status_code=204)
def delete_alert_webhook(project: AdminProject, service: ServiceDep) -> None:
    set_webhook(service, project, None)
