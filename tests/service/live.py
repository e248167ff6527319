"""A real service on loopback, in this process. DBOS allows one at a time, so no fixture here outlives a module.

In a conftest.py: `from tests.service.live import database, live, running_service  # noqa: F401`.
"""

import socket
import threading
import time
from contextlib import contextmanager
from uuid import uuid4

import httpx
import pytest
import uvicorn
from sqlalchemy import delete, func, select

from kernwatch.reports.models import Report
from kernwatch.service.app import create_app
from kernwatch.service.jobs.lifecycle import cancel_job
from kernwatch.service.settings import Settings
from kernwatch.service.store.tables import OPEN, Call, Job, Pool, Project, Worker, now
from tests.service.postgres import shared_postgres
from tests.service.simulated import SimulatedWorker, one_result

DATABASES = ["sqlite", "postgresql"]


def wait_for(condition, timeout_s=60):
    """The condition's first true value."""
    start = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - start
        assert waited < timeout_s, f"still not so after {timeout_s} s"
        time.sleep(min(0.05 + waited / 10, 0.3))  # asking takes the processor from what is waited for
    return value


def make_settings(folder, database="sqlite", **overrides):
    url = shared_postgres().new_database() if database == "postgresql" else None
    return Settings(data_dir=folder, database_url=url, **overrides)


class LiveService:
    """`api` is an admin's HTTP client under /api/v1; `service` is for calls from Python."""

    def __init__(self, app, url):
        self.app = app
        self.url = url
        self.service = app.state.service
        self.admin_token = app.state.admin_token
        self._clients = []
        self.api = self.client(self.admin_token)

    def client(self, token=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._clients.append(httpx.Client(base_url=f"{self.url}/api/v1", headers=headers, timeout=60))
        return self._clients[-1]

    def _post(self, path, **body):
        answer = self.api.post(path, json=body)
        assert answer.is_success, answer.text
        return answer.json()

    def token(self, role, project=None):
        return self._post("/tokens", role=role, project=project)["token"]

    def project(self, repository=None, **fields):
        """Makes a project, of a `tests.repositories.Repository` if given, and gives its name."""
        fields = {"name": f"p{uuid4().hex[:8]}", "repository": repository and str(repository.path)} | fields
        return self._post("/projects", **fields)["name"]

    def project_row(self, name):
        with self.service.database.read() as session:
            return session.scalars(select(Project).where(Project.name == name)).one()

    def worker(self, measure=one_result, *, token=None, **options):
        """Registered, and idle until told to `claim`, `drain` or be `running`."""
        worker = SimulatedWorker(self.url, token or self.token("worker"), measure, **options)
        self._clients.append(worker.http)
        return worker

    def submit(self, project, head="main", **fields):
        """The job's id."""
        return self._post(f"/projects/{project}/jobs", head=head, **fields)["id"]

    def job(self, job_id):
        return self.api.get(f"/jobs/{job_id}").raise_for_status().json()

    def wait(self, job_id):
        """The job, once it has ended."""
        return wait_for(lambda: (job := self.job(job_id))["state"] not in OPEN and job)

    def report(self, job_id, **query):
        answer = self.api.get(f"/jobs/{job_id}/report", params=query)
        return Report.model_validate_json(answer.raise_for_status().content)

    def settle(self):
        """Waits until every durable call that is due has run, such as those at a job's end."""

        def due():
            with self.service.database.read() as session:
                return session.scalar(select(func.count()).where(Call.periodic.is_(None), Call.due_at <= now()))

        wait_for(lambda: not due())

    def reset(self):
        """Cancels open jobs and forgets all workers and pools, so that the next test's queue is its own."""
        with self.service.database.write() as session:
            session.execute(delete(Worker))
            session.execute(delete(Pool))
            job_ids = session.scalars(select(Job.id).where(Job.state.in_(OPEN))).all()
        for job_id in job_ids:
            cancel_job(self.service, job_id)

    def close(self):
        for client in self._clients:
            client.close()


@contextmanager
def serve(settings, prepare=None, port=0):
    """`prepare(app)` may add to the app. Serving the same settings again is a restart."""
    app = create_app(settings)
    if prepare:
        prepare(app)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=5))
    with socket.create_server(("127.0.0.1", port)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        live = LiveService(app, f"http://127.0.0.1:{listener.getsockname()[1]}")
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            wait_for(lambda: server.started or not thread.is_alive())
            assert server.started, "the service failed to start"
            yield live
        finally:
            live.close()
            live.service.wakeups.close()
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module", params=DATABASES)
def database(request):
    """Override it with a module-scoped fixture that returns "sqlite" to run on one only."""
    return request.param


@pytest.fixture(scope="module")
def running_service(database, tmp_path_factory):
    with serve(make_settings(tmp_path_factory.mktemp("service"), database)) as live:
        yield live


@pytest.fixture
def live(running_service):
    yield running_service
    running_service.reset()
