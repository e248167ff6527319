"""Importing a file of results, after a look at what it holds."""

import shutil
import tempfile
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, File, Form, Request, Response, UploadFile

from kernwatch.dashboard.pages.forms import FieldError, checked
from kernwatch.dashboard.pages.visit import ActionDep, Visit, VisitDep, page_router
from kernwatch.formats.entries import BadFile, ImportOptions
from kernwatch.formats.readers import FORMATS
from kernwatch.service.imports.storing import import_file, preview_file
from kernwatch.service.store.tables import Project

router = page_router()

# A form is read before its sender is known, so this is far below the API's limit.
MAX_UPLOAD_BYTES = 32 << 20


def _page(visit: Visit, project: Project, given: dict[str, Any], **outcome: Any) -> Response:
    values: dict[str, Any] = {"formats": FORMATS, "max_bytes": MAX_UPLOAD_BYTES, "preview": None, "imported": None}
    return visit.page("import.html", project, form=visit.form(visit.request.url.path, given), **values | outcome)


@router.get("/projects/{name}/import")
def import_page(name: str, visit: VisitDep) -> Response:
    return _page(visit, visit.project(name, "submit"), {})


async def _options(request: Request) -> ImportOptions:
    form = await request.form()
    typed = {name: str(form.get(name, "")).strip() for name in ImportOptions.model_fields}
    return checked(ImportOptions, {name: text for name, text in typed.items() if text})


@router.post("/projects/{name}/import")
def import_results(
    name: str,
    visit: ActionDep,
    options: Annotated[ImportOptions, Depends(_options)],
    file: Annotated[UploadFile, File()],
    format: Annotated[str, Form()],
    store: Annotated[bool, Form()] = False,
) -> Response:
    """The browser keeps the file between the preview and the import, and sends it for each."""
    project = visit.project(name, "submit")
    if format not in FORMATS:
        raise FieldError("format", f"Choose one of {', '.join(FORMATS)}.")
    with tempfile.NamedTemporaryFile(dir=visit.service.settings.data_dir, prefix="import-") as copy:
        shutil.copyfileobj(file.file, copy)
        copy.flush()
        path, given = Path(copy.name), options.model_dump(exclude_unset=True) | {"format": format}
        try:
            if store:
                return _page(visit, project, given, imported=import_file(visit.service, project, path, format, options))
            return _page(visit, project, given, preview=preview_file(path, format, options))
        except BadFile as error:
            raise FieldError("file", f"Nothing was imported: {error}.") from None
