"""Where a project's new alerts are sent."""

from typing import Annotated
from urllib.parse import urlsplit

from fastapi import Form, Response

from kernwatch.dashboard.pages.forms import checked
from kernwatch.dashboard.pages.visit import ActionDep, Confirmed, VisitDep, page_router, redirect
from kernwatch.service.history.alerts.webhook import NewWebhook, read_webhook, set_webhook

router = page_router()


@router.get("/projects/{name}/settings/webhook")
def webhook_page(name: str, visit: VisitDep) -> Response:
    project = visit.project(name, "admin")
    webhook = read_webhook(visit.service, project.id)
    # The rest of a chat service's address is its secret.
    return visit.page("admin/webhook.html", project, webhook=webhook, host=webhook and urlsplit(webhook.url).hostname)


@router.post("/projects/{name}/settings/webhook")
def save_webhook(
    name: str, visit: ActionDep, url: Annotated[str, Form()] = "", secret: Annotated[str, Form()] = ""
) -> Response:
    project = visit.project(name, "admin")
    visit.caller.require("admin")
    set_webhook(visit.service, project, checked(NewWebhook, {"url": url.strip(), "secret": secret or None}))
    return redirect(f"/projects/{name}/settings/webhook", saved=1)


@router.post("/projects/{name}/settings/webhook/remove")
def remove_webhook(name: str, visit: ActionDep, confirmed: Confirmed = False) -> Response:
    project = visit.project(name, "admin")
    if not confirmed:
        return visit.confirm(project, "Remove the webhook?", "New alerts are then sent nowhere.", "Remove the webhook")
    set_webhook(visit.service, project, None)
    return redirect(f"/projects/{name}/settings/webhook", saved=1)
