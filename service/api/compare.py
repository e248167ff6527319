"""The REST routes that compare any two commits."""

from fastapi import APIRouter, Response

from kernwatch.reports.models import Name
from kernwatch.service.api.dependencies import ReadProject, ServiceDep, SubmitProject
from kernwatch.service.history import compare
from kernwatch.service.jobs.requests import JobRequest, Ref
from kernwatch.service.jobs.views import JobView, job_views

router = APIRouter(prefix="/projects/{name}", tags=["history"])


@router.get("/compare", response_model=compare.CommitComparison)
def compare_commits(
    base: Name, head: Name, project: ReadProject, service: ServiceDep, samples: bool = False, diffs: bool = False
) -> Response:
    """From a paired run where there is one, else from stored results."""
    comparison = compare.compare_commits(service, project, base.strip(), head.strip(), samples=samples, diffs=diffs)
    return Response(comparison.model_dump_json(), media_type="application/json")


class PairedRun(JobRequest):
    base: Ref


@router.post("/compare", status_code=201)
def order_paired_run(request: PairedRun, project: SubmitProject, service: ServiceDep) -> JobView:
    """Answers with the same run if it is queued or running already."""
    job = compare.order_paired_run(service, project, JobRequest(**dict(request)))
    with service.database.read() as session:
        return job_views(session, [job])[0]
