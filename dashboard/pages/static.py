"""The assets, compressed once, at addresses that change with their content so that browsers keep them."""

import gzip
import hashlib
import mimetypes
from functools import cache

from fastapi import APIRouter, HTTPException, Request, Response

from kernwatch.dashboard.assets import PLOTLY, read_asset

router = APIRouter()

_NAMES = {PLOTLY, "style.css", "icon.svg", "charts.js", "results.js", "pages.js", "live.js", "import.js", "series.js"}


@cache
def asset_url(name: str) -> str:
    return f"/static/{name}?v={hashlib.sha256(read_asset(name).encode()).hexdigest()[:12]}"


@cache
def _compressed(name: str) -> bytes:
    return gzip.compress(read_asset(name).encode(), compresslevel=4)


def prepare_assets() -> None:
    """Ahead of the first visitor, whose chart would otherwise wait for plotly.js to be compressed."""
    for name in _NAMES:
        asset_url(name)
        _compressed(name)


@router.get("/static/{name}")
def asset(name: str, request: Request) -> Response:
    if name not in _NAMES:
        raise HTTPException(404)
    headers = {"Cache-Control": "public, max-age=31536000, immutable", "Vary": "Accept-Encoding"}
    kind, _ = mimetypes.guess_type(name)
    if "gzip" in request.headers.get("accept-encoding", ""):
        return Response(_compressed(name), media_type=kind, headers=headers | {"Content-Encoding": "gzip"})
    return Response(read_asset(name), media_type=kind, headers=headers)
