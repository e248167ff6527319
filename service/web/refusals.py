"""How every refusal looks over HTTP, `{"detail": "why"}`, and the limits that apply before any endpoint."""

import errno
import logging
import re
from collections.abc import Mapping

from fastapi import FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kernwatch.reports.models import clip
from kernwatch.service.errors import ServiceError

logger = logging.getLogger(__name__)

MAX_BODY_BYTES = 2**20
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


class Refusal(BaseModel):
    detail: str


def refusal(status: int, detail: str) -> JSONResponse:
    return JSONResponse({"detail": clip(detail)}, status, _HEADERS.get(status))


class RequestLimits:
    """Refuses a large body by its declared length, or else as soon as too much of it has come."""

    def __init__(self, app: ASGIApp, larger: Mapping[str, int]) -> None:
        self.app = app
        self.larger = larger

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        # PostgreSQL cannot even compare text that holds one.
        if "\0" in scope["path"] or b"%00" in scope["query_string"]:
            return await refusal(400, "The address contains a NUL character.")(scope, receive, send)
        limit = next((size for path, size in self.larger.items() if re.search(path, scope["path"])), MAX_BODY_BYTES)
        too_large = f"The body is larger than this route's limit of {limit / 2**20:g} MiB."
        if int(Headers(scope=scope).get("content-length", 0)) > limit:
            return await refusal(413, too_large)(scope, receive, send)
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                raise HTTPException(413, too_large)
            return message

        return await self.app(scope, receive_within_limit, send)


def _describe(error: RequestValidationError) -> str:
    problems = []
    for each in error.errors()[:5]:
        if each["type"] == "json_invalid":
            return f"The body is not valid JSON: {each['ctx']['error']} at character {each['loc'][-1]}."
        if isinstance(each.get("input"), bytes):
            return "Send the body as JSON, with the header `Content-Type: application/json`."
        place = ".".join(str(part)[:100] for part in each["loc"][1:] or each["loc"])
        got = f", not {each['input']!r:.100}" if each["type"] == "literal_error" else ""
        problems.append(f"{place}: {each['msg'].removeprefix('Value error, ')}{got}")
    return "; ".join(problems)


def add_refusals(app: FastAPI) -> None:
    @app.exception_handler(ServiceError)
    async def refused(_request: Request, error: ServiceError) -> JSONResponse:
        answer = refusal(error.status, str(error))
        if error.retry_after_s is not None:
            answer.headers["Retry-After"] = str(error.retry_after_s)
        return answer

    @app.exception_handler(RequestValidationError)
    async def malformed(_request: Request, error: RequestValidationError) -> JSONResponse:
        return refusal(422, _describe(error))

    @app.exception_handler(ClientDisconnect)
    async def cut_off(_request: Request, _error: ClientDisconnect) -> JSONResponse:
        return refusal(400, "The connection closed before the whole body had come.")

    @app.exception_handler(DBAPIError)
    @app.exception_handler(PoolTimeoutError)
    async def database_trouble(_request: Request, error: Exception) -> JSONResponse:
        passing = isinstance(error, OperationalError | InterfaceError | PoolTimeoutError)
        if not (passing or getattr(error, "connection_invalidated", False)):
            raise error
        cause = str(getattr(error, "orig", error))
        logger.error("The database failed: %s", cause)
        if "disk is full" in cause or "No space left" in cause:
            return refusal(507, "The database's disk is full, and nothing was stored. Free some space, and try again.")
        return refusal(503, "The database is unavailable. Try again.")

    @app.exception_handler(OSError)
    async def disk_trouble(_request: Request, error: OSError) -> JSONResponse:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise error
        logger.error("The data folder's disk is full: %s", error)
        return refusal(507, "The service's disk is full. Free some space, and try again.")
