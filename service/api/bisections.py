"""The REST routes of bisections."""

from fastapi import APIRouter
from pydantic import model_validator
from sqlalchemy import select

from kernwatch.service.api.dependencies import ReadProject, ServiceDep, SubmitProject
from kernwatch.service.history.bisections import control
from kernwatch.service.history.bisections.control import BisectionView
from kernwatch.service.history.bodies import Id
from kernwatch.service.history.tables import Bisection
from kernwatch.service.jobs.requests import Ref
from kernwatch.service.web.bodies import StrictBody
from kernwatch.service.web.paging import Page, PagingDep, RowId

router = APIRouter(prefix="/projects/{name}", tags=["history"])


class NewBisection(StrictBody):
    alert_id: Id | None = None
    failure_id: Id | None = None
    series_id: Id | None = None
    good: Ref | None = None
    bad: Ref | None = None

    @model_validator(mode="after")
    def _one_form(self) -> "NewBisection":
        given = [value is not None for value in (self.series_id, self.good, self.bad)]
        if any(given) != all(given) or all(given) + (self.alert_id is not None) + (self.failure_id is not None) != 1:
            raise ValueError("give either alert_id, or failure_id, or series_id, good and bad")
        return self


@router.post("/bisections", status_code=201)
def start_bisection(new: NewBisection, project: SubmitProject, service: ServiceDep) -> BisectionView:
    if new.alert_id is not None:
        return BisectionView.model_validate(control.bisect_alert(service, project, new.alert_id))
    if new.failure_id is not None:
        return BisectionView.model_validate(control.bisect_failure(service, project, new.failure_id))
    started = control.start_bisection(service, project, new.series_id or 0, new.good or "", new.bad or "")
    return BisectionView.model_validate(started)


@router.get("/bisections")
def list_bisections(project: ReadProject, service: ServiceDep, paging: PagingDep) -> Page[BisectionView]:
    """Newest first."""
    statement = paging.narrow(select(Bisection).filter_by(project_id=project.id), Bisection.id, descending=True)
    with service.database.read() as session:
        return paging.page([BisectionView.model_validate(row) for row in session.scalars(statement)], lambda v: v.id)


@router.get("/bisections/{id}")
def get_bisection(id: RowId, project: ReadProject, service: ServiceDep) -> BisectionView:
    with service.database.read() as session:
        return BisectionView.model_validate(control.find_bisection(session, project.id, id))


@router.post("/bisections/{id}/cancel")
def cancel_bisection(id: RowId, project: SubmitProject, service: ServiceDep) -> BisectionView:
    return BisectionView.model_validate(control.cancel_bisection(service, project.id, id))
