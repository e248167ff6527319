"""Signing in and out. The cookie holds the token, so revoking a token ends its sessions on every replica."""

from typing import Annotated

from fastapi import Form, Request, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kernwatch.dashboard.pages.visit import (
    ActionDep,
    VisitDep,
    cookie_name,
    is_own_path,
    page_router,
    redirect,
    refuse_other_sites,
)
from kernwatch.service.access.tokens import authenticate
from kernwatch.service.errors import UnauthorizedError

router = page_router()

SESSION_S = 30 * 86_400


@router.get("/sign-in")
def sign_in_form(visit: VisitDep, next: str = "/") -> Response:
    return visit.page("sign_in.html", None, next=next, error=None)


@router.post("/sign-in")
def sign_in(visit: VisitDep, token: Annotated[str, Form()] = "", next: Annotated[str, Form()] = "/") -> Response:
    refuse_other_sites(visit)
    try:
        if not authenticate(visit.service, token, visit.request.client).has("read"):
            raise UnauthorizedError("That is a worker's token. Use one with the read, submit or admin role.")
    except UnauthorizedError as error:
        return visit.page("sign_in.html", None, status=401, next=next, error=str(error))
    response = redirect(next if is_own_path(next) else "/")
    response.set_cookie(cookie_name(visit.request), token.strip(), SESSION_S, httponly=True, secure=visit.over_https)
    return response


@router.post("/sign-out")
def sign_out(visit: ActionDep) -> Response:
    response = redirect("/")
    response.delete_cookie(cookie_name(visit.request))
    return response


class DataLinks:
    """Lets a signed-in reader follow a private page's link to its data. The cookie never authorises an API write."""

    def __init__(self, app: ASGIApp, prefix: str) -> None:
        self.app = app
        self.prefix = prefix

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["method"] == "GET" and scope["path"].startswith(self.prefix):
            request = Request(scope)
            if "authorization" not in request.headers and (token := request.cookies.get(cookie_name(request))):
                scope["headers"] = [*scope["headers"], (b"authorization", f"Bearer {token}".encode())]
                send = _unstored(send)
        await self.app(scope, receive, send)


def _unstored(send: Send) -> Send:
    """Or the browser would still have the data after signing out."""

    async def send_with_header(message: Message) -> None:
        if message["type"] == "http.response.start":
            message["headers"] = [*message["headers"], (b"cache-control", b"no-store")]
        await send(message)

    return send_with_header
