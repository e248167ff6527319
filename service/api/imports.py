import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from kernwatch.formats.entries import BadFile, ImportOptions
from kernwatch.formats.readers import FORMATS
from kernwatch.service.api.dependencies import ServiceDep, SubmitProject
from kernwatch.service.context import Service
from kernwatch.service.errors import InvalidError
from kernwatch.service.imports.storing import Imported, Preview, import_file, preview_file

MAX_FILE_BYTES = 4 << 30

router = APIRouter(tags=["imports"])

_BODY = {"required": True, "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}


class ImportQuery(ImportOptions):
    format: str = Field(json_schema_extra={"enum": list(FORMATS)})


@router.post("/projects/{name}/imports", openapi_extra={"requestBody": _BODY})
async def import_results(
    request: Request, project: SubmitProject, service: ServiceDep, query: Annotated[ImportQuery, Query()]
) -> Imported:
    """The body is the file. A bad file is refused whole, and a file that was imported before adds nothing."""
    async with _received(request, service, query) as path:
        return await run_in_threadpool(import_file, service, project, path, query.format, query)


@router.post("/projects/{name}/imports/preview", openapi_extra={"requestBody": _BODY})
async def preview_import(
    request: Request, _project: SubmitProject, service: ServiceDep, query: Annotated[ImportQuery, Query()]
) -> Preview:
    """Reads a file as an import does, and stores nothing."""
    async with _received(request, service, query) as path:
        return await run_in_threadpool(preview_file, path, query.format, query)


@asynccontextmanager
async def _received(request: Request, service: Service, query: ImportQuery) -> AsyncIterator[Path]:
    if query.format not in FORMATS:
        raise InvalidError(f"There is no format {query.format[:60]!r}. Choose one of {', '.join(FORMATS)}.")
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise InvalidError("Send the file itself as the body, not a form: with curl, use --data-binary @FILE.")
    # In the data folder, because the system's temporary folder is often in memory.
    with tempfile.NamedTemporaryFile(dir=service.settings.data_dir, prefix="import-") as file:
        async for chunk in request.stream():
            await run_in_threadpool(file.write, chunk)
        file.flush()
        try:
            yield Path(file.name)
        except BadFile as error:
            raise InvalidError(f"Nothing was imported: {error}.") from None
