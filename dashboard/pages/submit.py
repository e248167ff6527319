"""The form that submits a job."""

import hashlib
import secrets
from typing import Annotated

from fastapi import Form, Query, Response
from pydantic import Field

from kernwatch.dashboard.pages.forms import checked
from kernwatch.dashboard.pages.scope import ScopeForm
from kernwatch.dashboard.pages.visit import ActionDep, VisitDep, page_router, redirect
from kernwatch.service.jobs.lifecycle import submit_job
from kernwatch.service.jobs.requests import JobRequest

router = page_router()


class JobForm(ScopeForm):
    head: str = ""
    base: str = ""
    evaluations: str = ""
    seconds: str = ""
    nonce: str = Field(default_factory=secrets.token_hex)


@router.get("/projects/{name}/jobs/new")
def job_form(name: str, visit: VisitDep, given: Annotated[JobForm, Query()]) -> Response:
    return visit.page("submit.html", visit.project(name), form=visit.form(visit.request.url.path, dict(given)))


@router.post("/projects/{name}/jobs/new")
def submit(name: str, visit: ActionDep, form: Annotated[JobForm, Form()]) -> Response:
    project = visit.project(name, "submit")
    scope, budget = form.scope(), {"evaluations": form.evaluations.strip(), "seconds": form.seconds.strip()}
    scope["options"]["tune"] = {name: text for name, text in budget.items() if text} or None
    request = checked(JobRequest, scope | {"head": form.head, "base": form.base.strip() or None})
    request.trusted = not request.options.suite or visit.caller.may("admin", project)
    request.head, *base = visit.service.mirror(project).resolve_all(*filter(None, [request.head, request.base]))
    request.base = base[0] if base else None
    # A double click sends the same form twice. Once its branch has moved, the same form asks for another job.
    request.idempotency_key = hashlib.sha256(f"{form.nonce} {request.model_dump_json()}".encode()).hexdigest()
    return redirect(f"/jobs/{submit_job(visit.service, project, request).id}")
