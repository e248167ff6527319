"""The benchmarks in a project's repository, each with a button that runs it."""

import secrets

from fastapi import Response

from kernwatch.dashboard.pages.visit import VisitDep, page_router
from kernwatch.reports.models import Name
from kernwatch.service.errors import InvalidError, RepositoryError, TooLargeError
from kernwatch.service.jobs.catalogue import list_benchmarks

router = page_router()


@router.get("/projects/{name}/benchmarks")
def benchmarks_page(name: str, visit: VisitDep, ref: Name = "") -> Response:
    project, ref = visit.project(name, "submit"), ref.strip() or "HEAD"
    try:
        found = list_benchmarks(visit.service, project, ref) if project.repository else None
    except (InvalidError, RepositoryError, TooLargeError) as error:
        return visit.page("benchmarks.html", project, status=error.status, ref=ref, found=None, error=str(error))
    return visit.page("benchmarks.html", project, ref=ref, found=found, error="", nonce=secrets.token_hex())
