"""A branch's measurements as CSV or JSON, streamed. The CSV is in the format that imports read."""

import csv
import io
import json
import math
import zlib
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse
from pydantic_core import from_json, to_json
from sqlalchemy import ColumnElement, Row, and_, null, select
from sqlalchemy.orm import Session, aliased

from kernwatch.formats.spreadsheet import protect
from kernwatch.reports.models import MAX_NAME
from kernwatch.service.api.dependencies import ReadProject, ServiceDep
from kernwatch.service.context import Service
from kernwatch.service.history.commits import SERIAL_BITS, find_branch, on_branch
from kernwatch.service.history.series.views import matching
from kernwatch.service.history.tables import (
    BASE_RUN,
    LAST_POSITION,
    SAMPLE_TYPE,
    CommitRow,
    ImportedSamples,
    MeasurementRow,
    Series,
)
from kernwatch.service.store.tables import SamplesRow
from kernwatch.service.web.paging import MAX_ID

COLUMNS = (
    *("benchmark", "commit", "timestamp", "value", "unit", "metric", "better"),
    *("case", "variant", "backend", "device", "cache", "driver", "compiler", "subject"),
    *("status", "job_id", "base", "change", "verdict", "samples"),
)
PAGE = 250
"""Rows read at once. Each page has its own transaction, so a slow download holds up nothing."""

Record = dict[str, Any]

router = APIRouter(tags=["export"])


@router.get(
    "/projects/{name}/export",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/csv": {}, "application/json": {}}}},
)
def export(
    project: ReadProject,
    service: ServiceDep,
    format: Literal["csv", "json"] = "csv",
    branch: Annotated[str | None, Query(description="Default: the project's default branch.")] = None,
    benchmark: Annotated[str | None, Query(max_length=MAX_NAME)] = None,
    samples: bool = True,
    search: Annotated[str, Query(max_length=MAX_NAME, description="As in the list of series.")] = "",
    series: Annotated[int | None, Query(ge=0, le=MAX_ID, description="Only the series with this id.")] = None,
) -> StreamingResponse:
    """One row for each measurement, series by series, oldest first."""
    with service.database.read() as session:
        branch_id = find_branch(session, project.id, branch).id
    wanted = [Series.project_id == project.id, *matching(search)]
    wanted += [] if benchmark is None else [Series.benchmark == benchmark]
    wanted += [] if series is None else [Series.id == series]
    pages = (page for each in _series(service, wanted) for page in _pages(service, each, branch_id, samples))
    return StreamingResponse(
        _as_csv(pages) if format == "csv" else _as_json(pages),
        media_type="text/csv" if format == "csv" else "application/json",
        headers={"Content-Disposition": f'attachment; filename="{project.name}.{format}"'},
    )


def _series(service: Service, wanted: list[ColumnElement[bool]]) -> Iterator[Series]:
    statement = select(Series).where(*wanted).order_by(Series.id).limit(PAGE)
    after = 0
    while True:
        with service.database.read() as session:
            page = session.scalars(statement.where(Series.id > after)).all()
        if not page:
            return
        yield from page
        after = page[-1].id


def _pages(service: Service, series: Series, branch_id: int, samples: bool) -> Iterator[list[Record]]:
    after = -1
    while after < LAST_POSITION:
        with service.database.read() as session:
            # A page ends with a whole commit.
            later = select(MeasurementRow.position).where(
                MeasurementRow.series_id == series.id, MeasurementRow.position > after
            )
            until = session.scalar(later.order_by(MeasurementRow.position).offset(PAGE).limit(1)) or LAST_POSITION
            rows = _rows(session, series, branch_id, after, until, samples)
        if rows:
            yield [_record(series, row) for row in rows]
        after = until


def _rows(session: Session, series: Series, branch_id: int, after: int, until: int, samples: bool) -> list[Row[Any]]:
    own, base = MeasurementRow, aliased(CommitRow)
    statement = (
        select(
            own.__table__,
            CommitRow.sha,
            CommitRow.subject,
            base.sha.label("base"),
            (ImportedSamples.data if samples else null()).label("imported_samples"),
            (SamplesRow.data if samples else null()).label("result_samples"),
        )
        .select_from(own)
        .join(CommitRow, and_(CommitRow.project_id == series.project_id, CommitRow.position == own.position))
        .outerjoin(base, and_(base.project_id == series.project_id, base.position == own.base_position))
        .where(own.series_id == series.id, own.position > after, own.position <= until)
        .where(on_branch(branch_id, own.position))
        .order_by(own.position, own.timestamp, own.run)
    )
    if samples:
        key = (getattr(ImportedSamples, name) == getattr(own, name) for name in ("series_id", "position", "run"))
        statement = statement.outerjoin(ImportedSamples, and_(*key))
        statement = statement.outerjoin(SamplesRow, SamplesRow.result_id == own.result_id)
    rows = session.execute(statement).all()
    # As in a series, a commit's time as the base of a comparison stands in only where it has no time of its own.
    measured = {row.position for row in rows if row.run != BASE_RUN}
    return [row for row in rows if row.run != BASE_RUN or row.position not in measured]


def _samples(row: Row[Any]) -> list[float]:
    samples: list[float] = []
    if row.imported_samples is not None:
        samples = np.frombuffer(row.imported_samples, SAMPLE_TYPE).tolist()
    elif row.result_samples is not None:
        fields = from_json(zlib.decompress(row.result_samples))
        samples = fields["base_samples_ns" if row.run == BASE_RUN else "samples_ns"]
    return samples


def _record(series: Series, row: Row[Any]) -> Record:
    # A position's time is never before its parent's, so the order survives an import with no repository.
    seconds = row.position >> SERIAL_BITS if row.timestamp is None else row.timestamp
    return {
        "benchmark": series.benchmark,
        "commit": row.sha,
        "timestamp": datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z"),
        "value": row.value,
        "unit": series.unit,
        "metric": series.metric,
        "better": "higher" if series.higher_is_better else "lower",
        "case": series.case,
        "variant": series.variant,
        "backend": series.backend,
        "device": series.device,
        "cache": series.cache,
        "driver": row.driver or "",
        "compiler": row.compiler or "",
        "subject": row.subject,
        "status": row.status,
        "job_id": row.job_id,
        "base": row.base,
        "change": None if row.shift is None else math.expm1(row.shift),
        "verdict": row.verdict,
        "samples": _samples(row),
    }


def _cell(value: object) -> object:
    if isinstance(value, str):
        return protect(value)
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False) if value else ""
    if isinstance(value, list):
        return protect(" ".join(map(repr, value)))
    return value


def _as_csv(pages: Iterator[list[Record]]) -> Iterator[str]:
    yield ",".join(COLUMNS) + "\r\n"
    for page in pages:
        text = io.StringIO()
        # Quoted, so that a spreadsheet that splits on semicolons finds no formula in the middle of a text.
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows([_cell(record[column]) for column in COLUMNS] for record in page)
        yield text.getvalue()


def _as_json(pages: Iterator[list[Record]]) -> Iterator[bytes]:
    yield b'{"version": 1, "measurements": ['
    for number, page in enumerate(pages):
        yield (b",\n" if number else b"\n") + b",\n".join(map(to_json, page))
    yield b"\n]}\n"
