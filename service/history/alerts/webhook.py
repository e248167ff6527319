"""Sending new alerts and failures to the project's webhook: one request per group, at least once."""

import hmac
from urllib.parse import quote

import httpx
from pydantic import AnyHttpUrl, BaseModel, Field
from pydantic_core import to_json
from sqlalchemy import ColumnElement, delete, func, select, update
from sqlalchemy.orm import Session

from kernwatch.reports.models import Name
from kernwatch.service.calls.durable import defer, durable
from kernwatch.service.context import Service
from kernwatch.service.history.alerts.views import AlertView, FailureView, alert_views, failure_views
from kernwatch.service.history.tables import Alert, AlertWebhook, Failure, Incident
from kernwatch.service.store.keys import REMEDY, Keys
from kernwatch.service.store.tables import Project
from kernwatch.service.web.bodies import StrictBody

TIMEOUT_S = 10
MAX_GROUPS = 20
MAX_LISTED = 100
UNREADABLE = f"The webhook's address cannot be decrypted. {REMEDY}"

_TABLES: tuple[type[Incident], ...] = Failure, Alert


class NewWebhook(StrictBody):
    url: AnyHttpUrl = Field(max_length=2000)
    secret: Name | None = None
    """Signs each body, in `X-Kernwatch-Signature-256`."""


class WebhookView(BaseModel):
    url: str
    signed: bool
    error: str | None
    """Why the last delivery failed."""


def set_webhook(service: Service, project: Project, webhook: NewWebhook | None) -> None:
    """What dates from before the project had a webhook is not sent."""
    with service.database.write() as session:
        mine = delete(AlertWebhook).where(AlertWebhook.project_id == project.id)
        if not session.execute(mine.returning(AlertWebhook.url)).first():
            for table in _TABLES:
                earlier = table.project_id == project.id, ~table.announced
                session.execute(update(table).where(*earlier).values(announced=True))
        if webhook is not None:
            seal = service.database.keys.seal
            url, secret = seal(str(webhook.url)), webhook.secret and seal(webhook.secret)
            session.add(AlertWebhook(project_id=project.id, url=url, secret=secret))


def read_webhook(service: Service, project_id: int) -> WebhookView | None:
    with service.database.read() as session:
        if (webhook := session.get(AlertWebhook, project_id)) is None:
            return None
    url = service.database.keys.unseal(webhook.url)
    return WebhookView(url=url or "", signed=bool(webhook.secret), error=webhook.error if url else UNREADABLE)


def _waiting(table: type[Incident], project_id: int) -> list[ColumnElement[bool]]:
    return [table.project_id == project_id, table.announced.is_(False), table.state == "open"]


def _newest_waiting(session: Session, project_id: int) -> int | None:
    """The position of the next group to send."""
    newest = (session.scalar(select(func.max(table.position)).where(*_waiting(table, project_id))) for table in _TABLES)
    return max(filter(None, newest), default=None)


def announce_soon(service: Service, project_id: int) -> None:
    with service.database.read() as session:
        if not session.get(AlertWebhook, project_id) or not _newest_waiting(session, project_id):
            return
    with service.database.write() as session:
        defer(service, session, announce, project_id)


def _body(
    service: Service, project: Project, failures: list[FailureView], alerts: list[AlertView], count: int
) -> bytes:
    worst = failures[0] if failures else alerts[0]
    if isinstance(worst, FailureView):
        news, page = f"fails ({worst.status.replace('_', ' ')})", f"alerts?group={quote(worst.group)}&state=all"
    else:
        news, page = f"is {worst.verdict} ({worst.size})", f"alerts/{worst.id}"
    others = f", and {count - 1} more" if count > 1 else ""
    text = f"{project.name}: {worst.benchmark} {news} at {worst.commit[:10]}{others}"
    root = service.settings.public_url
    return to_json(
        {
            # Chat services show this field, and read markup in angle brackets.
            "text": text.replace("<", "‹").replace(">", "›").replace("@", "@\u200b"),
            "project": project.name,
            "group": worst.group,
            "url": root and f"{root.rstrip('/')}/projects/{quote(project.name)}/{page}",
            "count": count,
            "failures": failures,
            "alerts": alerts,
        }
    )


def _post(keys: Keys, webhook: AlertWebhook, body: bytes) -> str | None:
    """What went wrong. The address is a secret in itself, so it is left out."""
    url, secret = keys.unseal(webhook.url), keys.unseal(webhook.secret) if webhook.secret else ""
    if url is None or secret is None:
        return UNREADABLE
    headers = {"Content-Type": "application/json"}
    if secret:
        headers["X-Kernwatch-Signature-256"] = f"sha256={hmac.new(secret.encode(), body, 'sha256').hexdigest()}"
    try:
        with httpx.stream("POST", url, content=body, headers=headers, timeout=TIMEOUT_S) as answer:
            return None if answer.is_success else f"The webhook answered {answer.status_code}."
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        return f"The webhook could not be reached: {type(error).__name__}."


@durable("history.announce")
def announce(service: Service, project_id: int) -> None:
    """Newest group first. What fails or is left over waits for the next poll."""
    for _ in range(MAX_GROUPS):
        with service.database.lock(f"announce {project_id}"):
            if not _announce_one(service, project_id):
                return


def _announce_one(service: Service, project_id: int) -> bool:
    with service.database.read() as session:
        webhook = session.get(AlertWebhook, project_id)
        position = _newest_waiting(session, project_id)
        if webhook is None or position is None:
            return False
        group = {table: [*_waiting(table, project_id), table.position == position] for table in _TABLES}
        failures = session.scalars(select(Failure).where(*group[Failure]).order_by(Failure.id)).all()
        alerts = session.scalars(select(Alert).where(*group[Alert]).order_by(Alert.slowdown.desc())).all()
        views = failure_views(session, failures[:MAX_LISTED]), alert_views(session, alerts[:MAX_LISTED])
        body = _body(service, session.get_one(Project, project_id), *views, len(failures) + len(alerts))
    error = _post(service.database.keys, webhook, body)
    with service.database.write() as session:
        session.execute(update(AlertWebhook).where(AlertWebhook.project_id == project_id).values(error=error))
        for table, sent in zip(_TABLES, (failures, alerts), strict=True):
            if sent and error is None:
                last = max(row.id for row in sent)
                session.execute(update(table).where(*group[table], table.id <= last).values(announced=True))
    return error is None
