"""The form that submits a job."""

import hashlib
import secrets
from typing import Annotated

from fastapi import Form, Query, Response
from pydantic import BaseModel, Field, ValidationError

from kernwatch.dashboard.pages.visit import ActionDep, Visit, VisitDep, describe, page_router, redirect
from kernwatch.reports.backends import BACKENDS
from kernwatch.service.errors import ServiceError
from kernwatch.service.jobs.lifecycle import submit_job
from kernwatch.service.jobs.requests import JobRequest
from kernwatch.service.store.tables import Project

router = page_router()


class JobForm(BaseModel):
    """As typed, so that a refused form can be shown again."""

    head: str = ""
    base: str = ""
    backends: list[str] = []
    devices: str = ""
    benchmarks: str = ""
    cases: str = ""
    variants: str = ""
    full: bool = False
    nonce: str = Field(default_factory=secrets.token_hex)

    def request(self) -> JobRequest:
        return JobRequest.model_validate(
            {
                "head": self.head,
                "base": self.base.strip() or None,
                "backends": self.backends,
                "devices": _split(self.devices, ","),
                "options": {
                    "benchmarks": self.benchmarks.replace(",", " ").split(),
                    "cases": _split(self.cases, ";"),
                    "variants": _split(self.variants, ";"),
                    "full": self.full,
                },
                # A double click sends the same form twice.
                "idempotency_key": hashlib.sha256(self.model_dump_json().encode()).hexdigest(),
            }
        )


def _split(text: str, separator: str) -> list[str]:
    return [part.strip() for part in text.split(separator) if part.strip()]


def _form_page(visit: Visit, project: Project, form: JobForm, status: int = 200, error: str = "") -> Response:
    return visit.page("submit.html", project, status=status, form=form, error=error, backends=BACKENDS)


@router.get("/projects/{name}/jobs/new")
def job_form(name: str, visit: VisitDep, form: Annotated[JobForm, Query()]) -> Response:
    return _form_page(visit, visit.project(name), form)


@router.post("/projects/{name}/jobs/new")
def submit(name: str, visit: ActionDep, form: Annotated[JobForm, Form()]) -> Response:
    project = visit.project(name, "submit")
    try:
        return redirect(f"/jobs/{submit_job(visit.service, project, form.request()).id}")
    except ValidationError as error:
        return _form_page(visit, project, form, 422, describe(error.errors()))
    except ServiceError as error:
        return _form_page(visit, project, form, error.status, str(error))
