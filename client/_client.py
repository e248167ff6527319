import math
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self
from urllib.parse import quote

import httpx
import pandas as pd

from kernwatch.client import _frames
from kernwatch.reports.backends import Backend
from kernwatch.reports.refusals import explain

POLL_S = 0.5
OUTAGE_S = 120
"""How long `wait` bears with a service that is restarting."""
PAGE = 1000


class ClientError(Exception):
    """The service refused or could not be reached, or a job did not finish."""

    def __init__(self, message: str, status_code: int | None = None) -> None:
        super().__init__(message)
        self.status_code = status_code
        """Of the refusal, if there was one."""


def _project(name: str) -> str:
    return f"/projects/{quote(name, safe='')}"


def _results(report: Mapping[str, Any], samples: bool) -> pd.DataFrame:
    table = _frames.frame(report["results"], _frames.RESULTS | (_frames.SAMPLES if samples else {}))
    table.attrs = {name: report[name] for name in ("head", "base", "gaps")}
    return table


class Client:
    """`server` and `token` default to KERNWATCH_SERVER and KERNWATCH_TOKEN. Reading a public project needs none."""

    def __init__(self, server: str | None = None, token: str | None = None) -> None:
        server = server or os.environ.get("KERNWATCH_SERVER")
        if not server:
            raise ClientError("Give the service's address, as `server` or in KERNWATCH_SERVER.")
        token = (token or os.environ.get("KERNWATCH_TOKEN", "")).strip()
        self._http = httpx.Client(
            base_url=server.strip().rstrip("/").removesuffix("/api/v1") + "/api/v1",
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=httpx.Timeout(600, connect=10),
        )

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def submit(
        self,
        project: str,
        head: str,
        base: str | None = None,
        *,
        backends: Sequence[Backend] = (),
        devices: Sequence[str] = (),
        labels: Sequence[str] = (),
        options: Mapping[str, object] | None = None,
    ) -> int:
        """Starts a job and gives its id. `options` are those of the REST API, such as `{"benchmarks": ["saxpy"]}`."""
        body = {"head": head, "base": base, "backends": backends, "devices": devices, "labels": labels}
        job = self._call("POST", f"{_project(project)}/jobs", json=body | {"options": dict(options or {})})
        return int(job["id"])

    def wait(self, job_id: int, *, timeout: float = math.inf) -> None:
        """Returns once the job is done. Raises `ClientError` if it fails or is cancelled, or else `TimeoutError`."""
        deadline, heard = time.monotonic() + timeout, None
        while True:
            try:
                job = self._get(f"/jobs/{job_id}")
                heard = time.monotonic()
            except ClientError as error:
                passing = error.status_code is None or error.status_code >= 500
                if not passing or heard is None or time.monotonic() - heard > OUTAGE_S:
                    raise
            if job["state"] == "done":
                return
            standing = f"Job {job_id}: {job['state']}. {job['message'] or ''}".strip()
            if job["state"] in ("failed", "cancelled"):
                raise ClientError(standing)
            if time.monotonic() >= deadline:
                raise TimeoutError(standing)
            time.sleep(POLL_S)

    def report(self, job_id: int, *, samples: bool = False) -> pd.DataFrame:
        """A row for each result so far. `attrs` has the commits, and under `gaps` what was not measured."""
        return _results(self._get(f"/jobs/{job_id}/report", samples=samples, diffs=False), samples)

    def compare(self, project: str, base: str, head: str, *, samples: bool = False) -> pd.DataFrame:
        """As `report`, for any two measured commits. `attrs["evidence"]` says whether they were measured in pairs."""
        comparison = self._get(f"{_project(project)}/compare", base=base, head=head, samples=samples)
        table = _results(comparison["report"], samples)
        table.attrs["evidence"] = comparison["evidence"]
        return table

    def series(self, project: str, *, benchmark: str | None = None, branch: str | None = None) -> pd.DataFrame:
        """A row for each series, with its latest value."""
        items = self._items(f"{_project(project)}/series", benchmark=benchmark, branch=branch)
        return _frames.frame(items, _frames.SERIES)

    def points(self, project: str, series_id: int, *, last: int = 20_000, branch: str | None = None) -> pd.DataFrame:
        """A row for each of a series' last commits, oldest first."""
        page = self._get(f"{_project(project)}/series/{series_id}/points", limit=last, branch=branch)
        return _frames.frame(page["items"], _frames.POINTS)

    def alerts(self, project: str, *, state: str | None = None, benchmark: str | None = None) -> pd.DataFrame:
        """A row for each alert, newest first."""
        items = self._items(f"{_project(project)}/alerts", state=state, benchmark=benchmark)
        return _frames.frame(items, _frames.ALERTS)

    def failures(self, project: str, *, state: str | None = None, benchmark: str | None = None) -> pd.DataFrame:
        """A row for each series and run of commits at which its kernel failed, newest first."""
        items = self._items(f"{_project(project)}/failures", state=state, benchmark=benchmark)
        return _frames.frame(items, _frames.FAILURES)

    def _call(self, method: str, path: str, **arguments: Any) -> Any:
        try:
            response = self._http.request(method, path, **arguments)
        except httpx.TransportError as error:
            raise ClientError(f"Cannot reach the service at {self._http.base_url}: {error!r}") from error
        if not response.is_success:
            raise ClientError(explain(response), response.status_code)
        return response.json()

    def _get(self, path: str, **params: object) -> Any:
        return self._call("GET", path, params={name: value for name, value in params.items() if value is not None})

    def _items(self, path: str, **params: object) -> Iterator[dict[str, Any]]:
        cursor = None
        while True:
            page = self._get(path, limit=PAGE, cursor=cursor, **params)
            yield from page["items"]
            if (cursor := page["next"]) is None:
                return
