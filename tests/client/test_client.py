import httpx
import pandas as pd
import pytest

from kernwatch.client import Client, ClientError, _client
from tests.formats.files import HEADER, history, send
from tests.repositories import Repository, scale_benchmark
from tests.service.simulated import result


@pytest.fixture(scope="module")
def database():
    return "sqlite"


@pytest.fixture
def client(live):
    with Client(live.url, live.admin_token) as client:
        yield client


@pytest.fixture
def watched(live, tmp_path):
    repository = Repository(tmp_path / "repository")
    repository.commit(scale_benchmark())
    repository.commit(scale_benchmark(work=40))
    return live.project(repository)


def test_a_job_from_submission_to_frames(live, client, watched):
    slower = {"verdict": "slower", "change": 0.5, "interval": (0.4, 0.6), "samples_ns": [1, 2]}
    worker = live.worker(lambda task: [result(task, **slower), result(task, case={"n": 1}, status="wrong")])
    job_id = client.submit(watched, "main", "main~1", backends=["c"], options={"threshold": 2})
    assert live.job(job_id)["options"]["threshold"] == 2
    with worker.running():
        client.wait(job_id, timeout=60)
    live.settle()

    report = client.report(job_id, samples=True).set_index("case")
    assert list(report.loc["n=1024", ["change_low", "change", "change_high", "samples_ns"]]) == [0.4, 0.5, 0.6, [1, 2]]
    assert (report.status["n=1"], pd.isna(report.time_ns["n=1"]), report.attrs["gaps"]) == ("wrong", True, [])
    comparison = client.compare(watched, "main~1", "main")
    assert (comparison.attrs["evidence"], list(comparison.query("verdict == 'slower'").case)) == ("paired", ["n=1024"])


def test_waiting_ends_with_the_reason(live, client, watched):
    job_id = client.submit(watched, "main")
    with pytest.raises(TimeoutError, match="queued"):
        client.wait(job_id, timeout=0)
    live.api.post(f"/jobs/{job_id}/cancel")
    with pytest.raises(ClientError, match="cancelled"):
        client.wait(job_id)


def test_history_frames_keep_their_types_when_empty(live, client, project, monkeypatch):
    monkeypatch.setattr(_client, "PAGE", 2)
    empty = client.series(project), client.alerts(project)
    rows = [row for name in "abc" for row in history(name, "us", 10, 12 if name == "b" else 10)]
    send(live, project, "csv", HEADER + "".join(rows)).raise_for_status()

    series, alerts = client.series(project), client.alerts(project, state="open")
    assert list(series.benchmark) == ["a", "b", "c"]
    assert (list(alerts.benchmark), alerts.change[0]) == (["b"], pytest.approx(0.2, abs=0.01))
    assert [dict(frame.dtypes) for frame in empty] == [dict(series.dtypes), dict(alerts.dtypes)]
    assert not series[["unit", "latest", "commit", "higher_is_better"]].isna().any(axis=None)

    points = client.points(project, alerts.series_id[0])
    assert (len(points), points.value[0], points.committed_at[0]) == (40, 10_000, pd.Timestamp("2023-11-14T22:13:20Z"))
    assert points.commit[20] == alerts.commit[0]
    assert client.compare(project, points.commit[0], points.commit[39]).attrs["evidence"] == "stored"


def test_refusals_carry_the_reason(live, watched, monkeypatch):
    monkeypatch.setenv("KERNWATCH_SERVER", live.url + "/")
    monkeypatch.delenv("KERNWATCH_TOKEN", raising=False)
    with Client() as anonymous:
        assert anonymous.series(watched).empty
        with pytest.raises(ClientError, match="token") as refusal:
            anonymous.submit(watched, "main")
    assert refusal.value.status_code == 401


def test_waiting_outlasts_an_outage(live, client, watched, monkeypatch):
    job_id = client.submit(watched, "main")
    worker, request = live.worker(), client._http.request
    faults = iter([None, httpx.ConnectError("refused"), httpx.Response(503, request=httpx.Request("GET", live.url))])

    def restarting(*arguments, **options):
        fault = next(faults, "over")
        if isinstance(fault, Exception):
            raise fault
        if isinstance(fault, httpx.Response):
            return fault
        if fault == "over":
            worker.drain()
        return request(*arguments, **options)

    monkeypatch.setattr(client._http, "request", restarting)
    client.wait(job_id, timeout=60)
    assert len(client.report(job_id)) == 1


def test_failures_as_a_frame(live, client, watched):
    job = client.submit(watched, "main", base="main~1")
    live.worker(lambda task: [result(task, status="wrong", message="off by one")]).drain()
    client.wait(job)
    live.settle()
    assert client.failures(watched)[["status", "message", "state"]].values.tolist() == [["wrong", "off by one", "open"]]


def test_a_token_is_never_sent_to_a_guessed_address(monkeypatch):
    monkeypatch.delenv("KERNWATCH_SERVER", raising=False)
    with pytest.raises(ClientError, match="KERNWATCH_SERVER"):
        Client(token="secret")
