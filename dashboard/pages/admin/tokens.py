"""Making, listing and revoking tokens."""

from typing import Annotated

from fastapi import Form, Response
from sqlalchemy import func, select

from kernwatch.dashboard.pages.forms import checked
from kernwatch.dashboard.pages.visit import ActionDep, Confirmed, VisitDep, page_router, redirect
from kernwatch.service.api import tokens
from kernwatch.service.errors import NotFoundError
from kernwatch.service.store.tables import Token, Worker
from kernwatch.service.web.paging import Paging, RowId

router = page_router()

Text = Annotated[str, Form()]


@router.get("/tokens")
def tokens_page(visit: VisitDep, cursor: str | None = None) -> Response:
    visit.caller.require("admin")
    return visit.page("admin/tokens.html", None, tokens=tokens.list_tokens(visit.service, visit.caller, Paging(cursor)))


@router.post("/tokens")
def make_token(visit: ActionDep, role: Text = "", name: Text = "", project: Text = "") -> Response:
    visit.caller.require("admin")
    new = checked(tokens.NewToken, {"role": role, "name": name.strip(), "project": project or None})
    return visit.page(
        "admin/secret.html", None, token=tokens.create_token(new, visit.service, visit.caller), command=""
    )


@router.post("/tokens/{id}/revoke")
def revoke_token(id: RowId, visit: ActionDep, confirmed: Confirmed = False) -> Response:
    visit.caller.require("admin")
    if confirmed:
        tokens.revoke_token(id, visit.service, visit.caller)
        return redirect("/" if id == visit.caller.token_id else "/tokens")
    with visit.service.database.read() as session:
        token = session.get(Token, id)
        workers = session.scalar(select(func.count()).where(Worker.token_id == id, ~Worker.stopped))
    if token is None:
        raise NotFoundError(f"There is no token {id}.")
    lost = "It stops working at once, and cannot be brought back."
    if workers:
        lost += f" The workers that use it ({workers:,}) stop."
    if id == visit.caller.token_id:
        lost += " You are signed in with it, so make another admin token first."
    return visit.confirm(None, f"Revoke the {token.role} token {token.name or f'#{id}'}?", lost, "Revoke")
