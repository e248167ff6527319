"""A benchmark's variants, from the latest job that compared them with each other."""

from typing import Annotated

from fastapi import Query, Response
from sqlalchemy import func, select

from kernwatch.dashboard.pages.visit import VisitDep, page_router
from kernwatch.dashboard.views.variants import arrange_variants
from kernwatch.service.errors import NotFoundError
from kernwatch.service.jobs.results import read_report
from kernwatch.service.store.tables import Job, ResultRow
from kernwatch.service.web.paging import MAX_ID

router = page_router()

RECENT_JOBS = 50


@router.get("/projects/{name}/variants")
def variants_page(
    name: str, visit: VisitDep, benchmark: str = "", job: Annotated[int | None, Query(ge=0, le=MAX_ID)] = None
) -> Response:
    project = visit.project(name)
    wanted = [Job.id == job] if job else [Job.state == "done", Job.purpose != "pull_request"]
    runs = select(Job.id).where(Job.project_id == project.id, Job.base.is_(None), *wanted)
    with visit.service.database.read() as session:
        recent = session.scalars(runs.order_by(Job.id.desc()).limit(RECENT_JOBS)).all()
        rows = session.execute(
            select(ResultRow.benchmark, func.max(ResultRow.job_id), func.count(ResultRow.key.distinct()))
            .where(ResultRow.job_id.in_(recent))
            .group_by(ResultRow.benchmark)
        ).all()
        latest = {name: job_id for name, job_id, _ in sorted(rows)}
        sizes = {name: size for name, _, size in sorted(rows)}
        if job and not recent:
            raise NotFoundError(f"Project {name!r} has no job {job} that compares variants.")
        # The one with the most results, since the first by name may have a single variant.
        benchmark = benchmark or max(sizes, key=sizes.__getitem__, default="")
        if benchmark not in latest:
            return visit.page("variants.html", project, benchmarks=latest, benchmark=benchmark, job=None)
        run = session.get_one(Job, latest[benchmark])
        variants = arrange_variants(read_report(session, run, benchmark=benchmark), benchmark)
    return visit.page("variants.html", project, benchmarks=latest, benchmark=benchmark, job=run, variants=variants)
