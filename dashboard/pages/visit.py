"""One request for a page: who is asking, whether a form is really theirs, and how the answer is sent."""

import hmac
from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import urlencode, urlsplit

from fastapi import APIRouter, Depends, Form, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from sqlalchemy import select

from kernwatch.dashboard.assets import content_policy
from kernwatch.dashboard.pages.static import asset_url
from kernwatch.dashboard.rendering import render
from kernwatch.service.access.projects import find_project
from kernwatch.service.access.tokens import Caller, authenticate
from kernwatch.service.context import Service
from kernwatch.service.errors import ForbiddenError, ServiceError, TooManyError, UnauthorizedError
from kernwatch.service.store.tables import Project, Role

_SELF = "'self'"
_HEADERS = {
    "Content-Security-Policy": (
        f"{content_policy(_SELF, _SELF)}; connect-src 'self'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Cache-Control": "private, no-cache",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def cookie_name(request: Request) -> str:
    """Browsers share cookies among a host's ports, and two services there must not sign each other out."""
    return f"kernwatch_{request.url.port or 'token'}"


def address(path: str, **query: Any) -> str:
    """With the parameters that have a value."""
    text = urlencode({name: value for name, value in query.items() if value not in (None, "")}, doseq=True)
    return f"{path}?{text}" if text else path


def redirect(path: str, **query: Any) -> RedirectResponse:
    return RedirectResponse(address(path, **query), 303)


@dataclass(frozen=True)
class Visit:
    request: Request
    service: Service
    caller: Caller
    form_key: str
    """Goes in every form. Only the token's holder can make it, so another site cannot."""

    def project(self, name: str, role: Role = "read") -> Project:
        with self.service.database.read() as session:
            return find_project(session, name, self.caller, role)

    def projects(self) -> Sequence[Project]:
        with self.service.database.read() as session:
            return session.scalars(select(Project).where(self.caller.readable()).order_by(Project.name)).all()

    def chosen_project(self, name: str) -> Project | None:
        """For pages that span projects: the one named, or the only one there is."""
        if name:
            return self.project(name)
        projects = self.projects()
        return projects[0] if len(projects) == 1 else None

    def here(self, **changes: Any) -> str:
        """This page's address, with some parameters changed."""
        given = self.request.query_params
        return address(self.request.url.path, **{name: given.getlist(name) for name in given} | changes)

    def page(self, template: str, project: Project | None, *, status: int = 200, **values: Any) -> HTMLResponse:
        shared = {"visit": self, "project": project, "asset": asset_url, "address": address}
        return HTMLResponse(render(template, shared | values), status, _HEADERS)


def _visit(request: Request) -> Visit:
    service: Service = request.app.state.service
    scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
    secret = bearer if scheme.lower() == "bearer" else request.cookies.get(cookie_name(request))
    if secret:
        with suppress(UnauthorizedError, TooManyError):  # A revoked or throttled token leaves its holder signed out.
            form_key = hmac.new(secret.encode(), b"form", "sha256").hexdigest()
            return Visit(request, service, authenticate(service, secret, request.client), form_key)
    return Visit(request, service, Caller(), "")


VisitDep = Annotated[Visit, Depends(_visit)]


def refuse_other_sites(visit: Visit) -> None:
    headers = visit.request.headers
    # Browsers send the first only to https and loopback addresses, and the second with every form.
    if site := headers.get("sec-fetch-site"):
        ours = site in ("same-origin", "none")
    else:
        hosts = headers.get("host"), urlsplit(visit.service.settings.public_url or "").netloc
        ours = "origin" not in headers or (headers["origin"].partition("://")[2] or "null") in hosts
    if not ours:
        raise ForbiddenError("This form was sent from another site, so nothing was done.")


def _action(visit: VisitDep, form_key: Annotated[str, Form()] = "") -> Visit:
    refuse_other_sites(visit)
    if visit.caller.role is None:
        raise UnauthorizedError("Nothing was done, because you are not signed in.")
    if not hmac.compare_digest(form_key.encode(), visit.form_key.encode()):
        raise ForbiddenError("This form is from an earlier sign-in, so nothing was done. Go back and reload the page.")
    return visit


ActionDep = Annotated[Visit, Depends(_action)]
"""For a form that changes something."""


def describe(errors: Sequence[Mapping[str, Any]]) -> str:
    """Pydantic's errors, each under its field's name."""
    return " ".join(
        f"{[part for part in error['loc'] if isinstance(part, str)][-1]}: {error['msg'].removeprefix('Value error, ')}."
        for error in errors[:5]
    )


def refusal_page(request: Request, status: int, reason: str) -> Response:
    visit = _visit(request)
    return visit.page("refusal.html", visit.chosen_project(""), status=status, code=status, reason=reason)


class _PageRoute(APIRoute):
    """Answers a refusal with a page, where the API answers with JSON."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_refusals(request: Request) -> Response:
            try:
                return await handle(request)
            except ServiceError as error:
                status, reason = error.status, str(error)
            except RequestValidationError as error:
                status, reason = 422, describe(error.errors())
                if error.errors()[0]["loc"][0] == "path":
                    status, reason = 404, f"There is no page at {request.url.path[:200]}."
            return await run_in_threadpool(refusal_page, request, status, reason)

        return handle_refusals


def page_router() -> APIRouter:
    return APIRouter(route_class=_PageRoute)
