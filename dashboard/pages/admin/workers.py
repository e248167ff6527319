"""Adding, draining and removing workers, and forgetting pools."""

from typing import Annotated

from fastapi import Form, Response
from pydantic import BaseModel

from kernwatch.dashboard.pages.forms import checked
from kernwatch.dashboard.pages.visit import ActionDep, Confirmed, VisitDep, page_router, redirect
from kernwatch.reports.commands import worker_command
from kernwatch.reports.models import Name
from kernwatch.service.api import tokens
from kernwatch.service.fleet import pools, registration
from kernwatch.service.jobs.availability import is_online
from kernwatch.service.web.paging import RowId

router = page_router()


class WorkerForm(BaseModel):
    name: Name = ""
    labels: Name = ""
    project: str = ""


@router.get("/fleet/new")
def new_worker(visit: VisitDep) -> Response:
    visit.caller.require("admin")
    return visit.page("admin/new_worker.html", None)


@router.post("/fleet/new")
def add_worker(visit: ActionDep, form: Annotated[WorkerForm, Form()]) -> Response:
    visit.caller.require("admin")
    name = form.name.strip()
    new = checked(tokens.NewToken, {"role": "worker", "name": name, "project": form.project or None})
    token = tokens.create_token(new, visit.service, visit.caller)
    command = worker_command(visit.server, token.token, name, form.labels.replace(",", " ").split())
    return visit.page("admin/secret.html", None, token=token, command=command)


@router.post("/fleet/{id}/drain")
def drain(id: str, visit: ActionDep, draining: Annotated[bool, Form()]) -> Response:
    visit.caller.require("admin")
    registration.drain_worker(visit.service, id, draining)
    return redirect("/fleet")


@router.post("/fleet/{id}/remove")
def remove(id: str, visit: ActionDep, confirmed: Confirmed = False) -> Response:
    visit.caller.require("admin")
    if confirmed:
        registration.forget_worker(visit.service, id)
        return redirect("/fleet")
    with visit.service.database.read() as session:
        worker = registration.find_worker(session, id)
    lost = "Reports no longer miss its devices, and its running tasks go to other workers. Its results stay."
    if is_online(worker):
        lost += (
            " It still counts as online. If it is running, it comes back at once: stop it or revoke its token first."
        )
    return visit.confirm(None, f"Remove the worker {worker.name}?", lost, "Remove the worker")


@router.post("/fleet/pools/{id}/forget")
def forget_pool(id: RowId, visit: ActionDep, confirmed: Confirmed = False) -> Response:
    visit.caller.require("admin")
    if confirmed:
        pools.forget_pool(visit.service, id)
        return redirect("/fleet")
    with visit.service.database.read() as session:
        pool = pools.find_pool(session, id)
    lost = "Reports no longer miss its devices. Its results stay."
    if is_online(pool):
        lost += " Its autoscaler is running, so it comes back at once, and its devices are learnt anew."
    return visit.confirm(None, f"Forget the pool {pool.name}?", lost, "Forget the pool")
