from datetime import datetime

from fastapi import APIRouter
from sqlalchemy import select

from kernwatch.reports.models import Name
from kernwatch.service.access import tokens
from kernwatch.service.access.projects import ProjectName, find_project
from kernwatch.service.api.dependencies import AdminDep, ServiceDep
from kernwatch.service.store.tables import Project, Role, Token
from kernwatch.service.web.bodies import StrictBody, View
from kernwatch.service.web.paging import Page, PagingDep, RowId

router = APIRouter(tags=["tokens"])


class NewToken(StrictBody):
    role: Role
    name: Name = ""
    """What it is for."""
    project: ProjectName | None = None
    """Limits it to that project."""


class TokenView(View):
    id: int
    name: str
    role: Role
    project: str | None = None
    created_at: datetime
    revoked_at: datetime | None


class CreatedToken(TokenView):
    token: str
    """The secret. It is not stored, and is shown only here."""


def _view(token: Token, project: str | None) -> TokenView:
    return TokenView.model_validate(token).model_copy(update={"project": project})


@router.post("/tokens", status_code=201)
def create_token(new: NewToken, service: ServiceDep, admin: AdminDep) -> CreatedToken:
    with service.database.write() as session:
        project = find_project(session, new.project, admin) if new.project else None
        token, secret = tokens.create_token(session, new.role, name=new.name, project=project)
    return CreatedToken(token=secret, **_view(token, new.project).model_dump())


@router.get("/tokens")
def list_tokens(service: ServiceDep, _admin: AdminDep, paging: PagingDep) -> Page[TokenView]:
    with service.database.read() as session:
        rows = session.execute(paging.narrow(select(Token, Project.name).outerjoin(Project), Token.id))
        return paging.page([_view(*row) for row in rows], lambda view: view.id)


@router.delete("/tokens/{id}", status_code=204)
def revoke_token(id: RowId, service: ServiceDep, _admin: AdminDep) -> None:
    with service.database.write() as session:
        tokens.revoke_token(session, id)
