"""The list of pages, and what they add to the app."""

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exception_handlers import http_exception_handler
from starlette.exceptions import HTTPException

from kernwatch.dashboard.pages import (
    admin,
    alerts,
    benchmarks,
    bisections,
    compare,
    fleet,
    imports,
    jobs,
    overview,
    series,
    session,
    static,
    submit,
    variants,
)
from kernwatch.dashboard.pages.visit import refusal_page
from kernwatch.service.app import API


async def _not_found(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    if request.url.path.startswith("/api/") or request.method != "GET":
        return await http_exception_handler(request, error)
    return await run_in_threadpool(refusal_page, request, 404, f"There is no page at {request.url.path[:200]}.")


def add_pages(app: FastAPI) -> None:
    modules = overview, series, alerts, compare, jobs, submit, variants, benchmarks, imports, fleet, session, static
    for router in [*(module.router for module in modules), bisections.router, *admin.ROUTERS]:
        app.include_router(router, include_in_schema=False)
    app.state.body_limits[r"^/projects/[^/]+/import$"] = imports.MAX_UPLOAD_BYTES
    static.prepare_assets()
    for status in (404, 405):  # The second is a form's address, opened as a page.
        app.add_exception_handler(status, _not_found)
    app.add_middleware(session.DataLinks, prefix=API)
