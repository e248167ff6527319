"""Any two commits, and a pull request."""

from typing import Annotated, Any

from fastapi import Form, Response

from kernwatch.dashboard.pages.results import SelectionDep
from kernwatch.dashboard.pages.visit import ActionDep, VisitDep, address, page_router, redirect
from kernwatch.dashboard.views.comparison import result_id
from kernwatch.reports.models import Name
from kernwatch.service.errors import InvalidError, NotFoundError
from kernwatch.service.history.alerts.groups import list_groups
from kernwatch.service.history.alerts.views import Filter
from kernwatch.service.history.commits import positions_of
from kernwatch.service.history.compare import compare_commits, order_paired_run
from kernwatch.service.history.tables import Alert
from kernwatch.service.jobs.requests import JobRequest, Ref
from kernwatch.service.jobs.results import read_results
from kernwatch.service.pulls.tables import latest_job
from kernwatch.service.web.paging import RowId

router = page_router()


@router.get("/projects/{name}/compare")
def compare_page(name: str, visit: VisitDep, selection: SelectionDep, base: Name = "", head: Name = "") -> Response:
    project = visit.project(name)
    pair = {"base": base.strip(), "head": head.strip()}
    if not all(pair.values()):
        return visit.page("compare.html", project, pair=pair, found=None, error="")
    try:
        found = compare_commits(visit.service, project, pair["base"], pair["head"])
    except (InvalidError, NotFoundError) as error:
        return visit.page("compare.html", project, status=error.status, pair=pair, found=None, error=str(error))
    assert found.report.base is not None
    assert found.report.head is not None
    # Whatever the page leads to is about the commits that it shows, wherever their branches move meanwhile.
    shown = {"base": found.report.base.sha or "", "head": found.report.head.sha or ""}
    if found.evidence == "paired" and len(found.job_ids) == 1:
        results = f"/jobs/{found.job_ids[0]}/results/"
    else:
        results = address(f"/projects/{name}/compare/result", **shown) + "&key="
    with visit.service.database.read() as session:
        wanted, first = Filter(("open",), shown["head"]), slice(0, 1)
        alerts = list_groups(session, project.id, Alert, wanted, worst_first=True, groups=first, rows=first)
        positions = positions_of(session, project.id, shown.values())
    backwards = len(positions) == 2 and positions[shown["base"]] > positions[shown["head"]]
    values = selection.of(found.report, results, **pair)
    values.update(shown=shown, backwards=backwards)
    return visit.page("compare.html", project, pair=pair, found=found, error="", groups=alerts.items, **values)


@router.get("/projects/{name}/compare/result")
def compared_result(name: str, visit: VisitDep, base: Name, head: Name, key: str) -> Response:
    project = visit.project(name)
    found = compare_commits(visit.service, project, base, head)
    with visit.service.database.read() as session:
        for job_id in found.job_ids:
            if key in map(result_id, read_results(session, job_id).values()):
                return redirect(f"/jobs/{job_id}/results/{key}")
    result = next((result for result in found.report.results if result_id(result) == key), None)
    if result is None:
        raise NotFoundError("These commits have no such result.")
    comparison = address(f"/projects/{name}/compare", base=base, head=head)
    failed_in = found.failure_job_ids if result.failed or result.recovered else []
    with visit.service.database.read() as session:
        jobs = [
            job_id
            for job_id in failed_in
            if key in map(result_id, read_results(session, job_id, benchmark=result.benchmark).values())
        ]
    links = {f"job #{job_id}": f"/jobs/{job_id}/results/{key}" for job_id in jobs}
    values: dict[str, Any] = {"sides": found.report, "parent": comparison, "data": comparison, "failed_in": links}
    return visit.page("result.html", project, result=result, **values)


@router.post("/projects/{name}/compare")
def order_run(name: str, visit: ActionDep, base: Annotated[Ref, Form()], head: Annotated[Ref, Form()]) -> Response:
    job = order_paired_run(visit.service, visit.project(name, "submit"), JobRequest(base=base, head=head))
    return redirect(f"/jobs/{job.id}")


@router.get("/projects/{name}/pulls/{number}")
def pull_request(name: str, number: RowId, visit: VisitDep) -> Response:
    project = visit.project(name)
    with visit.service.database.read() as session:
        job = latest_job(session, project.id, number)
    if job is None:
        raise NotFoundError(f"Pull request {number} has no job yet. One from a fork waits for a maintainer's approval.")
    return redirect(f"/jobs/{job.id}")
