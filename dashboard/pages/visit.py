"""One request for a page: who is asking, whether a form is really theirs, and how the answer is sent."""

import hmac
import re
from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import unquote, urlencode, urlsplit

from fastapi import APIRouter, Depends, Form, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from sqlalchemy import select
from starlette.types import Message

from kernwatch.dashboard.assets import content_policy
from kernwatch.dashboard.pages.forms import Filled, Refusal, Typed
from kernwatch.dashboard.pages.static import asset_url
from kernwatch.dashboard.rendering import render
from kernwatch.service.access.projects import find_project
from kernwatch.service.access.tokens import Caller, authenticate
from kernwatch.service.context import Service
from kernwatch.service.errors import ForbiddenError, NotFoundError, ServiceError, TooManyError, UnauthorizedError
from kernwatch.service.store.tables import Project, Role

_SELF = "'self'"
_REFUSAL = "kernwatch.refusal"
_HEADERS = {
    "Content-Security-Policy": (
        f"{content_policy(_SELF, _SELF)}; connect-src 'self'; form-action 'self'; frame-ancestors 'none'"
    ),
    # Or Back would show a private page after signing out, and a form whose job was submitted already.
    "Cache-Control": "no-store",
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


def is_own_path(text: str) -> bool:
    """Browsers read `//host` and `/\\host` as another site."""
    return bool(re.fullmatch(r"/(?![/\\])[!-~]*", text))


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

    @property
    def server(self) -> str:
        """The address that commands must be given."""
        seen = self.request.base_url.replace(scheme="https" if self.over_https else "http")
        return (self.service.settings.public_url or str(seen)).rstrip("/")

    @property
    def over_https(self) -> bool:
        """A proxy that ends https may not say so, but the browser does."""
        headers = self.request.headers
        from_here = headers.get("referer", "").startswith(f"https://{headers.get('host')}/")
        return self.request.url.scheme == "https" or headers.get("origin", "").startswith("https:") or from_here

    @property
    def refusal(self) -> Refusal | None:
        """Of the form that was sent from this page."""
        return self.request.scope.get(_REFUSAL)

    def form(self, action: str, values: Mapping[str, Any] | None = None) -> Filled:
        """The form that is sent to `action`, with its first values unless it was just refused."""
        if self.refusal and self.refusal.action == action:
            return Filled(action, self.refusal.typed, self.refusal)
        return Filled.first(action, values or {})

    def came_from(self) -> str:
        """The address of the page that led here, if it is one of ours."""
        page = urlsplit(self.request.headers.get("referer", ""))
        ours = page.netloc in _hosts(self) and is_own_path(page.path) and not page.path.startswith("/api/")
        return f"{page.path}?{page.query}".removesuffix("?") if ours else ""

    def confirm(
        self, project: Project | None, question: str, consequences: str, button: str, /, **fields: Any
    ) -> Response:
        """Asks before a form does what cannot be undone. The answer sends these fields again, with `confirmed` set."""
        words = {"question": question, "consequences": consequences, "button": button}
        return self.page("confirm.html", project, status=200, fields=Filled.first("", fields), **words)

    def here(self, **changes: Any) -> str:
        """This page's address, with some parameters changed."""
        given = self.request.query_params
        return address(self.request.url.path, **{name: given.getlist(name) for name in given} | changes)

    def page(self, template: str, project: Project | None, *, status: int = 200, **values: Any) -> HTMLResponse:
        shared = {"visit": self, "project": project, "asset": asset_url, "address": address}
        page = HTMLResponse(render(template, shared | values), status, _HEADERS)
        if self.refusal:
            page.status_code, self.refusal.page = self.refusal.status, page
        return page


def _hosts(visit: Visit) -> set[str]:
    return {visit.request.headers.get("host", ""), urlsplit(visit.server).netloc}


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


def _is_from_our_site(visit: Visit) -> bool:
    headers = visit.request.headers
    # Browsers send the first only to https and loopback addresses, and the second with every form.
    if site := headers.get("sec-fetch-site"):
        return site in ("same-origin", "none")
    return "origin" not in headers or (headers["origin"].partition("://")[2] or "null") in _hosts(visit)


def refuse_other_sites(visit: Visit) -> None:
    if not _is_from_our_site(visit):
        raise ForbiddenError("This form was sent from another site, so nothing was done.")


def _action(visit: VisitDep, form_key: Annotated[str, Form()] = "") -> Visit:
    refuse_other_sites(visit)
    if visit.caller.role is None:
        raise UnauthorizedError("Nothing was done, because you are not signed in.")
    if not hmac.compare_digest(form_key.encode(), visit.form_key.encode()):
        raise ForbiddenError("This form is from an earlier sign-in, so nothing was done. Send it again.")
    return visit


ActionDep = Annotated[Visit, Depends(_action)]
"""For a form that changes something."""


Confirmed = Annotated[bool, Form()]


def refusal_page(request: Request, status: int, reason: str) -> Response:
    request.scope.pop(_REFUSAL, None)  # A form's page that is gone cannot show why the form was refused.
    visit = _visit(request)
    project = visit.chosen_project("")
    with suppress(ServiceError):
        project = visit.chosen_project(request.path_params.get("name", ""))
    return visit.page("refusal.html", project, status=status, code=status, reason=reason)


async def _typed(request: Request) -> Typed:
    form = await request.form()
    return {name: [text for text in form.getlist(name) if isinstance(text, str)] or [""] for name in form}


async def _form_again(request: Request, refusal: Refusal) -> Response | None:
    """The page that the form was on, as it is now, with the refusal and what was typed."""
    visit = await run_in_threadpool(_visit, request)
    if not _is_from_our_site(visit):
        return None
    path, _, query = (visit.came_from() or request.url.path).partition("?")
    kept = "type", "asgi", "http_version", "scheme", "server", "client", "root_path", "headers"
    scope = {name: request.scope[name] for name in kept} | {_REFUSAL: refusal}
    scope |= {"method": "GET", "path": unquote(path), "query_string": query.encode()}

    async def receive() -> Message:
        return {"type": "http.request"}

    async def discard(_message: Message) -> None:
        pass

    await request.app(scope, receive, discard)
    return refusal.page


async def _refuse(request: Request, error: ServiceError | RequestValidationError) -> Response:
    if isinstance(error, RequestValidationError) and error.errors()[0]["loc"][:1] == ("path",):
        error = NotFoundError(f"There is no page at {request.url.path[:200]}.")
    if request.method == "POST":
        refusal = Refusal.of(error, request.url.path, await _typed(request))
        if page := await _form_again(request, refusal):
            return page
    else:
        # The API's advice, to send a header, is of no use here.
        error = UnauthorizedError("This page needs a token.") if isinstance(error, UnauthorizedError) else error
        refusal = Refusal.of(error, "", {})
    return await run_in_threadpool(refusal_page, request, refusal.status, " ".join(refusal.unplaced.values()))


class _PageRoute(APIRoute):
    """Answers a refusal with a page, where the API answers with JSON."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_refusals(request: Request) -> Response:
            try:
                return await handle(request)
            except (ServiceError, RequestValidationError) as error:
                return await _refuse(request, error)

        return handle_refusals


def page_router() -> APIRouter:
    return APIRouter(route_class=_PageRoute)
